"""The observations of the same column just before and after each wanted entry."""

from functools import cached_property

import numpy as np

from koopman_core.series.observations import Observations, Query


class Brackets:
    """`before` and `after` are rows, or -1 where the run has none. With `whole_rows`, any value counts."""

    def __init__(self, given: Observations, query: Query, whole_rows: bool = False) -> None:
        self.steps, self.run, self.query = given.steps, given.run, query
        # Without holes all columns have the same brackets.
        by_column = given.has_holes and not whole_rows
        observed = given.observed if by_column else given.coverage[:, None] > 0
        self.columns = query.columns if by_column else 0
        times = len(given)
        rows = np.arange(times, dtype=np.min_scalar_type(-times - 1))[:, None]
        self.latest = np.maximum.accumulate((rows + 1) * observed, axis=0) - 1
        self.earliest = times - np.maximum.accumulate(((times - rows) * observed)[::-1], axis=0)[::-1]
        self.before, self.after = self.beyond(query.rows, -1), self.beyond(query.rows, 1)

    @classmethod
    def of(cls, given: Observations, query: Query) -> "Brackets":
        """Shared among those who ask the same. They hold `query`, so its identity stays its own."""
        return given.shared(lambda _: cls(given, query), ("brackets", id(query)))

    def beyond(self, rows: np.ndarray, direction: int) -> np.ndarray:
        """The next observed row past `rows`; -1 where there is none in the run, or `rows` is -1."""
        table, run = self.earliest if direction > 0 else self.latest, self.run
        nearest = np.clip(rows + direction, 0, len(run) - 1)
        found = table[nearest, self.columns].astype(np.intp)
        valid = (rows >= 0) & (nearest != rows) & (found < len(run))
        if run[0] != run[-1]:
            valid &= run[np.minimum(found, len(run) - 1)] == run[rows]
        return np.where(valid, found, -1)

    @cached_property
    def distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Steps back and ahead to an observation; infinite where there is none."""
        now = self.steps[self.query.rows]
        back = np.where(self.before >= 0, now - self.steps[self.before], np.inf)
        return back, np.where(self.after >= 0, self.steps[self.after] - now, np.inf)

    @cached_property
    def nearest(self) -> np.ndarray:
        """Steps to the nearest observation, or the record's length in a run that has none."""
        nearest = np.minimum(*self.distances)
        return np.where(np.isfinite(nearest), nearest, len(self.steps))

    @cached_property
    def bridge(self) -> np.ndarray:
        """The variance of a random walk that is pinned at both observations."""
        return self.nearest / (1 + self.nearest / np.maximum(*self.distances))

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Interpolated `values`: level beyond a column's first and last, and 0 in a run that has none."""
        early, late = values[self.before, self.query.columns], values[self.after, self.query.columns]
        early, late = np.where(self.before >= 0, early, late), np.where(self.after >= 0, late, early)
        return np.where(
            (self.before >= 0) | (self.after >= 0),
            early + (late - early) * self.bridge / self.distances[1],
            0,
        )
