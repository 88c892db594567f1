"""Trying the estimators on hidden entries, and turning their errors into a recipe."""

from typing import NamedTuple

import numpy as np

from koopman_core.progress import track
from koopman_core.reconstruction.holes.band import Band, clues
from koopman_core.reconstruction.holes.blend import KINDS, Blend, kinds_of
from koopman_core.reconstruction.holes.estimators import (
    CHEAP,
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
from koopman_core.reconstruction.holes.interpolation import Brackets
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
    folds = _folds(sheet, parts, rng)
    if not folds:
        return None

    # The covariances are fitted once, below, and shared by all folds and the final fit.
    kriging: dict[str, Kriging] = {}

    def learn(shown: Sheet) -> Learned:
        values = np.hstack([shown.values, others])
        return Learned(fit_basis(values, sheet.timeline, effort.most_modes, rng), seed, kriging)

    works = []
    for fold in folds:
        shown = sheet.without(fold)
        scored = fold.take(np.sort(rng.permutation(len(fold.rows))[:MOST_ENTRIES]))
        works.append(Workspace(shown, scored, learn(shown)))

    def errors_of(name: str) -> np.ndarray:
        return np.concatenate([work.estimate(name).values - sheet.values[work.entries] for work in works])

    exact = np.linalg.norm(errors_of(LOW_RANK)) < EXACT * np.linalg.norm(errors_of(MEAN))
    thorough = effort.neighbours > 0 and not exact
    trials = _trials(works[0].sheet, folds, parts, rng) if thorough else []
    names = candidates(sheet, effort.whole and not exact, bool(trials))
    for name in (KRIGING, KRIGED_REMAINDER):
        if name in names:
            anomalies = works[0].sheet.values - works[0].trend(name)
            kriging[name] = Kriging.fit(works[0].sheet, anomalies, trials, effort.neighbours, rng)
    errors = {name: errors_of(name) for name in track(names, "Trying estimators for holes")}

    kinds = np.concatenate([kinds_of(work.sheet, work.brackets) for work in works])
    emphasis = _emphasis(kinds, kinds_of(sheet, Brackets(sheet, Entries.where(sheet.holes))))
    # A gain must stand out from chance and, on a large record, be worth the estimator's time.
    tolls = {name: 4 / len(kinds) + effort.least_gain * (0.2 if name in CHEAP else 1) for name in names}
    blend = Blend.fit({name: emphasis * error for name, error in errors.items()}, kinds, tolls)
    errors[BLEND] = blend.combine(errors, kinds)
    evidence = np.hstack([list(clues(work, blend.names, blend.apply(work), thorough)) for work in works])
    band = Band.fit(evidence, errors[BLEND])
    tested = max(work.low_rank_variance.max() for work in works)
    fluctuation = float(np.linalg.norm(emphasis * errors[MEAN])) or 1.0
    works.clear()  # Their memory is needed for the last fit.
    return Validation(
        Recipe(learn(sheet), blend, band, thorough, tested),
        {name: float(np.linalg.norm(emphasis * error)) / fluctuation for name, error in errors.items()},
        dict(zip(blend.names, np.average(blend.weights[kinds], 0, emphasis**2).tolist(), strict=True)),
        len(kinds),
    )


def _folds(sheet: Sheet, parts: int, rng: np.random.Generator) -> list[Entries]:
    """As many as give enough hidden entries, if the sheet is small enough to be fitted that often."""
    folds = hide_like_holes(sheet, 1, parts, rng)
    size = sum(len(fold.rows) for fold in folds)
    more = min(WANTED_ENTRIES // max(size, 1), MOST_FOLDS - 1, 2**20 // sheet.values.size - 1)
    if more > 0:
        folds += hide_like_holes(sheet, more, parts, rng)
    return folds if sum(len(fold.rows) for fold in folds) >= 4 else []


def _emphasis(hidden_kinds: np.ndarray, real_kinds: np.ndarray) -> np.ndarray:
    """Factors on the errors that give each kind of hole the share that it has among the real ones."""
    hidden, real = (np.bincount(kinds, minlength=KINDS) / len(kinds) for kinds in (hidden_kinds, real_kinds))
    return np.sqrt(np.clip(real[hidden_kinds] / hidden[hidden_kinds], 0.01, 4))


def _trials(sheet: Sheet, folds: list[Entries], parts: int, rng: np.random.Generator) -> list[Entries]:
    """Entries for the covariances to learn to predict, other than those on which they are then judged."""
    free = sheet.observed.copy()
    for fold in folds:
        free[fold] = False
    trials = [trial.take(free[trial]) for trial in hide_like_holes(sheet, len(folds), parts, rng)]
    return trials if sum(len(trial.rows) for trial in trials) >= 40 else []
