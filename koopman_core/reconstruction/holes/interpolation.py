"""Interpolation in time for each sensor, at the true times and never across two runs."""

from functools import cached_property

import numpy as np

from koopman_core.reconstruction.holes.sheet import Entries, Estimate, Sheet

MOST_NODES = 12


class Brackets:
    """Finds the observations of the same sensor before and after each of some missing entries."""

    def __init__(self, sheet: Sheet, entries: Entries) -> None:
        self.timeline, self.entries = sheet.timeline, entries
        times = len(sheet.values)
        rows = np.arange(times, dtype=np.min_scalar_type(-times - 1))[:, None]
        self.latest = np.maximum.accumulate((rows + 1) * sheet.observed, axis=0) - 1
        self.earliest = times - np.maximum.accumulate(((times - rows) * sheet.observed)[::-1], axis=0)[::-1]
        self.before = self._next(entries.rows, -1)
        self.after = self._next(entries.rows, 1)

    def _next(self, rows: np.ndarray, direction: int) -> np.ndarray:
        """The next observed row beyond `rows`; -1 where there is none in the run, or `rows` is -1."""
        table, run = self.earliest if direction > 0 else self.latest, self.timeline.run
        beyond = np.clip(rows + direction, 0, len(run) - 1)
        found = table[beyond, self.entries.columns].astype(np.intp)
        valid = (rows >= 0) & (beyond != rows) & (found < len(run))
        if run[0] != run[-1]:
            valid &= run[np.minimum(found, len(run) - 1)] == run[rows]
        return np.where(valid, found, -1)

    @cached_property
    def distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Steps back and forward to an observation; the record's length where there is none."""
        steps = self.timeline.steps
        now = steps[self.entries.rows]
        back = np.where(self.before >= 0, now - steps[self.before], len(steps))
        return back, np.where(self.after >= 0, steps[self.after] - now, len(steps))

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Level beyond a sensor's first and last observations, and 0 in a run that has none."""
        back, forward = self.distances
        early, late = values[self.before, self.entries.columns], values[self.after, self.entries.columns]
        early, late = np.where(self.before >= 0, early, late), np.where(self.after >= 0, late, early)
        return np.where(
            (self.before >= 0) | (self.after >= 0), early + (late - early) * back / (back + forward), 0
        )

    def polynomial(self, values: np.ndarray) -> Estimate:
        """Newton's form through the nearest observations, taken from each side in turn.

        Where the samples do not resolve the signal the series diverges, so each entry's is cut at its
        smallest pair of terms, whose size also measures the error.
        """
        steps, columns = self.timeline.steps, self.entries.columns
        now = steps[self.entries.rows]
        ends = [self.before, self.after]
        total, term = np.zeros((2, len(now)))
        best, least = self.linear(values), np.full(len(now), 4.0)
        product, alive = np.ones(len(now)), np.ones(len(now), bool)
        nodes: list[np.ndarray] = []
        differences: list[np.ndarray] = []
        for order in range(MOST_NODES):
            # When one side runs out, the other carries on alone.
            late = (ends[order % 2] >= 0) == bool(order % 2)
            rows = np.where(late, ends[1], ends[0])
            ends = [
                np.where(late, ends[0], self._next(rows, -1)),
                np.where(late, self._next(rows, 1), ends[1]),
            ]
            alive &= rows >= 0
            node, updated = steps[rows] - now, [np.where(alive, values[rows, columns], 0)]
            for difference, other in zip(differences, reversed(nodes), strict=True):
                updated.append((updated[-1] - difference) / np.where(alive, node - other, np.inf))
            term, previous = updated[-1] * product, term
            if order >= 3:
                size = np.abs(term) + np.abs(previous)
                better = alive & (size < least)
                best, least = (
                    np.where(better, total - (order == 3) * previous, best),
                    np.where(better, size, least),
                )
            total += term
            product *= -node
            nodes.append(node)
            differences = updated
        return Estimate(best, least**2)
