"""Bringing along what a result did not touch: other variables, bounds, and the input's fill values."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.io.lazy import gather
from koopman_core.io.record import Record
from koopman_core.io.tables.style import TableStyle
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.clock import clock_for

# A filled value may lie outside these, and readers would then hide it.
STALE_ATTRS = ("valid_range", "valid_min", "valid_max", "actual_range")
SAME_TIME = 1e-3  # of the shortest step


def with_rest_of(record: Record, result: BlockedDataset) -> BlockedDataset:
    """`result`, with the record's other variables at its times: missing where the record had no such time."""
    source, dim, skeleton = record.dataset, record.time_dim, result.skeleton.copy()
    for chosen in {*record.variables, record.time} & set(skeleton.variables) & set(source.variables):
        variable = skeleton.variables[chosen]
        variable.encoding = dict(source[chosen].encoding)
        variable.attrs = {key: value for key, value in variable.attrs.items() if key not in STALE_ATTRS}
    others = {
        name: variable
        for name, variable in source.variables.items()
        if name not in {*skeleton.variables, *record.variables, record.run}
        and (record.run not in variable.dims or record.run in skeleton.dims)
    }
    rest = {name: variable for name, variable in others.items() if dim not in variable.dims}
    if dim in skeleton.dims:
        skeleton = _with_run_label(record, skeleton)
        rows = source_rows(record, skeleton)
        if isinstance(record.style, TableStyle) and skeleton[record.time].dtype.kind == "f":
            skeleton.coords[record.time] = _without_dust(skeleton.variables[record.time], rows < 0)
        rest |= _along_time(record, others, skeleton[record.time].values, rows)
    coords = {name: rest.pop(name) for name in source.coords if name in rest}
    return replace(result, skeleton=skeleton.assign_coords(coords).assign(rest))


def _with_run_label(record: Record, skeleton: xr.Dataset) -> xr.Dataset:
    """A forecast continues the last run, and so takes its label."""
    source, dim = record.dataset, record.time_dim
    if record.run not in source.coords or record.run in (*source.dims, *skeleton.coords):
        return skeleton
    last = pd.unique(source[record.run].values)[-1:]
    return skeleton.assign_coords({record.run: (dim, np.repeat(last, skeleton.sizes[dim]))})


def _without_dust(times: xr.Variable, new: np.ndarray) -> xr.Variable:
    """0.3 in place of 0.30000000000000004, among the times that are new."""
    values = times.values.copy()
    values[new] = [float(f"{time:.15g}") for time in values[new]]
    return times.copy(data=values)


def _along_time(
    record: Record, variables: dict[Any, xr.Variable], times: np.ndarray, rows: np.ndarray
) -> dict[Any, xr.Variable]:
    dim, own = record.time_dim, record.dataset.variables.get(record.time)
    carried = {}
    for name, variable in variables.items():
        if own is not None and name == own.attrs.get("bounds") and variable.dims[0] == dim:
            carried[name] = _bounds(variable, own.values, times, rows)
        elif dim in variable.dims and isinstance(record.style, TableStyle):
            carried[name] = _column_at(variable, rows)
        elif dim in variable.dims and (rows >= 0).any():
            carried[name] = gather([variable], dim, rows)
    return carried


def source_rows(record: Record, result: xr.Dataset) -> np.ndarray:
    """For each of the result's times, its position in the record, or -1."""
    source, dim = record.dataset, record.time_dim
    by_run = record.run in source.coords and record.run in result.coords and source[record.run].dims == (dim,)
    old_runs = source[record.run].values if by_run else np.zeros(source.sizes[dim])
    new_runs = result[record.run].values if by_run else np.zeros(result.sizes[dim])
    if record.time in source.variables:
        clock = clock_for(source[record.time].values, "")
        old, new = clock.numbers(source[record.time].values), clock.numbers(result[record.time].values)
    else:
        old = pd.Series(old_runs).groupby(old_runs).cumcount().to_numpy() * float(record.dt or 1)
        new = result[record.time].values.astype(float)
    shortest = np.diff(np.unique(old)).min(initial=np.ptp(old) or 1)
    known = pd.DataFrame({"time": old, "run": old_runs, "row": np.arange(len(old))}).sort_values("time")
    wanted = (
        pd.DataFrame({"time": new, "run": new_runs}).astype({"run": known["run"].dtype}).sort_values("time")
    )
    found = pd.merge_asof(
        wanted, known, on="time", by="run", direction="nearest", tolerance=SAME_TIME * shortest
    )
    return found["row"].set_axis(wanted.index).sort_index().fillna(-1).to_numpy(int)


def _column_at(column: xr.Variable, rows: np.ndarray) -> xr.Variable:
    """A table's column, time first. What never changes, such as a unit, holds at new times too."""
    values, blank = column.values, "" if column.dtype == object else np.nan
    given = (values != "") if column.dtype == object else ~np.isnan(values)
    first = np.take_along_axis(values, given.argmax(axis=0)[None], 0)
    constant = ((values == first) | ~given).all(axis=0) & (given.mean(axis=0) > 0.5)
    picked = values[rows]
    picked[rows < 0] = blank
    return xr.Variable(column.dims, np.where(constant, first, picked), column.attrs)


def _bounds(bounds: xr.Variable, old: np.ndarray, new: np.ndarray, rows: np.ndarray) -> xr.Variable:
    """Time bounds. A new time's cell lies about it as the first does, in whole months if cells are so."""
    known = bounds.values
    values = new[:, None] + (known[0] - old[0])
    if known.dtype.kind in "MO":
        edges = clock_for(known.ravel(), "")
        if edges.style == "month":
            per_unit = 12 if edges.unit == "years" else 1
            months = np.rint(edges.numbers(values.ravel()) * per_unit)
            values = edges.labels(months / per_unit).reshape(values.shape)
    values = np.where(rows[:, None] >= 0, known[rows], values)
    return xr.Variable(bounds.dims, values, bounds.attrs, bounds.encoding)
