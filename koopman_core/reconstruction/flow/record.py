"""A gappy record, and the stretches, examples and statistics that can be read from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Record:
    values: np.ndarray  # (time, coordinate), with rows of NaN
    run: np.ndarray  # (time,); a run's rows are adjacent

    @cached_property
    def seen(self) -> np.ndarray:
        return np.isfinite(self.values).all(axis=1)

    @cached_property
    def run_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first row of its run and the one after the last."""
        starts, stops = self.stretches(np.ones(len(self.run), bool))
        return np.repeat(starts, stops - starts), np.repeat(stops, stops - starts)

    def stretches(self, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Starts and stops of the unbroken stretches of flagged rows, within runs."""
        joined = flags[1:] & flags[:-1] & (self.run[1:] == self.run[:-1])
        return np.flatnonzero(flags & ~np.r_[False, joined]), np.flatnonzero(
            flags & ~np.r_[joined, False]
        ) + 1

    def in_gaps_over(self, length: int) -> np.ndarray:
        """(time,) flags of the rows in gaps longer than `length`."""
        starts, stops = self.stretches(~self.seen)
        flags = ~self.seen
        flags[~self.seen] = np.repeat(stops - starts > length, stops - starts)
        return flags

    def complete_rows(self, lags: np.ndarray) -> np.ndarray:
        """The observed rows whose rows at all `lags` before are observed too, in the same run."""
        rows = np.flatnonzero(self.seen & (np.arange(len(self.run)) - self.run_limits[0] >= lags.max()))
        if len(lags) > 1 and (np.diff(lags) == 1).all() and lags[0] == 1:
            missing = np.cumsum(~self.seen)
            return rows[self.seen[rows - lags[-1]] & (missing[rows] == missing[rows - lags[-1]])]
        for lag in lags:
            rows = rows[self.seen[rows - lag]]
        return rows

    def differences(self, order: int, lag: int, count: int = 2000) -> np.ndarray:
        """Up to `count` differences of this order, between rows `lag` apart: (example, coordinate)."""
        lags = lag * np.arange(order, -1, -1)
        rows = evenly(self.complete_rows(lags), count)
        return np.diff(self.values[rows[:, None] - lags], order, axis=1)[:, 0]

    def coordinates(self, flags: np.ndarray) -> "Record":
        return replace(self, values=self.values[:, flags])

    def without(self, hidden: np.ndarray) -> "Record":
        return replace(self, values=np.where(hidden[:, None], np.nan, self.values))

    def cut_around(self, flags: np.ndarray) -> "Record":
        """With a new run at each change of the flags."""
        return replace(self, run=np.r_[0, (np.diff(flags) | (np.diff(self.run) != 0)).cumsum()])

    def reversed(self) -> "Record":
        return Record(self.values[::-1], self.run[::-1])

    def runs(self) -> list[slice]:
        return [slice(*limits) for limits in zip(*self.stretches(np.ones(len(self.run), bool)), strict=True)]


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows, spread over all of them, and in no step with a period of the data."""
    if len(rows) <= count:
        return rows
    return rows[np.unique((np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * len(rows)).astype(int))]


def joined_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """arange(start, stop) for each pair, end to end."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)


def histories(values: np.ndarray, rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """(row, lag * coordinate) values before each row."""
    return values[rows[:, None] - lags].reshape(len(rows), len(lags) * values.shape[1])
