"""How much each sensor counts in a fit: area weights, and scales for sensors in different units."""

from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.series.layout import Layout, Variable
from koopman_core.series.snapshots import Snapshots

SCALES = ("auto", "none", "variable", "sensor")
FEW_SENSORS, MANY_SENSORS = 16, 4096


def sensor_factors(
    snapshots: Snapshots, layout: Layout, dataset: xr.Dataset, weights: Any, scale: Any
) -> np.ndarray | None:
    """What each sensor is multiplied by before a fit; None if by 1."""
    scale = {True: "sensor", False: "none", None: "auto"}.get(scale, scale)
    if scale not in SCALES:
        raise KoopmanError(f"scale must be one of {', '.join(SCALES)}, not {scale!r}")
    area, spread = _area_weights(layout, dataset, weights), _scales(snapshots, layout, scale)
    if area is None and spread is None:
        return None
    return (1.0 if area is None else np.sqrt(area)) / (np.ones(1) if spread is None else spread)


def _area_weights(layout: Layout, dataset: xr.Dataset, weights: Any) -> np.ndarray | None:
    if isinstance(weights, str | None):
        if weights in ("auto", "coslat", None):
            weights = _cos_latitude(layout.static)
        elif weights == "none":
            weights = None
        elif weights in dataset.variables:
            weights = dataset[weights]
        else:
            raise KoopmanError(f"weights must be auto, none or a variable of the data, not {weights!r}")
    if weights is None:
        return None
    try:
        flat = np.concatenate([_on_sensors(weights, variable) for variable in layout.variables])
    except ValueError as error:
        raise KoopmanError("the weights must have one value for each point in space") from error
    flat = np.nan_to_num(flat)
    if flat.min() < 0 or flat.max() == 0:
        raise KoopmanError("the weights must not be negative, nor all zero")
    # A pole has no area, but its values must still be recoverable.
    return np.maximum(flat / flat.mean(), 1e-6)


def _on_sensors(weights: Any, variable: Variable) -> np.ndarray:
    if isinstance(weights, xr.DataArray):
        if not set(weights.dims) & set(variable.space_dims) and set(weights.dims).isdisjoint(variable.dims):
            return np.ones(variable.space_shape).ravel()
        sizes = dict(zip(variable.space_dims, variable.space_shape, strict=True))
        weights = weights.variable.set_dims(sizes).values
    return np.broadcast_to(np.asarray(weights, float), variable.space_shape).ravel()


def _cos_latitude(static: xr.Dataset) -> xr.DataArray | None:
    for name, values in static.coords.items():
        is_latitude = str(name).lower() in ("lat", "latitude") or values.attrs.get("units") == "degrees_north"
        # Stations that merely carry a latitude stand for no area.
        on_grid = name in static.dims or values.ndim == 2
        if is_latitude and on_grid and values.dtype.kind in "fiu" and np.abs(values).max() <= 90:
            return np.cos(np.deg2rad(values.astype(float))).clip(min=0)
    return None


def _scales(snapshots: Snapshots, layout: Layout, scale: str) -> np.ndarray | None:
    variables = layout.variables
    is_table = (
        len(variables) == 1 and len(variables[0].space_dims) == 1 and 1 < layout.sensors <= MANY_SENSORS
    )
    if scale == "none" or (scale == "auto" and len(variables) == 1 and not is_table):
        return None
    spread = np.concatenate(list(snapshots.map(lambda block, _: _spread(block), "Measuring scales")))
    if not np.isfinite(spread).all() or not _varies(spread).any():
        return None
    if scale == "sensor" or (scale == "auto" and is_table and _in_mixed_units(spread, layout)):
        return np.where(_varies(spread), spread, spread.max())
    sizes = spread.max() * np.sqrt([np.mean((spread[v.columns] / spread.max()) ** 2) for v in variables])
    sizes[sizes == 0] = sizes.max()
    units = {variable.attrs.get("units") for variable in variables}
    comparable = len(units) == 1 and sizes.max() < 100 * sizes.min()
    if scale == "auto" and comparable:
        return None
    return np.repeat(sizes, [variable.columns.stop - variable.columns.start for variable in variables])


def _spread(block: np.ndarray) -> np.ndarray:
    """Each sensor's standard deviation; 0 if it is constant to rounding or always missing."""
    block = block[:: max(len(block) // 2000, 1) | 1]
    seen = np.isfinite(block)
    count = np.maximum(seen.sum(axis=0), 1)
    mean = np.where(seen, block, 0).sum(axis=0, dtype=np.result_type(block, np.float64)) / count
    misses = np.abs(np.where(seen, block - mean, 0))
    largest = misses.max(axis=0) + np.finfo(float).tiny  # squares of the values themselves could overflow
    spread = largest * np.sqrt(((misses / largest) ** 2).sum(axis=0) / count)
    return np.where(spread > 8 * np.finfo(block.dtype).eps * np.abs(mean), spread, 0)


def _varies(spread: np.ndarray) -> np.ndarray:
    # A lone sensor at the level of rounding is a node of the field, not a quantity in tiny units.
    rounding = (spread < 2e-15 * spread.max()) & (spread > 1e-18 * spread.max())
    # The inverse of a subnormal number overflows.
    return (spread >= np.finfo(float).tiny) & ~(rounding & (rounding.mean() < 0.3))


def _in_mixed_units(spread: np.ndarray, layout: Layout) -> bool:
    """Whether the spreads differ more abruptly than those of one field would."""
    decades = np.log10(spread[_varies(spread)])
    labels = layout.static.coords.get(layout.variables[0].space_dims[0])
    if len(decades) <= FEW_SENSORS or (labels is not None and labels.dtype.kind in "OUS"):
        return bool(np.ptp(decades) > 2)
    # A narrow dip is a node or a wall of the field.
    padded = np.pad(decades, 2, mode="reflect")
    sides = np.maximum(padded[:-4], padded[1:-3]), np.maximum(padded[3:-1], padded[4:])
    jumps = np.abs(np.diff(np.maximum(decades, np.minimum(*sides))))
    return bool(jumps.max() > 3 or np.median(np.abs(np.diff(decades))) > 0.5)
