"""Cutting a wide record into fixed tiles, and the sample of it that estimators learn from."""

from math import prod
from typing import NamedTuple

import numpy as np

from koopman_core.series.snapshots import Snapshots
from koopman_core.series.standardising import Group, Patch

TILE_ENTRIES = 3 * 2**20
HALO = 4
SCATTERED_ENTRIES = 2**21
PATCH_ENTRIES = 2**20
PATCHES = 8


class Tile(NamedTuple):
    """A range of one group's sensors, made of whole slabs of shape `slab`."""

    group: int
    columns: slice
    slab: tuple[int, ...]


def tiles_of(groups: list[Group], times: int) -> list[Tile]:
    """Tiles keep as many trailing dimensions whole as leaves them wider than their halo."""
    width = max(TILE_ENTRIES // times, 1)
    tiles = []
    for number, group in enumerate(groups):
        slab = group.shape[1:]
        while slab and prod(slab) * HALO > width:
            slab = slab[1:]
        stride, stop = width // prod(slab) * prod(slab), group.columns.stop
        starts = range(group.columns.start, stop, stride)
        tiles += [Tile(number, slice(start, min(start + stride, stop)), slab) for start in starts]
    return tiles


def with_halo(tile: Tile, group: Group) -> slice:
    halo = HALO * prod(tile.slab)
    return slice(
        max(tile.columns.start - halo, group.columns.start), min(tile.columns.stop + halo, group.columns.stop)
    )


class Sample(NamedTuple):
    """`patches` keep their neighbours; `scattered` holds other sensors from all over the record."""

    patches: list[Patch]
    scattered: list[Patch]
    holes: int
    sensors: np.ndarray  # the numbers of the patches' sensors


def sample_record(snapshots: Snapshots, tiles: list[Tile], rng: np.random.Generator) -> Sample:
    """One pass over the record, then one read for each of a few tiles that have holes."""
    times, sensors = snapshots.shape
    count = min(SCATTERED_ENTRIES // times, 4000, sensors)
    picked = np.sort(rng.choice(sensors, count, replace=False))

    def survey(block: np.ndarray, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        missing = np.isnan(block).sum(axis=0, dtype=np.int32)
        varies = np.fmax.reduce(block, axis=0) != np.fmin.reduce(block, axis=0)
        mine = picked[(picked >= columns.start) & (picked < columns.stop)]
        return np.where(missing < times, np.where(varies, missing, -missing), 0), block[
            :, mine - columns.start
        ]

    surveyed = list(snapshots.map(survey, "Finding holes"))
    # Holes of constant sensors are counted negative: they need filling, but teach nothing.
    signed = np.concatenate([holes for holes, _ in surveyed])
    values = np.hstack([block for _, block in surveyed])
    holes = np.maximum(signed, 0)

    centres = _centres(holes, tiles, rng)
    patches, numbers = [], [np.zeros(0, int)]
    unused = np.ones(sensors, bool)
    for centre in centres:
        tile = next(tile for tile in tiles if centre < tile.columns.stop)
        box = _box(tile, centre, max(PATCH_ENTRIES // (times * len(centres)), 16))
        if unused[box].all():
            unused[box] = False
            numbers.append(box.ravel())
            span = slice(int(box.min()), int(box.max()) + 1)
            patches.append(Patch(tile.group, snapshots.read(span)[:, box - span.start]))
    owner = np.array([tile.group for tile in tiles])[
        np.searchsorted([tile.columns.stop for tile in tiles], picked, side="right")
    ]
    keep = unused[picked]
    scattered = [Patch(int(group), values[:, keep & (owner == group)]) for group in np.unique(owner[keep])]
    return Sample(patches, scattered, int(np.abs(signed).sum()), np.concatenate(numbers))


def _centres(holes: np.ndarray, tiles: list[Tile], rng: np.random.Generator) -> list[int]:
    """Sensors at even quantiles of each group's holes."""
    groups = {tile.group for tile in tiles if holes[tile.columns].any()}
    centres: list[int] = []
    for group in sorted(groups):
        own = [tile.columns for tile in tiles if tile.group == group]
        total = np.cumsum(holes[own[0].start : own[-1].stop])
        count = -(-PATCHES // len(groups))
        quantiles = (np.arange(count) + rng.random(count)) / count
        centres += (own[0].start + np.searchsorted(total, quantiles * total[-1], side="right")).tolist()
    return centres


def _box(tile: Tile, centre: int, size: int) -> np.ndarray:
    """The numbers of about `size` sensors of a tile around `centre`, shaped as a grid."""
    numbers = np.arange(tile.columns.start, tile.columns.stop).reshape(-1, *tile.slab)
    position = np.unravel_index(centre - tile.columns.start, numbers.shape)
    window = [slice(None)] * numbers.ndim
    for done, axis in enumerate(np.argsort(numbers.shape)):
        side = min(numbers.shape[axis], max(round(size ** (1 / (numbers.ndim - done))), 1))
        start = np.clip(position[axis] - side // 2, 0, numbers.shape[axis] - side)
        window[axis] = slice(start, start + side)
        size //= side
    return numbers[tuple(window)]
