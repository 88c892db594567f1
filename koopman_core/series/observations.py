"""What every estimator works on: real values with their precision, times and geometry."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from koopman_core.numerics.windows import run_edges

Result = TypeVar("Result")

LONGEST_GAP = 16  # empty slots that stand for a long outage, or for the break between two runs
THIN = 0.25  # of the usual number of observations at a time


@dataclass(frozen=True)
class Field:
    """Columns that form a grid of `shape`, in C order, cut from the variable numbered `variable`."""

    variable: int
    start: int
    shape: tuple[int, ...]

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + int(np.prod(self.shape)))


class Moments(NamedTuple):
    """Times in steps, each in a run, ascending within it."""

    steps: np.ndarray
    run: np.ndarray

    def subset(self, rows: np.ndarray | slice) -> "Moments":
        return Moments(self.steps[rows], self.run[rows])

    def by_run(self, wanted: "Moments") -> Iterator[tuple[slice, np.ndarray]]:
        """For each run that has both, its part of these moments and of `wanted`."""
        for run in np.intersect1d(self.run, wanted.run):
            yield slice(*np.searchsorted(self.run, [run, run + 1])), np.flatnonzero(wanted.run == run)


class Query(NamedTuple):
    """The wanted entries, in the order of their rows. It indexes a matrix: `values[query]`."""

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def where(cls, mask: np.ndarray) -> "Query":
        return cls(*np.divmod(np.flatnonzero(mask), mask.shape[1]))

    def take(self, index: np.ndarray | slice) -> "Query":
        return Query(self.rows[index], self.columns[index])

    def inside(self, field: Field) -> tuple[np.ndarray, "Query"]:
        """Which entries lie in `field`, and those entries with columns counted from its start."""
        index = np.flatnonzero((self.columns >= field.start) & (self.columns < field.columns.stop))
        return index, Query(self.rows[index], self.columns[index] - field.start)

    def by_row(self) -> tuple[np.ndarray, "Query"]:
        """The distinct rows, and the same entries in a matrix that has only those."""
        is_first = np.diff(self.rows, prepend=-1) != 0
        return self.rows[is_first], Query(np.cumsum(is_first) - 1, self.columns)


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows are in time order within each run. A wanted time is a row without any value."""

    values: np.ndarray  # (time, column), NaN where missing; imaginary parts follow all the real ones
    steps: np.ndarray  # (time,)
    run: np.ndarray  # (time,), ascending
    variance: np.ndarray | None = None  # (time,) the mean variance that filling has added to a row's values
    fields: tuple[Field, ...] = ()  # none if the columns are principal coordinates
    offset: np.ndarray | float = 0.0  # (column,) what centring took away
    cycles: tuple[float, ...] = ()  # periods, in steps, that the calendar suggests
    on_grid: bool = True
    is_complex: bool = False
    resolution: float = 0.0  # singular values below this are rounding
    share: float = 1.0  # of the whole record's sensors; below 1, a column's number means nothing
    others: np.ndarray | None = None  # (time, sensor) more of the record, only to learn shared modes from

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        """(column,) numbers of values."""
        return self.observed.sum(axis=0)

    @cached_property
    def live(self) -> np.ndarray:
        """The numbers of the columns that have any value."""
        return np.flatnonzero(self.counts)

    @cached_property
    def coverage(self) -> np.ndarray:
        """(time,) numbers of values."""
        return self.observed.sum(axis=1)

    @cached_property
    def present(self) -> np.ndarray:
        """(time,) flags of the times at which the record has a value, if perhaps not in these columns."""
        return (self.coverage > 0) | (self.share < 1)

    @cached_property
    def complete(self) -> np.ndarray:
        return self.coverage == max(len(self.live), 1)

    @cached_property
    def has_holes(self) -> bool:
        return bool((~self.complete & (self.coverage > 0)).any())

    @cached_property
    def missing(self) -> np.ndarray:
        """The entries that could be estimated: holes, and the live columns of empty rows."""
        return ~self.observed & (self.counts > 0)

    @cached_property
    def thin(self) -> np.ndarray:
        """(time,) flags of observed times that have far fewer values than usual."""
        return self.present & (self.coverage < THIN * np.median(self.coverage[self.coverage > 0]))

    @cached_property
    def zeroed(self) -> np.ndarray:
        return np.where(self.observed, self.values, 0)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.zeroed.sum(axis=0) / np.maximum(self.counts, 1)

    @cached_property
    def spread(self) -> np.ndarray:
        """(column,) standard deviations."""
        squares = np.einsum("tc,tc->c", self.zeroed, self.zeroed) / np.maximum(self.counts, 1)
        return np.sqrt(np.maximum(squares - self.mean**2, 0))

    @cached_property
    def variables(self) -> np.ndarray:
        """(column,) the number of each column's variable."""
        numbers = np.zeros(self.values.shape[1], int)
        for field in self.fields:
            numbers[field.columns] = field.variable
        return numbers

    @property
    def is_table(self) -> bool:
        """Whether the columns are sensors that each have a character of their own, unlike a map's cells."""
        return self.share == 1 and bool(self.fields) and all(len(field.shape) == 1 for field in self.fields)

    @cached_property
    def patterns(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """(rows, columns) of the groups of live columns that were observed at the same times."""
        if not self.has_holes:
            return [(np.flatnonzero(self.complete), self.live)]
        groups: dict[bytes, list[int]] = {}
        for column, packed in zip(self.live, np.packbits(self.observed[:, self.live].T, axis=1), strict=True):
            groups.setdefault(packed.tobytes(), []).append(column)
        return [(np.flatnonzero(self.observed[:, group[0]]), np.array(group)) for group in groups.values()]

    @cached_property
    def spacing(self) -> float:
        """The usual step between rows, outages apart."""
        gaps = np.diff(self.steps)[np.diff(self.run) == 0]
        return float(gaps[gaps <= np.quantile(gaps, 0.9)].mean()) if len(gaps) else 1.0

    @cached_property
    def slots(self) -> np.ndarray:
        """(time,) each row's place on an even grid, with long gaps cut short."""
        gaps = np.where(np.diff(self.run) == 0, np.diff(self.steps), np.inf)
        unit = np.quantile(gaps[np.isfinite(gaps)], 0.25, method="lower") if np.isfinite(gaps).any() else 1
        return np.concatenate([[0], np.cumsum(np.clip(np.rint(gaps / unit), 1, LONGEST_GAP).astype(int))])

    def on_slots(self, matrix: np.ndarray, empty: float) -> np.ndarray:
        """(time, ...) values on the even grid, with `empty` in the slots that have no row."""
        if self.slots[-1] + 1 == len(matrix):
            return matrix
        even = np.full((self.slots[-1] + 1, *matrix.shape[1:]), empty, matrix.dtype)
        even[self.slots] = matrix
        return even

    def runs(self) -> list[slice]:
        edges = run_edges(self.run)
        return [slice(*pair) for pair in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)]

    def moments(self, rows: np.ndarray) -> Moments:
        return Moments(self.steps[rows], self.run[rows])

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        return {}

    def shared(self, compute: Callable[[Self], Result], key: Hashable = None) -> Result:
        """`compute(self)`, once for all the estimators that need it."""
        key = compute if key is None else key
        if key not in self.memo:
            self.memo[key] = compute(self)
        return self.memo[key]

    def subset(self, rows: np.ndarray | slice) -> Self:
        variance = None if self.variance is None else self.variance[rows]
        return replace(
            self, values=self.values[rows], steps=self.steps[rows], run=self.run[rows], variance=variance
        )

    def without(self, hidden: Query | np.ndarray | slice) -> Self:
        """With these entries, or rows, missing."""
        values = self.values.copy()
        values[hidden] = np.nan
        return replace(self, values=values)

    def with_columns(self, live: np.ndarray) -> Self:
        """With the record's mean as the oldest value of each of these columns that has none.

        A part of a record then has the columns of the whole, which a fitted model expects.
        """
        lacking = live[self.counts[live] == 0]
        if not len(lacking):
            return self
        values = self.values.copy()
        values[self.coverage.astype(bool).argmax(), lacking] = 0
        return replace(self, values=values)

    def reversed(self) -> Self:
        """With time running backward."""
        flipped = self.subset(slice(None, None, -1))
        return replace(flipped, steps=-flipped.steps, run=self.run[-1] - flipped.run)

    def select(self, columns: np.ndarray) -> Self:
        """Some columns of a table, in their order."""
        if len(columns) == self.values.shape[1]:
            return self
        edges = run_edges(self.variables[columns]).tolist()
        fields = tuple(
            Field(int(self.variables[columns[start]]), start, (stop - start,))
            for start, stop in zip(edges[:-1], edges[1:], strict=True)
        )
        return replace(
            self,
            values=self.values[:, columns],
            offset=np.broadcast_to(self.offset, self.values.shape[1:])[columns],
            fields=fields,
        )

    def including(self, wanted: Moments) -> tuple[Self, np.ndarray]:
        """With an empty row at each of these new moments, and the numbers of those rows."""
        if not len(wanted.steps):
            return self, np.zeros(0, int)
        steps, run = np.concatenate([self.steps, wanted.steps]), np.concatenate([self.run, wanted.run])
        order = np.lexsort((steps, run))
        is_new = order >= len(self)
        first = self.steps[np.searchsorted(self.run, wanted.run)]
        on_grid = self.on_grid and bool(np.abs((wanted.steps - first + 0.5) % 1 - 0.5).max() < 1e-6)
        longer = self.subset(np.minimum(order, len(self) - 1))
        longer.values[is_new] = np.nan
        return replace(longer, steps=steps[order], run=run[order], on_grid=on_grid), np.flatnonzero(is_new)
