"""Cutting a record into fixed tiles, and turning raw values into sheets."""

from dataclasses import dataclass
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from koopman_core.reconstruction.holes.sheet import Field, Sheet, Timeline
from koopman_core.series.series import Series

TILE_ENTRIES = 3 * 2**20
HALO = 4


@dataclass(frozen=True)
class Group:
    """One variable, or a stretch of variables with one sensor each, which is `mixed` in its units."""

    columns: slice
    shape: tuple[int, ...]
    mixed: bool


class Tile(NamedTuple):
    """A range of one group's sensors, made of whole slabs of shape `slab`."""

    group: int
    columns: slice
    slab: tuple[int, ...]


class Patch(NamedTuple):
    """Raw (time, *space) values from one group."""

    group: int
    values: np.ndarray


class Scale(NamedTuple):
    """A group's typical fluctuation, and whether each of its sensors is divided by its own instead."""

    typical: float
    by_sensor: bool


def groups_of(series: Series) -> list[Group]:
    groups = []
    for single, stretch in groupby(series.layout.variables, lambda variable: prod(variable.space_shape) == 1):
        variables = list(stretch)
        if single:
            columns = slice(variables[0].columns.start, variables[-1].columns.stop)
            groups.append(Group(columns, (len(variables),), True))
        else:
            groups += [Group(v.columns, tuple(n for n in v.space_shape if n > 1), False) for v in variables]
    return groups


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


def with_halo(tile: Tile, group: Group, slabs: int) -> slice:
    halo = slabs * prod(tile.slab)
    return slice(
        max(tile.columns.start - halo, group.columns.start), min(tile.columns.stop + halo, group.columns.stop)
    )


def as_real(values: np.ndarray) -> np.ndarray:
    """(time, sensor) values, with the imaginary parts of complex ones as further sensors."""
    if not np.iscomplexobj(values):
        return values
    return np.where(np.tile(np.isnan(values), 2), np.nan, np.hstack([values.real, values.imag]))


class Moments(NamedTuple):
    """Of each real sensor. A constant sensor has exactly its value as `mean`, and does not vary."""

    mean: np.ndarray
    std: np.ndarray
    varies: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        observed = ~np.isnan(values)
        counts = observed.sum(axis=0)
        low = np.fmin.reduce(values, axis=0)
        span = np.fmax.reduce(values, axis=0) - low
        # On [0, 1], squares neither overflow nor cancel; fmax also turns NaN into 0.
        unit = np.fmax((values - low) / np.where(span > 0, span, 1), 0)
        first = unit.sum(axis=0, dtype=float) / np.maximum(counts, 1)
        second = np.einsum("ts,ts->s", unit, unit) / np.maximum(counts, 1)
        std = span * np.sqrt(np.maximum(second - first**2, 0))
        # One or two equal readings are no evidence that a sensor is constant.
        scarce = (counts == 1) | ((counts == 2) & (len(values) > 4))
        return cls((low + span * first).astype(values.dtype), std, (span > 0) | scarce)


def scale_of(group: Group, patches: list[Patch]) -> Scale:
    """Sensors are scaled one by one where the size of their fluctuations jumps between neighbours."""
    each = [Moments.of(as_real(patch.values.reshape(len(patch.values), -1))).std for patch in patches]
    std = np.concatenate([[], *each])
    std = std[std > 0]
    if len(std) < 2:
        return Scale(float(std[0]) if len(std) else 1.0, True)
    jumpy = len(group.shape) == 1 and np.mean(np.diff(np.log(std)) ** 2) > 0.4**2
    if group.mixed or jumpy:
        return Scale(float(np.median(std)), True)
    return Scale(float(std.max() * np.sqrt(np.mean((std / std.max()) ** 2))), False)


def standardise(
    patches: list[Patch], scales: dict[int, Scale], timeline: Timeline, dtype: np.dtype
) -> tuple[Sheet, np.ndarray, np.ndarray]:
    """The patches side by side, and each column's `mean` and `unit`: raw = mean + unit * value."""
    fields, blocks, means, units = [], [], [], []
    start = 0
    for group, raw in patches:
        size = prod(raw.shape[1:])
        values = as_real(raw.reshape(len(raw), size)).astype(dtype, copy=False)
        mean, std, varies = Moments.of(values)
        typical, by_sensor = scales[group]
        unit = np.where(by_sensor & (std > 0), std, typical).astype(dtype)
        blocks.append((values - mean) / np.where(varies, unit, np.nan))
        means.append(mean)
        units.append(unit)
        for _ in range(values.shape[1] // size):
            fields.append(Field(group, slice(start, start + size), raw.shape[1:]))
            start += size
    return Sheet(np.hstack(blocks), tuple(fields), timeline), np.concatenate(means), np.concatenate(units)
