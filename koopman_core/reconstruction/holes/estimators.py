"""The estimators by name, and which of them a record of a given size can afford."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from koopman_core.reconstruction.holes import delays, spectral
from koopman_core.reconstruction.holes.interpolation import Brackets
from koopman_core.reconstruction.holes.kriging import Kriging
from koopman_core.reconstruction.holes.low_rank import TimeBasis
from koopman_core.reconstruction.holes.sheet import Entries, Estimate, Sheet
from koopman_core.reconstruction.holes.smoothing import local_average
from koopman_core.reconstruction.holes.tiles import HALO

MEAN, LINEAR, LOW_RANK = "mean", "linear", "low rank"
KRIGING, KRIGED_REMAINDER = "local kriging", "low rank + local kriging"
MOST_COMPONENTS = 400


@dataclass(frozen=True)
class Learned:
    """What is learned once and serves every tile."""

    basis: TimeBasis
    seed: int
    kriging: dict[str, Kriging]


class Workspace:
    """Estimates of some missing entries of one sheet, which share their intermediate results."""

    def __init__(self, sheet: Sheet, entries: Entries, learned: Learned) -> None:
        self.sheet, self.entries, self.learned = sheet, entries, learned
        self.estimates: dict[str, Estimate] = {}

    def estimate(self, name: str) -> Estimate:
        if name not in self.estimates:
            self.estimates[name] = ESTIMATORS[name](self)
        return self.estimates[name]

    @cached_property
    def brackets(self) -> Brackets:
        return Brackets(self.sheet, self.entries)

    @cached_property
    def low_rank(self) -> np.ndarray:
        return self.learned.basis.project(self.sheet)

    @cached_property
    def low_rank_variance(self) -> np.ndarray:
        return self.learned.basis.uncertainty(self.sheet, self.entries)

    @cached_property
    def remainder(self) -> np.ndarray:
        """What the low-rank part leaves of the observed entries; 0 elsewhere."""
        return (self.sheet.zeroed - self.low_rank) * self.sheet.observed

    def trend(self, name: str) -> np.ndarray:
        """What is taken away before kriging. A completed record gives better means than its samples do."""
        if name == KRIGED_REMAINDER:
            return self.low_rank
        return np.broadcast_to(self.low_rank.mean(axis=0), self.low_rank.shape)

    @cached_property
    def first_guess(self) -> np.ndarray:
        """A complete sheet from which to start an iteration."""
        holes = Entries.where(self.sheet.holes)
        guess = self.sheet.zeroed.copy()
        if len(holes.rows) == len(self.entries.rows):
            guess[self.entries] = self.estimate(KRIGING).values
        else:
            guess[holes] = _kriged(KRIGING, self, holes).values
        return guess


def _low_rank(work: Workspace) -> Estimate:
    return Estimate(work.low_rank[work.entries], work.low_rank_variance)


def _neighbours(work: Workspace) -> Estimate:
    mean = work.low_rank.mean(axis=0)
    anomalies = (work.sheet.zeroed - mean) * work.sheet.observed
    return Estimate(
        mean[work.entries.columns] + local_average(work.sheet, anomalies, work.entries, space=1, prior=1e-5)
    )


def _smoothed_remainder(time: float, space: float, work: Workspace) -> Estimate:
    nearby = local_average(work.sheet, work.remainder, work.entries, time=time, space=space)
    return Estimate(work.estimate(LOW_RANK).values + nearby)


def _kriged(name: str, work: Workspace, entries: Entries | None = None) -> Estimate:
    entries, trend = entries or work.entries, work.trend(name)
    values, variance = work.learned.kriging[name].predict(work.sheet, work.sheet.values - trend, entries)
    return Estimate(trend[entries] + values, variance)


def _sensor_spectra(root: bool, work: Workspace) -> Estimate:
    """With `root`, on the square roots of the heights above each sensor's least value, as suits counts."""
    sheet, slots = work.sheet, work.sheet.timeline.slots
    live = np.flatnonzero(sheet.counts)
    guess, floor = work.first_guess[:, live], np.nanmin(sheet.values[:, live], axis=0)
    if root:
        guess = np.sqrt(np.maximum(guess - floor, 0))
    start = np.array([np.interp(np.arange(slots[-1] + 1), slots, column) for column in guess.T])
    missing = np.ascontiguousarray(sheet.timeline.spread(sheet.holes[:, live], True).T)
    mean, variance = spectral.complete(start, missing, False, np.random.default_rng(work.learned.seed))
    if root:
        mean, variance = floor[:, None] + mean**2 + variance, variance * (4 * mean**2 + 2 * variance)
    return Estimate(mean[np.searchsorted(live, work.entries.columns), slots[work.entries.rows]])


def _map_spectra(work: Workspace) -> Estimate:
    sheet, rng = work.sheet, np.random.default_rng(work.learned.seed)
    filled = work.first_guess.copy()
    for part in sheet.fields:
        if sheet.holes[:, part.columns].any() and min(part.shape) > 2:
            shape = (-1, *part.shape)
            start, missing = (
                filled[:, part.columns].reshape(shape),
                ~sheet.observed[:, part.columns].reshape(shape),
            )
            start = spectral.extend_over(start, sheet.counts[part.columns].reshape(part.shape) == 0)
            filled[:, part.columns] = spectral.complete(start, missing, True, rng)[0].reshape(len(filled), -1)
    return Estimate(filled[work.entries])


def _windows(work: Workspace) -> Estimate:
    holes = Entries.where(work.sheet.holes)
    start = work.sheet.zeroed.copy()
    start[holes] = Brackets(work.sheet, holes).linear(work.sheet.values)
    return delays.predict_from_windows(
        work.sheet, start, work.entries, np.random.default_rng(work.learned.seed)
    )


ESTIMATORS: dict[str, Callable[[Workspace], Estimate]] = {
    MEAN: lambda work: Estimate(work.sheet.mean[work.entries.columns]),
    LINEAR: lambda work: Estimate(work.brackets.linear(work.sheet.values)),
    LOW_RANK: _low_rank,
    "polynomial": lambda work: work.brackets.polynomial(work.sheet.values),
    "neighbours": _neighbours,
    "low rank + linear": lambda work: Estimate(
        work.estimate(LOW_RANK).values + work.brackets.linear(work.remainder)
    ),
    "low rank + moving average": partial(_smoothed_remainder, 3, 0),
    "low rank + near neighbours": partial(_smoothed_remainder, 0, 0.7),
    "low rank + far neighbours": partial(_smoothed_remainder, 0, 1.4),
    KRIGING: partial(_kriged, KRIGING),
    KRIGED_REMAINDER: partial(_kriged, KRIGED_REMAINDER),
    "sensor spectra": partial(_sensor_spectra, False),
    "sensor spectra of square roots": partial(_sensor_spectra, True),
    "map spectra": _map_spectra,
    "delay windows": _windows,
}
CHEAP = {MEAN, LINEAR, LOW_RANK}
# Cells in space that an estimator looks at, at most the tiles' halo.
REACH = {"low rank + near neighbours": 2, "neighbours": 3} | dict.fromkeys(
    ["low rank + far neighbours", KRIGING, KRIGED_REMAINDER], HALO
)


def candidates(sheet: Sheet, whole: bool, kriging: bool) -> list[str]:
    """The estimators that apply. Some need the `whole` record at once; the spectra start from kriging."""
    times, sensors = len(sheet.values), np.count_nonzero(sheet.counts)
    tabular = sensors <= MOST_COMPONENTS and times >= 16 and sensors * sheet.timeline.slots[-1] <= 2**19
    mapped = sensors >= 32 and 4 <= times <= MOST_COMPONENTS
    tabular, mapped = (whole and kriging and fits for fits in (tabular, mapped))
    skewed = np.einsum("ts,ts,ts->", *[sheet.zeroed] * 3) > 0.5 * np.vdot(sheet.zeroed, sheet.zeroed)
    applies = {
        KRIGING: kriging,
        # The spectra do the same job better.
        KRIGED_REMAINDER: kriging and not tabular and not mapped,
        "sensor spectra": tabular,
        "sensor spectra of square roots": tabular and skewed,
        "map spectra": mapped,
        "delay windows": whole and sensors <= delays.MOST_SENSORS and times >= 12 * sensors,
    }
    return [name for name in ESTIMATORS if applies.get(name, True)]
