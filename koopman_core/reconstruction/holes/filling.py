"""Applying what was learned to any range of sensors, one fixed tile at a time."""

from dataclasses import dataclass, field

import numpy as np

from koopman_core.reconstruction.holes.band import Band, clues
from koopman_core.reconstruction.holes.blend import Blend, kinds_of
from koopman_core.reconstruction.holes.estimators import SPATIAL, Learned, Workspace
from koopman_core.reconstruction.holes.sheet import Entries, Sheet, Timeline
from koopman_core.reconstruction.holes.tiles import Group, Patch, Scale, Tile, standardise, with_halo
from koopman_core.series.snapshots import Snapshots


@dataclass(frozen=True)
class Recipe:
    learned: Learned
    blend: Blend
    band: Band
    thorough: bool

    @property
    def needs_halo(self) -> bool:
        return self.thorough or bool(SPATIAL.intersection(self.blend.names))

    def apply(self, sheet: Sheet, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        work, names = Workspace(sheet, entries, self.learned), self.blend.names
        values = {name: work.estimate(name).values for name in names}
        blended = self.blend.combine(values, kinds_of(work)) if len(names) > 1 else values[names[0]]
        return blended, self.band.std(clues(work, names, blended, self.thorough))


@dataclass(frozen=True)
class Record:
    """A record cut into pieces. The tiles of one piece are adjacent and are filled together."""

    snapshots: Snapshots
    timeline: Timeline
    groups: list[Group]
    pieces: list[list[Tile]]
    dtype: np.dtype

    def read(self, piece: list[Tile], halo: bool) -> tuple[list[Patch], int]:
        """The piece's raw values, and the number of their first sensor."""
        times = self.snapshots.shape[0]
        spans = [with_halo(tile, self.groups[tile.group], times) if halo else tile.columns for tile in piece]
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
        record, recipe = self.record, self.recipe
        patches, first = record.read(piece, recipe is not None and recipe.needs_halo)
        raw = np.hstack([patch.values.reshape(len(patch.values), -1) for patch in patches])
        core = slice(piece[0].columns.start - first, piece[-1].columns.stop - first)
        std = np.zeros(raw.shape, raw.real.dtype)
        missing = np.isnan(raw)
        land = missing.all(axis=0)
        missing[:, : core.start] = missing[:, core.stop :] = missing[:, land] = False
        if missing.any():
            holes = Entries.where(missing)
            sheet, mean, unit = standardise(patches, self.scales, record.timeline, record.dtype)
            # A complex sensor has two columns in the sheet.
            parts = 2 if np.iscomplexobj(raw) else 1
            numbers = [np.arange(part.columns.start, part.columns.stop) for part in sheet.fields]
            columns = np.stack([np.concatenate(numbers[part::parts]) for part in range(parts)])[
                :, holes.columns
            ]
            varies = sheet.counts[columns] > 0
            anomaly, spread = np.zeros((2, *columns.shape), record.dtype)
            if recipe is None:
                spread[varies] = 1
            elif varies.any():
                entries = Entries(np.broadcast_to(holes.rows, columns.shape)[varies], columns[varies])
                anomaly[varies], spread[varies] = recipe.apply(sheet, entries)
            filled, spread = mean[columns] + unit[columns] * anomaly, unit[columns] * spread
            raw[holes] = filled[0] + 1j * filled[1] if parts == 2 else filled[0]
            # Nothing that varies is known better than it can be stored.
            rounding = np.finfo(raw.dtype).eps * np.abs(filled) * varies
            std[holes] = np.hypot.reduce(np.maximum(spread, rounding), axis=0)
        std[:, land] = np.nan
        return raw[:, core], std[:, core]
