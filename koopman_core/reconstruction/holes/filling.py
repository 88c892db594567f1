"""Applying what was learned to any range of sensors, one fixed tile at a time."""

from dataclasses import dataclass, field

import numpy as np

from koopman_core.reconstruction.amounts import amount_sensors
from koopman_core.reconstruction.holes.band import Band, clues
from koopman_core.reconstruction.holes.blend import Blend
from koopman_core.reconstruction.holes.estimators import LOW_RANK, REACH, Learned, Workspace
from koopman_core.reconstruction.holes.sheet import Entries, Sheet, Timeline
from koopman_core.reconstruction.holes.tiles import Group, Patch, Scale, Tile, standardise, with_halo
from koopman_core.series.snapshots import Snapshots


@dataclass(frozen=True)
class Recipe:
    learned: Learned
    blend: Blend
    band: Band
    thorough: bool
    tested_variance: float  # the largest of the low rank's among the validated entries

    @property
    def halo(self) -> int:
        """How many cells beyond a tile are read with it."""
        return max(REACH.get(name, 0) for name in self.blend.names)

    def apply(self, sheet: Sheet, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        work, names = Workspace(sheet, entries, self.learned), self.blend.names
        blended = self.blend.apply(work)
        std = self.band.std(clues(work, names, blended, self.thorough))
        # The band cannot speak for entries that the low rank knows less well than any that were validated.
        share = self.blend.weights[:, [name.startswith(LOW_RANK) for name in names]].sum(axis=1).max()
        untested = work.low_rank_variance - self.tested_variance
        if untested.max() > 0:
            std = np.sqrt(std**2 + share**2 * np.maximum(untested, 0))
        return blended, std


@dataclass(frozen=True)
class Record:
    """A record cut into pieces. The tiles of one piece are adjacent and are filled together."""

    snapshots: Snapshots
    timeline: Timeline
    groups: list[Group]
    pieces: list[list[Tile]]
    dtype: np.dtype

    def read(self, piece: list[Tile], halo: int) -> tuple[list[Patch], int]:
        """The piece's raw values, and the number of their first sensor."""
        times = self.snapshots.shape[0]
        spans = [with_halo(tile, self.groups[tile.group], halo) for tile in piece]
        patches = [
            Patch(tile.group, self.snapshots.read(span).reshape(times, -1, *tile.slab))
            for tile, span in zip(piece, spans, strict=True)
        ]
        return patches, spans[0].start


@dataclass(frozen=True)
class HoleFill:
    """`errors` are each estimator's on hidden entries, relative to those entries' distance from the mean."""

    summary: list[str]
    errors: dict[str, float]
    record: Record
    scales: dict[int, Scale]
    recipe: Recipe | None
    _cache: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, repr=False, compare=False)

    def fill(self, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """(time, sensor) values and standard deviations. Both are NaN at sensors that were never observed."""
        snapshots = self.record.snapshots
        start, stop, _ = columns.indices(snapshots.shape[1])
        values = np.empty((snapshots.shape[0], max(stop - start, 0)), snapshots.dtype)
        std = np.empty(values.shape, values.real.dtype)
        for number, piece in enumerate(self.record.pieces):
            first = piece[0].columns.start
            low, high = max(start, first), min(stop, piece[-1].columns.stop)
            if low < high:
                for whole, part in zip((values, std), self._piece(number), strict=True):
                    whole[:, low - start : high - start] = part[:, low - first : high - first]
        return values, std

    def _piece(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Of a stored record only the latest piece is kept, which the next block usually starts in."""
        result = self._cache.get(number)
        if result is None:
            if not self.record.snapshots.in_memory:
                self._cache.clear()
            result = self._cache[number] = self._compute(self.record.pieces[number])
        return result

    def _compute(self, piece: list[Tile]) -> tuple[np.ndarray, np.ndarray]:
        patches, first = self.record.read(piece, self.recipe.halo if self.recipe else 0)
        core = slice(piece[0].columns.start - first, piece[-1].columns.stop - first)
        values = np.hstack([patch.values.reshape(len(patch.values), -1) for patch in patches])[:, core].copy()
        missing = np.isnan(values)
        land = missing.all(axis=0)
        std = np.zeros(values.shape, values.real.dtype)
        holes = Entries.where(missing & ~land)
        if len(holes.rows):
            filled, spread = self._estimate(patches, Entries(holes.rows, holes.columns + core.start))
            filled[np.isin(holes.columns, amount_sensors(values)) & (filled.real < 0)] = 0
            values[holes], std[holes] = filled, spread
        std[:, land] = np.nan
        return values, std

    def _estimate(self, patches: list[Patch], holes: Entries) -> tuple[np.ndarray, np.ndarray]:
        """Values and standard deviations in the record's units, at holes of the patches laid side by side."""
        record = self.record
        sheet, mean, unit = standardise(patches, self.scales, record.timeline, record.dtype)
        # A complex sensor has two columns in the sheet.
        parts = 2 if record.snapshots.dtype.kind == "c" else 1
        numbers = [np.arange(part.columns.start, part.columns.stop) for part in sheet.fields]
        columns = np.stack([np.concatenate(numbers[part::parts])[holes.columns] for part in range(parts)])
        varies = (sheet.counts > 0)[columns]
        anomaly, spread = np.zeros((2, *columns.shape), record.dtype)
        if self.recipe is None:
            spread[varies] = 1
        elif varies.any():
            entries = Entries(np.broadcast_to(holes.rows, columns.shape)[varies], columns[varies])
            anomaly[varies], spread[varies] = self.recipe.apply(sheet, entries)
        unit = unit[columns]
        filled = mean[columns] + unit * anomaly
        # Nothing that varies is known better than it can be stored.
        spread = np.maximum(unit * spread, np.finfo(record.snapshots.dtype).eps * np.abs(filled) * varies)
        return (filled[0], spread[0]) if parts == 1 else (filled[0] + 1j * filled[1], np.hypot(*spread))
