"""What the writers that stream have in common."""

from collections.abc import Iterator
from math import prod

import numpy as np

from koopman_core.series.blocked import BlockedDataset, Piece
from koopman_core.series.layout import slabs
from koopman_core.series.snapshots import STORED_BLOCK

CHUNK_ENTRIES = 2**18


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
            variable = result.skeleton.variables[name]
            for start in range(0, variable.size, STORED_BLOCK):
                for box in slabs(variable.shape, start, min(start + STORED_BLOCK, variable.size)):
                    yield name, box, variable[box].values


def chunks_for(shape: tuple[int, ...], piece: np.ndarray) -> tuple[int, ...] | None:
    """Chunks in which pieces like this one are written in long runs; None where no chunks are needed."""
    if prod(shape) <= STORED_BLOCK:
        return None
    chunk = list(piece.shape)
    for axis in range(len(chunk)):
        parts = -(-prod(chunk) // CHUNK_ENTRIES)
        chunk[axis] = -(-chunk[axis] // parts)
    # HDF5 writes short strided runs very slowly, and long ones best with no chunks at all.
    partial = max((axis for axis, size in enumerate(shape) if piece.shape[axis] < size), default=0)
    return None if prod(piece.shape[partial:]) * piece.itemsize >= 2**16 else tuple(chunk)
