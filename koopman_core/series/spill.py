"""A scratch file for blocks that are costly to compute and needed in several passes."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from koopman_core.series.snapshots import Snapshots

Compute = Callable[[slice], tuple[np.ndarray, ...]]


class Spill:
    """`compute(columns)`, a few (time, sensor) arrays, with each block of `like` computed only once."""

    def __init__(self, compute: Compute, like: Snapshots) -> None:
        self.compute, self.blocks = compute, like.blocks()
        self.has_room = (
            4 * prod(like.shape) * like.dtype.itemsize < shutil.disk_usage(tempfile.gettempdir()).free
        )
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so even a kill leaves nothing)
        weakref.finalize(self, self.file.close)
        self.places: dict[int, tuple[int, int]] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.compute,)  # a dask worker cannot see this process's scratch file

    def __call__(self, columns: slice) -> tuple[np.ndarray, ...]:
        if not self.has_room:
            return self.compute(columns)
        parts = [
            [
                array[:, max(columns.start - block.start, 0) : columns.stop - block.start]
                for array in self._block(block)
            ]
            for block in self.blocks
            if block.start < columns.stop and columns.start < block.stop
        ]
        return (
            tuple(parts[0])
            if len(parts) == 1
            else tuple(np.hstack(same) for same in zip(*parts, strict=True))
        )

    def _block(self, block: slice) -> tuple[np.ndarray, ...]:
        with self.lock:
            if block.start in self.places:
                offset, count = self.places[block.start]
                self.file.seek(offset)
                return tuple(np.load(self.file) for _ in range(count))
            arrays = self.compute(block)
            self.places[block.start] = self.file.seek(0, 2), len(arrays)
            for array in arrays:
                np.save(self.file, np.ascontiguousarray(array))
            return arrays


def _itself(compute: Compute) -> Compute:
    return compute
