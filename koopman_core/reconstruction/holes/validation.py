"""Trying the estimators on hidden entries, and turning their errors into a recipe."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from koopman_core.progress import track
from koopman_core.reconstruction.holes.band import Band, clues
from koopman_core.reconstruction.holes.blend import Blend, kinds_of
from koopman_core.reconstruction.holes.estimators import (
    KRIGED_REMAINDER,
    KRIGING,
    LOW_RANK,
    MEAN,
    Learned,
    Workspace,
    candidates,
)
from koopman_core.reconstruction.holes.filling import Recipe
from koopman_core.reconstruction.holes.hiding import hide_like_holes
from koopman_core.reconstruction.holes.kriging import Kriging
from koopman_core.reconstruction.holes.low_rank import fit_basis
from koopman_core.reconstruction.holes.sheet import Entries, Sheet

BLEND = "blend"
WANTED_ENTRIES, MOST_ENTRIES, MOST_FOLDS = 4000, 20_000, 6
# An error this small, relative to the fluctuation, is rounding: no costly estimator could help.
EXACT = 1e-6


class Effort(NamedTuple):
    """What the size of the record allows. `neighbours` is 0 where kriging would take too long."""

    whole: bool
    neighbours: int
    most_modes: int
    least_gain: float


class Validation(NamedTuple):
    recipe: Recipe
    errors: dict[str, float]
    shares: dict[str, float]
    entries: int


def validate(sheet: Sheet, others: np.ndarray, parts: int, effort: Effort, seed: int) -> Validation | None:
    """`others` holds further sensors, only to learn the time basis from. None if too little can be hidden."""
    rng = np.random.default_rng(seed)
    folds = hide_like_holes(sheet, 1, parts, rng)
    size = sum(len(fold.rows) for fold in folds)
    affordable = min(MOST_FOLDS, 2**20 // sheet.values.size)
    folds += hide_like_holes(sheet, min(WANTED_ENTRIES // max(size, 1), affordable - 1), parts, rng)
    if sum(len(fold.rows) for fold in folds) < 4:
        return None

    def learn(shown: Sheet) -> Learned:
        return Learned(fit_basis(np.hstack([shown.values, others]), effort.most_modes, rng), seed)

    works = []
    for fold in folds:
        shown = sheet.without(fold)
        scored = fold.take(np.sort(rng.permutation(len(fold.rows))[:MOST_ENTRIES]))
        works.append(Workspace(shown, scored, learn(shown)))
    truth = np.concatenate([sheet.values[work.entries] for work in works])

    def errors_of(name: str) -> np.ndarray:
        return np.concatenate([work.estimate(name).values for work in works]) - truth

    fluctuation = float(np.linalg.norm(errors_of(MEAN))) or 1.0
    exact = np.linalg.norm(errors_of(LOW_RANK)) < EXACT * fluctuation
    kriging = (
        _fit_kriging(works[0], folds, parts, effort.neighbours, rng)
        if effort.neighbours and not exact
        else {}
    )
    for work in works:
        work.learned = replace(work.learned, kriging=kriging)
    names = candidates(sheet, effort.whole and not exact, bool(kriging))
    errors = {name: errors_of(name) for name in track(names, "Trying estimators for holes")}

    kinds = [kinds_of(work) for work in works]
    blend = Blend.fit(errors, np.concatenate(kinds), max(effort.least_gain, 4 / len(truth)))
    thorough = effort.neighbours > 0 and not exact
    evidence = []
    for work, own in zip(works, kinds, strict=True):
        blended = blend.combine({name: work.estimate(name).values for name in blend.names}, own)
        evidence.append(np.array(list(clues(work, blend.names, blended, thorough)), float))
    errors[BLEND] = blend.combine(errors, np.concatenate(kinds))
    return Validation(
        Recipe(
            replace(learn(sheet), kriging=kriging),
            blend,
            Band.fit(np.hstack(evidence), errors[BLEND]),
            thorough,
        ),
        {name: float(np.linalg.norm(error)) / fluctuation for name, error in errors.items()},
        dict(zip(blend.names, blend.weights[np.concatenate(kinds)].mean(axis=0).tolist(), strict=True)),
        len(truth),
    )


def _fit_kriging(
    work: Workspace, folds: list[Entries], parts: int, neighbours: int, rng: np.random.Generator
) -> dict[str, Kriging]:
    """Covariances learn to predict other entries than those on which they are then judged."""
    sheet = work.sheet
    free = sheet.observed.copy()
    for fold in folds:
        free[fold] = False
    trials = [trial.take(free[trial]) for trial in hide_like_holes(sheet, len(folds), parts, rng)]
    if sum(len(trial.rows) for trial in trials) < 40:
        return {}
    return {
        name: Kriging.fit(sheet, sheet.values - work.trend(name), trials, neighbours, rng)
        for name in (KRIGING, KRIGED_REMAINDER)
    }
