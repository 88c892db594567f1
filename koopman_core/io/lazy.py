"""Arrays that stay on disk until a part is asked for. They can be sent to dask workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[slice, ...]


class _Stored(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Key], np.ndarray]) -> None:
        self.shape, self.dtype, self.read = shape, dtype, read

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._part)

    def _part(self, key: tuple) -> np.ndarray:
        values = self.read(tuple(k if isinstance(k, slice) else slice(k, k + 1 or None) for k in key))
        return values[(*(slice(None) if isinstance(k, slice) else 0 for k in key), ...)]


def lazy_array(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Key], np.ndarray]) -> Any:
    """Data for an `xr.Variable`, where `read` takes one slice for each axis."""
    return indexing.LazilyIndexedArray(_Stored(shape, dtype, read))


def gather(parts: Sequence[xr.Variable], dim: str, rows: np.ndarray, blank: Any = None) -> xr.Variable:
    """The `rows` of `parts` laid end to end along `dim`, lazily. Row -1 is `blank`, by default NaN."""
    first = parts[0]
    dtype = np.result_type(*(part.dtype for part in parts))
    if blank is None:
        if dtype.kind in "iu" and (rows < 0).any():
            dtype = np.promote_types(dtype, np.float32)
        blanks = {"M": "NaT", "m": "NaT", "f": np.nan, "c": np.nan, "O": np.nan}
        blank = np.array(blanks[dtype.kind], dtype)[()] if dtype.kind in blanks else np.zeros((), dtype)[()]
    shape = tuple(len(rows) if name == dim else size for name, size in first.sizes.items())
    read = partial(_gathered, parts, first.dims.index(dim), rows, dtype, blank)
    return xr.Variable(first.dims, lazy_array(shape, dtype, read), first.attrs, first.encoding)


def renamed(variable: xr.Variable, dims: Sequence[str]) -> xr.Variable:
    copy = variable.copy(deep=False)
    copy.dims = tuple(dims)
    return copy


def _gathered(
    parts: Sequence[xr.Variable], axis: int, rows: np.ndarray, dtype: np.dtype, blank: Any, key: Key
) -> Any:
    rows = rows[key[axis]]
    shape = [len(range(size)[part]) for size, part in zip(parts[0].shape, key, strict=True)]
    shape[axis] = len(rows)
    values = np.empty(shape, dtype)
    values.fill(blank)
    start = 0
    for part in parts:
        here = np.flatnonzero((rows >= start) & (rows < start + part.shape[axis]))
        if len(here):
            wanted = rows[here] - start
            span = slice(wanted.min(), wanted.max() + 1)
            stored = part[(*key[:axis], span, *key[axis + 1 :])].values
            values.swapaxes(0, axis)[here] = stored.swapaxes(0, axis)[wanted - span.start]
        start += part.shape[axis]
    return values
