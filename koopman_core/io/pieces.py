"""What the writers that stream have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.series.blocked import BlockedDataset, Piece
from koopman_core.series.layout import slabs
from koopman_core.series.snapshots import STORED_BLOCK

CHUNK_ENTRIES = 2**18


@dataclass(frozen=True)
class Relayed(BlockedDataset):
    """The result `first`, each of whose pieces passes through `relay` on its way to the file."""

    first: BlockedDataset
    relay: Callable[[Piece], Piece]

    @classmethod
    def of(cls, result: BlockedDataset, relay: Callable[[Piece], Piece]) -> "Relayed":
        return cls(result.skeleton, result.pending, result.blocks, result.compute, result, relay)

    def pieces(self) -> Iterator[Piece]:
        return map(self.relay, self.first.pieces())


def as_blocked(dataset: xr.Dataset, names: list[str]) -> BlockedDataset:
    pieces = [(name, (slice(None),) * dataset[name].ndim, dataset[name].values) for name in names]
    return BlockedDataset(dataset, tuple(names), [slice(None)], lambda _: pieces)


def assembled(variables: dict[Any, xr.Variable], coords: Any, attrs: Any) -> xr.Dataset:
    """A Dataset without indexes, which would change the type of what is only to be copied."""
    dims = {dim for variable in variables.values() for dim in variable.dims}
    labels = {name: variable for name, variable in variables.items() if name in coords or name in dims}
    data = {name: variable for name, variable in variables.items() if name not in labels}
    return xr.Dataset(data, xr.Coordinates(labels, indexes={}), attrs)


def streamed_names(result: BlockedDataset) -> list[str]:
    """The pending variables, and those carried over from the input that are too large to hold."""
    return [
        str(name)
        for name, array in result.skeleton.data_vars.items()
        if name in result.pending or (array.size > CHUNK_ENTRIES and array.dtype.kind in "fciub")
    ]


def all_pieces(result: BlockedDataset) -> Iterator[Piece]:
    """Pieces that cover every variable of `streamed_names`."""
    yield from result.pieces()
    for name in streamed_names(result):
        if name not in result.pending:
            yield from ((name, box, values) for box, values in in_slabs(result.skeleton.variables[name]))


def in_slabs(variable: xr.Variable) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    for start in range(0, variable.size, STORED_BLOCK):
        for box in slabs(variable.shape, start, min(start + STORED_BLOCK, variable.size)):
            yield box, variable[box].values


def chunks_for(shape: tuple[int, ...], piece: np.ndarray, required: bool = False) -> tuple[int, ...] | None:
    """Chunks in which pieces like this one are written in long runs; None where no chunks are needed."""
    if not shape or not prod(shape) or (prod(shape) <= STORED_BLOCK and not required):
        return None
    chunk = list(piece.shape)
    for axis in reversed(range(len(chunk)) if required else ()):  # a sliver would not compress
        chunk[axis] = min(shape[axis], chunk[axis] * max(CHUNK_ENTRIES // 16 // prod(chunk), 1))
    for axis in range(len(chunk)):
        parts = -(-prod(chunk) // CHUNK_ENTRIES)
        chunk[axis] = -(-chunk[axis] // parts)
    # HDF5 writes short strided runs very slowly, and long ones best with no chunks at all.
    partial = max((axis for axis, size in enumerate(shape) if piece.shape[axis] < size), default=0)
    return None if prod(piece.shape[partial:]) * piece.itemsize >= 2**16 and not required else tuple(chunk)
