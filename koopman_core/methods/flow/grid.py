"""A gappy record on its even grid, and the stretches and examples that can be read from it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from koopman_core.numerics.windows import evenly, window_ends
from koopman_core.series.observations import Observations


class Grid(Observations):
    """Every step has a row. A row is `seen` if it is whole: only those are examples for a map."""

    @classmethod
    def of(cls, values: np.ndarray, run: np.ndarray) -> "Grid":
        return cls(values, np.arange(len(values), dtype=float), run)

    @cached_property
    def seen(self) -> np.ndarray:
        return self.coverage == self.values.shape[1]

    @cached_property
    def run_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first row of its run and the one after the last."""
        return np.searchsorted(self.run, self.run), np.searchsorted(self.run, self.run, side="right")

    def stretches(self, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Starts and stops of the unbroken stretches of flagged rows, within runs."""
        joined = flags[1:] & flags[:-1] & (self.run[1:] == self.run[:-1])
        return np.flatnonzero(flags & ~np.r_[False, joined]), np.flatnonzero(
            flags & ~np.r_[joined, False]
        ) + 1

    def in_gaps_over(self, length: int) -> np.ndarray:
        """(time,) flags of the rows at which some coordinate is in a gap longer than `length`."""
        flags = np.zeros(len(self), bool)
        for lost in ~self.observed.T if self.has_holes else [~self.seen]:
            starts, stops = self.stretches(lost)
            flags[lost] |= np.repeat(stops - starts > length, stops - starts)
        return flags

    def complete_rows(self, lags: np.ndarray) -> np.ndarray:
        """The seen rows whose rows at all `lags` before are seen too, in the same run."""
        return window_ends(self.run, lags, self.seen)

    def differences(self, order: int, lag: int, count: int = 2000) -> np.ndarray:
        """Up to `count` differences of this order, between rows `lag` apart: (example, coordinate)."""
        lags = lag * np.arange(order, -1, -1)
        rows = evenly(self.complete_rows(lags), count)
        return np.diff(self.values[rows[:, None] - lags], order, axis=1)[:, 0]

    def coordinates(self, flags: np.ndarray) -> "Grid":
        return replace(self, values=self.values[:, flags])

    def cut_around(self, flags: np.ndarray) -> "Grid":
        """With a new run at each change of the flags."""
        return replace(self, run=np.r_[0, (np.diff(flags) | (np.diff(self.run) != 0)).cumsum()])
