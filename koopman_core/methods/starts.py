"""The stretch of record that a forecast starts from, matched to a model's sensors by its labels."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.series.clock import Clock
from koopman_core.series.layout import Layout, Variable


def read_start(start: Any, layout: Layout, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """(row, sensor) values and their steps. Without times, the last row counts as the record's first."""
    start = _labelled(start, layout)
    parts = [_variable(start, variable, layout) for variable in layout.variables]
    if len({len(part) for part in parts}) > 1:
        raise KoopmanError("the variables of the start have different numbers of times")
    values, labels = np.concatenate(parts, axis=1), getattr(start, "coords", {}).get(layout.time_name)
    if labels is None:
        return values, np.arange(1.0 - len(values), 1)
    steps = (clock.numbers(labels.values) - clock.start) / clock.dt
    steps = np.where(np.abs(steps - np.rint(steps)) < 0.02, np.rint(steps), steps)
    order = np.argsort(steps)
    if len(steps) != len(values) or not np.diff(steps[order]).all():
        raise KoopmanError("the start must have one row for each of its times, and be one run")
    return values[order], steps[order]


def _labelled(start: Any, layout: Layout) -> Any:
    """A table's columns, or one row of it, are its sensors or its variables."""
    if not isinstance(start, pd.DataFrame | pd.Series):
        return start
    first, *others = layout.variables
    is_row = isinstance(start, pd.Series) and layout.sensors > 1
    table = start.to_frame().T if is_row else pd.DataFrame(start)
    has_times = not (is_row and start.name is None)
    times = {layout.time_name: (layout.time_dim, table.index.to_numpy())} if has_times else {}
    if others:
        return xr.Dataset({str(name): (layout.time_dim, table[name].to_numpy()) for name in table}, times)
    if len(first.space_dims) != 1:
        return (
            xr.DataArray(table.to_numpy().squeeze(axis=1), times, layout.time_dim)
            if layout.sensors == 1
            else table.to_numpy()
        )
    sensors = (
        {first.space_dims[0]: table.columns.to_numpy()} if isinstance(start, pd.DataFrame) or is_row else {}
    )
    return xr.DataArray(table.to_numpy(), times | sensors, (layout.time_dim, *first.space_dims))


def _variable(start: Any, variable: Variable, layout: Layout) -> np.ndarray:
    if isinstance(start, xr.Dataset) and variable.name not in start:
        raise KoopmanError(f"the start has no variable {variable.name!r}")
    if len(layout.variables) > 1 and not isinstance(start, xr.Dataset):
        raise KoopmanError("this model has several variables, so give the start as a Dataset")
    part = start[variable.name] if isinstance(start, xr.Dataset) else start
    if isinstance(part, xr.DataArray):
        for dim in variable.space_dims:
            if dim not in part.dims:
                raise KoopmanError(f"the start has no dimension {dim!r}")
            if dim in part.indexes and dim in layout.static.indexes:
                part = part.isel({dim: _positions(part.indexes[dim], layout.static.indexes[dim], dim)})
        part = part.transpose(..., *variable.space_dims)
    part, size = np.asarray(part), variable.columns.stop - variable.columns.start
    if not part.size or part.size % size or (part.ndim > 1 and part.size > size and part[0].size != size):
        raise KoopmanError(f"a start state has shape {variable.space_shape}, not {part.shape}")
    return part.reshape(-1, size)


def _positions(given: pd.Index, wanted: pd.Index, dim: str) -> np.ndarray:
    if given.equals(wanted):
        return np.arange(len(given))
    if not given.is_unique or not wanted.is_unique:
        raise KoopmanError(f"labels along {dim!r} repeat, so the start must have them in the model's order")
    if given.dtype.kind == wanted.dtype.kind == "f":  # coordinates that were stored in single precision
        order = np.argsort(given)
        found = given[order].get_indexer(wanted, "nearest", tolerance=1e-6 * np.abs(wanted).max())
        found = np.where(found < 0, -1, order[found])
    else:
        found = given.get_indexer(wanted)
    if (found < 0).any():
        raise KoopmanError(f"the start has no {dim} {wanted[found.argmin()]!r}, which the model needs")
    return found
