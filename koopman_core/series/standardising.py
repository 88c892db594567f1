"""From a record's raw values to Observations in comparable units, and from estimates back."""

from dataclasses import dataclass
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from koopman_core.numerics.kernels import as_real
from koopman_core.series.layout import Layout
from koopman_core.series.observations import Field
from koopman_core.series.scaling import FEW_SENSORS

JUMPY = 0.7  # the second differences of the logarithms of a field's spreads are less than this


@dataclass(frozen=True)
class Group:
    """One variable, or a stretch of variables with one sensor each, which is `mixed` in its units."""

    columns: slice
    shape: tuple[int, ...]
    mixed: bool


class Patch(NamedTuple):
    """Raw (time, *space) values from the group of this number."""

    group: int
    values: np.ndarray


class Scale(NamedTuple):
    """A group's typical fluctuation, and whether each of its sensors is divided by its own instead."""

    typical: float
    by_sensor: bool


def groups_of(layout: Layout) -> list[Group]:
    groups = []
    for single, stretch in groupby(layout.variables, lambda variable: prod(variable.space_shape) == 1):
        variables = list(stretch)
        if single:
            columns = slice(variables[0].columns.start, variables[-1].columns.stop)
            groups.append(Group(columns, (len(variables),), True))
        else:
            groups += [Group(v.columns, tuple(n for n in v.space_shape if n > 1), False) for v in variables]
    return groups


def real_columns(values: np.ndarray) -> np.ndarray:
    """(time, sensor) values as real columns. A complex value lacks both of its parts, or neither."""
    if not np.iscomplexobj(values):
        return values
    return np.where(np.tile(np.isnan(values), 2), np.nan, as_real(values))


def sensor_columns(columns: np.ndarray, is_complex: bool) -> np.ndarray:
    """The inverse of `real_columns`."""
    half = columns.shape[-1] // 2
    return columns[..., :half] + 1j * columns[..., half:] if is_complex else columns


def _statistics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, its deviation, and whether it varies. A constant's mean is exactly its value."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    low = np.fmin.reduce(values, axis=0)
    span = np.fmax.reduce(values, axis=0) - low
    # On [0, 1], squares neither overflow nor cancel; fmax also turns NaN into 0.
    unit = np.fmax((values - low) / np.where(span > 0, span, 1), 0)
    first = unit.sum(axis=0, dtype=float) / np.maximum(counts, 1)
    second = np.einsum("ts,ts->s", unit, unit) / np.maximum(counts, 1)
    # One or two equal readings are no evidence that a sensor is constant.
    scarce = (counts == 1) | ((counts == 2) & (len(values) > 4))
    std = span * np.sqrt(np.maximum(second - first**2, 0))
    return (low + span * first).astype(values.dtype), std, (span > 0) | scarce


def _flat(patch: Patch) -> np.ndarray:
    return patch.values.reshape(len(patch.values), -1)


def scale_of(group: Group, patches: list[Patch], factors: np.ndarray | None) -> Scale:
    """Sensors are scaled one by one if they are few, or the size of their fluctuations jumps about.

    They are too where the reading has given a line of sensors `factors` that differ.
    """
    std = np.concatenate([[], *(_statistics(real_columns(_flat(patch)))[1] for patch in patches)])
    std = std[std > 0]
    if len(std) < 2:
        return Scale(float(std[0]) if len(std) else 1.0, True)
    # The tails of a pulse fall steeply but evenly, which second differences do not count.
    is_table = len(std) <= FEW_SENSORS or np.quantile(abs(np.diff(np.log(std), 2)), 0.7) > JUMPY
    is_table = is_table or (factors is not None and bool(np.ptp(factors[group.columns])))
    if group.mixed or (len(group.shape) == 1 and is_table):
        return Scale(float(np.median(std)), True)
    return Scale(float(std.max() * np.sqrt(np.mean((std / std.max()) ** 2))), False)


@dataclass(frozen=True, eq=False)
class Scaling:
    """raw = mean + unit * value, for each real column. Columns that do not vary are not estimated."""

    mean: np.ndarray
    unit: np.ndarray
    varies: np.ndarray
    is_complex: bool

    def standardised(self, raw: np.ndarray) -> np.ndarray:
        return (real_columns(raw) - self.mean) / np.where(self.varies, self.unit, np.nan)

    def values(self, standard: np.ndarray) -> np.ndarray:
        return sensor_columns(self.mean + self.unit * np.where(self.varies, standard, 0), self.is_complex)

    def std(self, standard: np.ndarray) -> np.ndarray:
        """For a complex value, that of the complex error."""
        std = np.where(self.varies, self.unit, 0) * standard
        return np.hypot(*np.split(std, 2, axis=-1)) if self.is_complex else std


def standardise(
    patches: list[Patch], scales: dict[int, Scale], dtype: np.dtype
) -> tuple[np.ndarray, tuple[Field, ...], Scaling]:
    """The patches side by side as centred, real columns; the fields that they form; and the way back."""
    raw = np.hstack([_flat(patch) for patch in patches]) if len(patches) > 1 else _flat(patches[0])
    is_complex = np.iscomplexobj(raw)
    raw = raw.astype(np.result_type(raw, dtype), copy=False)
    mean, std, varies = _statistics(real_columns(raw))
    fields: list[Field] = []
    unit = np.empty(len(std), dtype)
    for patch in patches * (1 + is_complex):
        fields.append(Field(patch.group, fields[-1].columns.stop if fields else 0, patch.values.shape[1:]))
        (typical, by_sensor), own = scales[patch.group], fields[-1].columns
        unit[own] = np.where(by_sensor & (std[own] > 0), std[own], typical)
    if is_complex:  # both parts share a unit, so that a rotation in the plane stays one
        unit, varies = (np.tile(np.maximum(*np.split(array, 2)), 2) for array in (unit, varies))
    scaling = Scaling(mean, unit, varies, is_complex)
    return scaling.standardised(raw), tuple(fields), scaling


def amount_sensors(observed: np.ndarray) -> np.ndarray:
    """The columns that rest at exactly 0 and never pass it, as counts and rainfall do."""
    if np.iscomplexobj(observed):
        return np.zeros(0, int)
    touching = np.flatnonzero(np.fmin.reduce(observed, axis=0) == 0)
    return touching[(observed[:, touching] == 0).sum(axis=0) >= 3]
