"""Cut the rows to be filled out of a record, each stretch with some context on both sides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from koopman_core.methods.flow.grid import Grid
from koopman_core.numerics.windows import joined_ranges

JOINED_SPAN = 200


@dataclass(frozen=True, eq=False)
class Pieces:
    """Independent problems, laid end to end. Pieces may overlap in the record, or repeat."""

    record: Grid
    starts: np.ndarray
    stops: np.ndarray
    cores: np.ndarray  # (piece, 2): the start and stop of the rows that a piece answers for

    @classmethod
    def around(cls, record: Grid, wanted: np.ndarray, margin: int) -> "Pieces":
        cores: list[list[int]] = []
        first, after = record.run_limits
        span = max(JOINED_SPAN, 4 * margin)
        for start, stop in zip(*record.stretches(wanted), strict=True):
            near = cores and start - cores[-1][1] < 2 * margin and first[start] <= cores[-1][0]
            if near and stop - cores[-1][0] <= span:
                cores[-1][1] = stop
            else:
                cores.append([start, stop])
        limits = np.array(cores, int).reshape(-1, 2)
        starts, stops = limits.T
        # Context that begins or ends inside another gap would only add rows that nothing determines.
        seen = np.r_[-1, np.flatnonzero(record.coverage), len(wanted)]
        low, high = np.maximum(starts - margin, first[starts]), np.minimum(stops + margin, after[starts])
        low, high = seen[np.searchsorted(seen, low)], seen[np.searchsorted(seen, high) - 1] + 1
        return cls(record, np.minimum(low, starts), np.maximum(high, stops), limits)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, which: np.ndarray) -> "Pieces":
        return Pieces(self.record, self.starts[which], self.stops[which], self.cores[which])

    def repeated(self, times: int) -> "Pieces":
        return self.take(np.tile(np.arange(len(self)), times))

    def batches(self, rows: int) -> list["Pieces"]:
        """Groups of about this many rows, which bound the memory."""
        batch = (self.lengths.cumsum() - self.lengths) // rows
        return [self.take(batch == number) for number in np.unique(batch)]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    @cached_property
    def rows(self) -> np.ndarray:
        return joined_ranges(self.starts, self.stops)

    @cached_property
    def piece(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def position(self) -> np.ndarray:
        return self.rows - self.starts[self.piece]

    @cached_property
    def seen(self) -> np.ndarray:
        return self.record.seen[self.rows]

    @cached_property
    def observed(self) -> np.ndarray:
        """(row, coordinate) flags. A row that is not `seen` whole may still have some."""
        return self.record.observed[self.rows]

    @cached_property
    def values(self) -> np.ndarray:
        """With zeros in the gaps."""
        return self.record.zeroed[self.rows]

    @cached_property
    def owned(self) -> np.ndarray:
        return (self.cores[self.piece, 0] <= self.rows) & (self.rows < self.cores[self.piece, 1])

    def total(self, per_row: np.ndarray) -> np.ndarray:
        return np.bincount(self.piece, per_row, len(self))
