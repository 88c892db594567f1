"""What every estimator works on: real, standardised (time, sensor) values with their geometry."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

# Empty slots that stand for a long outage or the break between two runs.
LONGEST_GAP = 16


@dataclass(frozen=True)
class Timeline:
    """For each row: its time in steps, its run, and its slot on an even grid with long gaps cut short."""

    steps: np.ndarray
    run: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, steps: np.ndarray, run: np.ndarray) -> "Timeline":
        gaps = np.where(np.diff(run) == 0, np.diff(steps), np.inf)
        finite = gaps[np.isfinite(gaps)]
        unit = np.quantile(finite, 0.25, method="lower") if len(finite) else 1.0
        strides = np.clip(np.rint(gaps / unit), 1, LONGEST_GAP).astype(int)
        return cls(np.asarray(steps, float) / unit, run, np.concatenate([[0], np.cumsum(strides)]))

    def spread(self, values: np.ndarray, empty: float) -> np.ndarray:
        """(row, ...) values on the even grid, with `empty` in the slots that have no row."""
        if self.slots[-1] + 1 == len(values):
            return values
        even = np.full((self.slots[-1] + 1, *values.shape[1:]), empty, values.dtype)
        even[self.slots] = values
        return even


@dataclass(frozen=True)
class Field:
    """Columns of a sheet that form a grid of `shape`, in C order, cut from the group numbered `group`."""

    group: int
    columns: slice
    shape: tuple[int, ...]


class Entries(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def where(cls, mask: np.ndarray) -> "Entries":
        return cls(*np.divmod(np.flatnonzero(mask), mask.shape[1]))

    def take(self, index: np.ndarray | slice) -> "Entries":
        return Entries(self.rows[index], self.columns[index])

    def inside(self, field: Field) -> tuple[np.ndarray, "Entries"]:
        """Which entries lie in `field`, and those entries with columns counted from its start."""
        index = np.flatnonzero((self.columns >= field.columns.start) & (self.columns < field.columns.stop))
        return index, Entries(self.rows[index], self.columns[index] - field.columns.start)


class Estimate(NamedTuple):
    """Values at some entries and, if the estimator has one, its own uncalibrated variance."""

    values: np.ndarray
    variance: np.ndarray | None = None


@dataclass(frozen=True)
class Sheet:
    """`values` is (time, sensor) with NaN where missing. Sensors that need no estimate are all NaN."""

    values: np.ndarray
    fields: tuple[Field, ...]
    timeline: Timeline

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.observed.sum(axis=0)

    @cached_property
    def holes(self) -> np.ndarray:
        return ~self.observed & (self.counts > 0)

    @cached_property
    def coverage(self) -> np.ndarray:
        return self.observed.sum(axis=1)

    @cached_property
    def thin_times(self) -> np.ndarray:
        return self.coverage < 0.25 * np.median(self.coverage)

    @cached_property
    def zeroed(self) -> np.ndarray:
        return np.where(self.observed, self.values, 0)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.zeroed.sum(axis=0) / np.maximum(self.counts, 1)

    def without(self, hidden: Entries) -> "Sheet":
        values = self.values.copy()
        values[hidden] = np.nan
        return replace(self, values=values)

    def grid(self, matrix: np.ndarray, field: Field, empty: float) -> np.ndarray:
        """One field of a matrix shaped like `values`, as (slot, *space)."""
        return self.timeline.spread(matrix[:, field.columns], empty).reshape(-1, *field.shape)
