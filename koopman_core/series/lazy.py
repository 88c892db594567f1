"""A blocked result as a Dataset of dask arrays."""

from math import prod

import dask
import dask.array as da
import numpy as np
import xarray as xr

from koopman_core.series.blocked import BlockedDataset, Piece
from koopman_core.series.layout import Layout


def as_dask(result: BlockedDataset, layout: Layout) -> xr.Dataset:
    """Chunks are whole slabs of each variable's first space dimension."""
    compute, width = dask.delayed(result.compute, pure=False), result.blocks[0].stop
    outputs = len(result.pending) // len(layout.variables)
    lazy = {}
    for number, variable in enumerate(layout.variables):
        slab = prod(variable.space_shape[1:])
        stride, last = max(width // slab, 1) * slab, variable.columns.stop
        ranges = [
            slice(start, min(start + stride, last)) for start in range(variable.first_column, last, stride)
        ]
        tasks = [compute(columns) for columns in ranges]
        for name in result.pending[number * outputs : (number + 1) * outputs]:
            placeholder = result.skeleton[name]
            axis = placeholder.dims.index(variable.space_dims[0]) if variable.space_dims else 0
            chunks = []
            for task, columns in zip(tasks, ranges, strict=True):
                shape = list(placeholder.shape)
                if variable.space_dims:
                    shape[axis] = (columns.stop - columns.start) // slab
                chunks.append(da.from_delayed(dask.delayed(_values)(task, name), shape, placeholder.dtype))
            lazy[name] = placeholder.copy(False, da.concatenate(chunks, axis))
    return result.skeleton.assign(lazy)


def _values(pieces: list[Piece], name: str) -> np.ndarray:
    return next(values for piece_name, _, values in pieces if piece_name == name)
