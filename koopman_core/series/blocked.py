"""A labelled result that is computed a block at a time, so that it can be written without being held."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from koopman_core.series.snapshots import map_blocks

Piece = tuple[str, tuple[slice, ...], np.ndarray]


@dataclass(frozen=True)
class BlockedDataset:
    """`skeleton` is the whole result, but its variables named in `pending` hold placeholders of no size.

    `compute(block)` gives pieces (variable name, region in that variable's own axes, values).
    """

    skeleton: xr.Dataset
    pending: tuple[str, ...]
    blocks: list[slice]
    compute: Callable[[slice], list[Piece]]

    def pieces(self) -> Iterator[Piece]:
        for pieces in map_blocks(self.compute, self.blocks, "Writing"):
            yield from pieces

    def load(self) -> xr.Dataset:
        arrays = {
            name: np.empty(self.skeleton[name].shape, self.skeleton[name].dtype) for name in self.pending
        }
        for name, region, values in self.pieces():
            arrays[name][region] = values
        return self.skeleton.assign({name: self.skeleton[name].copy(False, arrays[name]) for name in arrays})
