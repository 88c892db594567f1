"""Hiding observed snapshots in the pattern of the real gaps, and scoring estimators on them."""

from dataclasses import dataclass

import numpy as np

from koopman_core.methods.states import States
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments, distances_to_known

OUTAGE = 8  # usual spacings; each further factor of this is a kind of gap of its own
ALIKE = 4  # kinds whose gaps differ by less than this factor are one
MOST_SINGLES, MOST_WINDOWS = 300, 14
HIDDEN_SHARE = 0.1


@dataclass(frozen=True)
class Fold:
    known: np.ndarray  # mask of the rows that an estimator gets
    hidden: np.ndarray  # rows on which it is scored


@dataclass(frozen=True)
class GapKind:
    """Wanted moments in gaps of about one length, and folds that hide such gaps."""

    label: str
    members: np.ndarray
    folds: list[Fold]
    hides_singles: bool = False  # each hidden snapshot has known neighbours

    @property
    def hidden(self) -> np.ndarray:
        return np.concatenate([fold.hidden for fold in self.folds])


def gap_kinds(states: States, wanted: Moments, seed: int) -> list[GapKind]:
    spacings = np.diff(states.steps)[np.diff(states.run) == 0]
    usual = spacings[spacings <= np.quantile(spacings, 0.9)].mean()
    back, ahead = distances_to_known(states, wanted)
    gaps = back + ahead
    outside = np.isinf(gaps)
    level = np.where(outside, -1, np.floor(np.log(np.maximum(gaps / usual, 1)) / np.log(OUTAGE)))
    inner = np.unique(level[level >= 0])
    for shorter, longer in zip(inner[:-1], inner[1:], strict=True):
        if gaps[level == longer].mean() < ALIKE * gaps[level == shorter].mean():
            level[level == shorter] = longer
    kinds = []
    for value in np.unique(level):
        members = np.flatnonzero(level == value)
        if value < 0:
            reach = np.minimum(back, ahead)[members].max()
            ends = [end for end, open_ended in ((1, ahead), (-1, back)) if np.isinf(open_ended).any()]
            kinds.append(GapKind("beyond the ends", members, _end_folds(states, reach / usual, ends)))
            continue
        gap = gaps[members].mean()
        # Under random losses, hiding one snapshot already makes a gap as long as a lost one sits in.
        length = 1 if gap < min(3.2 * spacings.mean(), OUTAGE * usual) else max(int(gap / usual - 0.9), 1)
        folds = _window_folds(states, length, usual, np.random.default_rng(seed))
        kinds.append(GapKind(f"between snapshots about {gap:,.0f} steps apart", members, folds, length == 1))
    return kinds


def _window_folds(states: States, length: int, usual: float, rng: np.random.Generator) -> list[Fold]:
    count = len(states)
    length = max(min(length, count // 4), 1)
    while True:
        starts = np.arange(1, count - length)
        starts = starts[states.run[starts - 1] == states.run[starts + length]]
        if length == 1:
            break
        # A window that touches a real outage would make a gap twice as long; leave room on both sides.
        for margin in (max(length // 4, 1), 1):
            before, after = (starts - margin).clip(0), (starts + length - 1 + margin).clip(max=count - 1)
            clear = starts[
                states.steps[after] - states.steps[before] <= 1.4 * usual * (after - before) + usual
            ]
            if len(clear):
                break
        if len(clear):
            starts = clear
            break
        length = max(int(0.7 * length), 1)
    if not len(starts):
        return _end_folds(states, 1, [1, -1])
    most = MOST_SINGLES if length == 1 else max(MOST_WINDOWS, MOST_SINGLES // length)
    chosen: list[int] = []
    taken = np.zeros(count, bool)
    for start in rng.permutation(starts)[: 50 * most]:
        if len(chosen) < most and not taken[start : start + length].any():
            chosen.append(start)
            taken[start : start + length] = True
    windows = np.sort(chosen)[:, None] + np.arange(length)
    folds = len(windows) if count <= 30 else int(np.ceil(windows.size / count / HIDDEN_SHARE))
    folds = min(max(folds, 2 if count < 20 * windows.size else 1), len(windows))
    return [_hiding(count, windows[first::folds].ravel()) for first in range(folds)]


def _hiding(count: int, hidden: np.ndarray) -> Fold:
    known = np.ones(count, bool)
    known[hidden] = False
    return Fold(known, hidden)


def _end_folds(states: States, reach: float, ends: list[int]) -> list[Fold]:
    """Forecasts (end 1) or hindcasts (end -1) of the longest run, from a few origins."""
    rows = np.flatnonzero(states.run == np.bincount(states.run).argmax())
    length = int(np.clip(np.ceil(reach), 1, max(len(rows) // 4, 1)))
    origins = int(np.clip(len(rows) // 4 // length, 1, 6))
    folds = []
    for end in ends:
        for origin in range(1, origins + 1):
            beyond = rows[::end][len(rows) - origin * length :]
            folds.append(Fold(_hiding(len(states), beyond).known, np.sort(beyond[:length])))
    return folds


def validate(estimator: Estimator, states: States, kind: GapKind) -> Estimate:
    """The estimates of `kind.hidden`, each made without it."""
    parts = [
        estimator.predict(states.subset(fold.known), Moments(states.steps, states.run).subset(fold.hidden))
        for fold in kind.folds
    ]
    return Estimate(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
