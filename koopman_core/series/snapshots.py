"""A (time, sensor) matrix that is read in blocks of sensors, so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.progress import track

Result = TypeVar("Result")

# Entries per block. A block in memory should stay in the cache; one on disk should amortise its reads.
CACHED_BLOCK = 2**18
STORED_BLOCK = 2**23
IN_MEMORY_ENTRIES = 2**25
COPIED_ENTRIES = 2**22

_cluster: ContextVar[Any] = ContextVar("dask_client", default=None)


@contextmanager
def on_cluster(client: Any) -> Iterator[None]:
    """Run the passes over stored data on the workers of a `dask.distributed.Client`."""
    token = _cluster.set(client)
    try:
        yield
    finally:
        _cluster.reset(token)


def map_blocks(work: Callable[[slice], Result], blocks: list[slice], description: str) -> Iterator[Result]:
    """`work(columns)` for each block, in order, here or on the cluster, with few results held at once."""
    client = _cluster.get()
    if client is None:
        yield from map(work, track(blocks, description))
        return
    # The result of a task is sent once and, unlike scattered data, outlives the worker that held it.
    shared = client.submit(lambda: work, pure=False)
    ahead = 2 * max(sum(client.nthreads().values()), 1)
    waiting = [client.submit(_call, shared, columns, pure=False) for columns in blocks[:ahead]]
    for index in track(range(len(blocks)), description):
        for columns in blocks[index + ahead : index + ahead + 1]:
            waiting.append(client.submit(_call, shared, columns, pure=False))
        yield waiting.pop(0).result()


def _call(work: Callable[[slice], Result], columns: slice) -> Result:
    return work(columns)


def _columns(matrix: np.ndarray, columns: slice) -> np.ndarray:
    return matrix[:, columns]


class _Guard:
    """Reads an array that is someone else's, and notices if a sensor differs from when it was first read."""

    def __init__(self, snapshots: "Snapshots") -> None:
        self.read, (times, sensors) = snapshots.read, snapshots.shape
        self.probe = np.random.default_rng(0).uniform(1, 2, times).astype(snapshots.dtype) / times
        self.sums, self.known = np.zeros(sensors, snapshots.dtype), np.zeros(sensors, bool)

    def __call__(self, columns: slice) -> np.ndarray:
        block = self.read(columns)
        sums, known = self.probe @ block, self.known[columns]
        before = np.where(known, self.sums[columns], sums)
        # Sums round differently in blocks of another width.
        if len(changed := np.flatnonzero((sums != before) & ~(np.isnan(sums) & np.isnan(before)))):
            rounding = (
                4 * np.sqrt(len(block)) * np.finfo(block.dtype).eps * np.abs(block[:, changed]).max(axis=0)
            )
            if not (np.abs(sums - before)[changed] <= rounding).all():
                raise KoopmanError(
                    "the array that this model was fitted on has changed since, and is too large for the "
                    "model to have copied; fit it again, on a copy if you mean to change the array"
                )
        self.sums[columns], self.known[columns] = before, True
        return block


@dataclass(frozen=True)
class Snapshots:
    """`read(columns)` gives all times of any range of sensors, NaN where missing. Never write to it."""

    shape: tuple[int, int]
    dtype: np.dtype
    read: Callable[[slice], np.ndarray]
    in_memory: bool = False
    source_rows: int = 0  # of the matrix that this one is computed from, which a read holds too
    slab_sizes: tuple[int, ...] = ()  # sensors in a row, a plane, ... of the grid

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Snapshots":
        return cls((len(matrix), matrix.shape[1]), matrix.dtype, partial(_columns, matrix), True)

    def blocks(self, rows: int | None = None) -> list[slice]:
        """Ranges of sensors, sized for work that holds `rows` values of each (by default one per time)."""
        entries = CACHED_BLOCK if self.in_memory else STORED_BLOCK
        rows = max(rows or 0, self.shape[0], self.source_rows, 1)
        # Products with a time-by-time result are only efficient on blocks that are not too thin.
        width = max(entries // rows, min(1024, STORED_BLOCK // rows), 1)
        # Whole rows of the grid are read and written in one piece.
        width -= width % max((size for size in self.slab_sizes if size <= width), default=1)
        return [slice(start, min(start + width, self.shape[1])) for start in range(0, self.shape[1], width)]

    def map(self, work: Callable[[np.ndarray, slice], Result], description: str) -> Iterator[Result]:
        """One pass: `work(block, columns)` for each block of sensors, in order."""

        def on_block(columns: slice) -> Result:
            return work(self.read(columns), columns)

        if self.in_memory:
            return map(on_block, self.blocks())
        return map_blocks(on_block, self.blocks(), description)

    def load(self) -> np.ndarray:
        """The whole matrix."""
        if self.in_memory:
            return self.read(slice(0, self.shape[1]))
        matrix = np.empty(self.shape, self.dtype)
        for columns, block in self.map(lambda block, columns: (columns, block), "Reading"):
            matrix[:, columns] = block
        return matrix

    def guarded(self) -> "Snapshots":
        """Safe from later changes to the caller's array: a copy or, where that would cost much, a check."""
        if not self.in_memory:
            return self
        if self.shape[0] * self.shape[1] <= COPIED_ENTRIES:
            return Snapshots.of(self.load().copy())
        return replace(self, read=_Guard(self))

    def rows(self, index: np.ndarray | slice) -> "Snapshots":
        """The same sensors at some of the times."""
        count = len(np.arange(self.shape[0])[index])
        return self.derived(count, self.dtype, lambda columns: self.read(columns)[index])

    def derived(self, rows: int, dtype: np.dtype, read: Callable[[slice], np.ndarray]) -> "Snapshots":
        """A matrix on the same sensors, each block of which is computed from the same block of this one."""
        source_rows = max(self.shape[0], self.source_rows)
        return replace(self, shape=(rows, self.shape[1]), dtype=dtype, read=read, source_rows=source_rows)
