"""An uncompressed scratch copy of a large variable.

Passes read all times of a few sensors, while files are usually compressed a snapshot at a time. Read in
place, the whole file would be decompressed again for every block of sensors.
"""

from itertools import product
from math import prod
from typing import IO, Any

import numpy as np
import xarray as xr

from koopman_core.io.lazy import Key, lazy_array
from koopman_core.io.mapped import read_mapped, write_mapped
from koopman_core.progress import track
from koopman_core.series.scratch import scratch_file
from koopman_core.series.snapshots import STORED_BLOCK

COMPRESSIONS = ("zlib", "szip", "zstd", "bzip2", "blosc")


def is_compressed(variable: xr.Variable) -> bool:
    return any(variable.encoding.get(name) for name in COMPRESSIONS)


def spooled(variable: xr.Variable) -> xr.Variable:
    """`variable`, copied when it is first read; or itself, if the temporary folder has no room to spare."""
    spool = _Spool(variable)
    if spool.file is None:
        return variable
    data = lazy_array(variable.shape, variable.dtype, spool)
    return xr.Variable(variable.dims, data, variable.attrs, variable.encoding)


class _Spool:
    def __init__(self, source: xr.Variable) -> None:
        self.source = source
        self.file, self.is_copied = scratch_file(self, source.nbytes), False

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_place, (self.source,)  # a dask worker cannot see this process's scratch file

    def __call__(self, key: Key) -> np.ndarray:
        file = self.file
        assert file is not None
        if not self.is_copied:
            self._copy(file)
        return read_mapped(lambda: self._map(file), key)

    def _map(self, file: IO[bytes]) -> np.ndarray:
        return np.memmap(file, self.source.dtype, "r+", shape=self.source.shape)

    def _copy(self, file: IO[bytes]) -> None:
        file.truncate(self.source.nbytes)
        for box in track(_whole_chunks(self.source), "Unpacking"):
            write_mapped(lambda: self._map(file), box, self.source[box].values)
        self.is_copied = True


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
