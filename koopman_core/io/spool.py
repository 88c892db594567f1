"""An uncompressed scratch copy of a large variable.

Passes read all times of a few sensors, while files are usually compressed a snapshot at a time. Read in
place, the whole file would be decompressed again for every block of sensors.
"""

import shutil
import tempfile
import weakref
from itertools import product
from math import prod
from typing import IO, Any

import numpy as np
import xarray as xr

from koopman_core.io.lazy import Key, lazy_array
from koopman_core.io.mapped import read_mapped, write_mapped
from koopman_core.progress import track
from koopman_core.series.snapshots import STORED_BLOCK

COMPRESSIONS = ("zlib", "szip", "zstd", "bzip2", "blosc")


def is_compressed(variable: xr.Variable) -> bool:
    return any(variable.encoding.get(name) for name in COMPRESSIONS)


def spooled(variable: xr.Variable) -> xr.Variable:
    """`variable`, copied when it is first read; or itself, if the temporary folder has no room to spare."""
    if 2 * variable.nbytes > shutil.disk_usage(tempfile.gettempdir()).free:
        return variable
    data = lazy_array(variable.shape, variable.dtype, _Spool(variable))
    return xr.Variable(variable.dims, data, variable.attrs, variable.encoding)


class _Spool:
    def __init__(self, source: xr.Variable) -> None:
        self.source = source
        self.file: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_place, (self.source,)  # a dask worker cannot see this process's scratch file

    def __call__(self, key: Key) -> np.ndarray:
        file = self.file = self.file or self._copy()
        return read_mapped(lambda: self._map(file), key)

    def _map(self, file: IO[bytes]) -> np.ndarray:
        return np.memmap(file, self.source.dtype, "r+", shape=self.source.shape)

    def _copy(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so even a kill leaves nothing)
        weakref.finalize(self, file.close)
        file.truncate(self.source.nbytes)
        for box in track(_whole_chunks(self.source), "Unpacking"):
            write_mapped(lambda: self._map(file), box, self.source[box].values)
        return file


def _in_place(source: xr.Variable) -> Any:
    return lambda key: source[key].values


def _whole_chunks(variable: xr.Variable) -> list[Key]:
    """Boxes of about a block that cover the variable and split none of its chunks."""
    chunks = list(variable.encoding.get("chunksizes") or ())[-variable.ndim :]
    sides = [1] * (variable.ndim - len(chunks)) + chunks
    for axis in reversed(range(variable.ndim)):
        sides[axis] = min(variable.shape[axis], sides[axis] * max(STORED_BLOCK // prod(sides), 1))
    ranges = [
        [slice(at, at + side) for at in range(0, size, side)]
        for size, side in zip(variable.shape, sides, strict=True)
    ]
    return list(product(*ranges))
