"""Bringing along what a result did not touch: other variables, bounds, and the input's fill values."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.io.lazy import gather
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.clock import clock_for

# A filled value may lie outside these, and readers would then hide it.
STALE_ATTRS = ("valid_range", "valid_min", "valid_max", "actual_range")
SAME_TIME = 1e-3  # of the shortest step


def with_rest_of(record: Record, result: BlockedDataset) -> BlockedDataset:
    """`result`, with the record's other variables at its times: missing where the record had no such time."""
    source, dim, skeleton = record.dataset, record.time_dim, result.skeleton.copy()
    for name in set(record.variables) & set(result.pending):
        variable = skeleton.variables[name]
        variable.encoding = dict(source[name].encoding)
        variable.attrs = {key: value for key, value in variable.attrs.items() if key not in STALE_ATTRS}
    rows = source_rows(record, skeleton) if dim in skeleton.dims else None
    bounds = source[record.time].attrs.get("bounds") if record.time in source.variables else None
    rest: dict[Any, xr.Variable] = {}
    for name, variable in source.variables.items():
        if name in skeleton.variables or name in record.variables or name == record.run:
            continue
        if dim not in variable.dims:
            if record.run not in variable.dims or record.run in skeleton.dims:
                rest[name] = variable
        elif rows is not None and name == bounds and variable.dims[0] == dim:
            rest[name] = _bounds(variable, source[record.time].values, skeleton[record.time].values, rows)
        elif rows is not None and (rows >= 0).any():
            rest[name] = _at_rows(variable, dim, rows)
    coords = {name: rest.pop(name) for name in source.coords if name in rest}
    return replace(result, skeleton=skeleton.assign_coords(coords).assign(rest))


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


def _at_rows(variable: xr.Variable, dim: str, rows: np.ndarray) -> xr.Variable:
    carried = gather([variable], dim, rows)
    if variable.dtype.kind not in "OU" or (rows >= 0).all() and not (variable.values == "").any():
        return carried
    # A label that never changes, such as a station's name or a unit, holds at the new times too.
    labels = np.moveaxis(variable.values, variable.dims.index(dim), 0)
    first = np.take_along_axis(labels, (labels != "").argmax(axis=0)[None], 0)
    constant = ((labels == first) | (labels == "")).all(axis=0) & ((labels != "").mean(axis=0) > 0.5)
    always = np.moveaxis(np.where(constant, first, ""), 0, variable.dims.index(dim))
    return carried.copy(data=np.where(carried.values == "", always, carried.values))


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
