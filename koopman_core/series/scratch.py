"""Scratch files, for what is costly to compute or to read and is needed in several passes."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from math import prod
from typing import IO, Any

import numpy as np

from koopman_core.series.snapshots import Snapshots

Compute = Callable[[slice], tuple[np.ndarray, ...]]


def scratch_file(owner: object, size: int) -> IO[bytes] | None:
    """A file that lives as long as `owner`; None unless the temporary folder has twice `size` bytes free."""
    if 2 * size > shutil.disk_usage(tempfile.gettempdir()).free:
        return None
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so even a kill leaves nothing)
    weakref.finalize(owner, file.close)
    return file


class Spill:
    """`compute(columns)`, two (time, sensor) arrays, with each block of `like` computed only once."""

    def __init__(self, compute: Compute, like: Snapshots) -> None:
        self.compute, self.blocks = compute, like.blocks()
        self.file = scratch_file(self, 2 * prod(like.shape) * like.dtype.itemsize)
        self.places: dict[int, tuple[int, int]] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.compute,)  # a dask worker cannot see this process's scratch file

    def __call__(self, columns: slice) -> tuple[np.ndarray, ...]:
        if self.file is None:
            return self.compute(columns)
        parts = [
            [
                array[:, max(columns.start - block.start, 0) : columns.stop - block.start]
                for array in self._block(block, self.file)
            ]
            for block in self.blocks
            if block.start < columns.stop and columns.start < block.stop
        ]
        return (
            tuple(parts[0])
            if len(parts) == 1
            else tuple(np.hstack(same) for same in zip(*parts, strict=True))
        )

    def _block(self, block: slice, file: IO[bytes]) -> tuple[np.ndarray, ...]:
        with self.lock:
            if block.start in self.places:
                offset, count = self.places[block.start]
                file.seek(offset)
                return tuple(np.load(file) for _ in range(count))
            arrays = self.compute(block)
            self.places[block.start] = file.seek(0, 2), len(arrays)
            for array in arrays:
                np.save(file, np.ascontiguousarray(array))
            return arrays


def _itself(compute: Compute) -> Compute:
    return compute
