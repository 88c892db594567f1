"""From labelled or bare data to a Series."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.series.clock import Clock, clock_for
from koopman_core.series.grid import find_spacing, storage_rounding, stray_row, working_hours
from koopman_core.series.labels import (
    as_dataset,
    data_names,
    find_time,
    is_list_of_runs,
    time_labels,
    with_times,
)
from koopman_core.series.layout import Layout, Variable
from koopman_core.series.scaling import sensor_factors
from koopman_core.series.series import Series
from koopman_core.series.snapshots import IN_MEMORY_ENTRIES, Snapshots


def as_series(
    data: Any,
    times: Any = None,
    *,
    dt: float | None = None,
    time: str | None = None,
    time_axis: int | None = None,
    run: str | None = None,
    var: Any = None,
    weights: Any = "auto",
    scale: Any = "auto",
) -> Series:
    """Read an array with time first, a list of runs, a DataFrame, a DataArray or a Dataset.

    `times` are numbers or dates in any order; without any, snapshots are `dt` apart. `run` names the
    dimension, or the coordinate along time, that separates trajectories.
    """
    if isinstance(data, Series):
        return data
    if dt is not None and not 0 < dt < np.inf:
        raise KoopmanError(f"dt must be a positive number, not {dt}")
    dataset, container = as_dataset(data, times, time_axis)
    if is_list_of_runs(data):
        times, run = None, "run"
    names = data_names(dataset, var)
    time_dim, time_name = find_time(dataset, names, time, time_axis)
    if times is not None:
        dataset = with_times(dataset, time_dim, time_name, times)
    if not var:
        names = [name for name in names if time_dim in dataset[name].dims and name not in (time_name, run)]
    layout = _layout(dataset, names, time_dim, time_name, run, container)

    length = dataset.sizes[time_dim]
    runs = _run_numbers(dataset, run, layout)
    labels, clock = _labels(dataset, layout, runs, dt)
    numbers = clock.numbers(labels)
    snapshots, kept = _in_order(_stacked(dataset, layout, len(runs)), numbers, runs, labels)
    labels, numbers, runs = labels[kept], numbers[kept], runs[kept]

    spacing = find_spacing(numbers, runs, storage_rounding(labels), clock)
    clock = replace(clock, start=spacing.start, dt=spacing.step)
    if spacing.on_grid or spacing.slots is not None:
        clock = replace(clock, open_steps=working_hours(spacing.steps, clock))
    stray = stray_row(numbers, runs, kept)
    others = {
        name: values[kept % length]
        for name, values in dataset.variables.items()
        if values.dims == (time_dim,) and name != time_name and (name in dataset.coords or name == run)
    }
    return Series(
        snapshots,
        labels,
        numbers,
        spacing.steps,
        runs,
        spacing.on_grid,
        clock,
        layout,
        sensor_factors(snapshots, layout, dataset, weights, scale),
        xr.Dataset(coords=others),
        run if run and not layout.run_dim else "",
        spacing.slots,
        None if stray is None else (int(kept[stray] % length), f"the time {_shown(labels[stray])}"),
    )


def _shown(label: Any) -> Any:
    return pd.Timestamp(label) if isinstance(label, np.datetime64) else label


def _layout(
    dataset: xr.Dataset, names: list[str], time_dim: str, time_name: str, run: str | None, container: str
) -> Layout:
    run_dim = run if run and run in dataset.dims else ""
    if not names:
        raise KoopmanError(f"no numeric variable runs along {time_dim!r}")
    variables: list[Variable] = []
    for name in names:
        array = dataset[name]
        dims = tuple(map(str, array.dims))
        for needed in filter(None, (time_dim, run_dim)):
            if needed not in dims:
                raise KoopmanError(f"the variable {name!r} has no dimension {needed!r}")
        if array.dtype.kind not in "fciub" or not array.size:
            raise KoopmanError(f"the variable {name!r} holds no numbers")
        space = tuple(dim for dim in dims if dim not in (time_dim, run_dim))
        dtype = np.result_type(array.dtype, np.float32) if array.dtype.kind in "fc" else np.dtype(float)
        first = variables[-1].columns.stop if variables else 0
        shape = tuple(array.sizes[dim] for dim in space)
        variables.append(Variable(name, dims, space, shape, first, dtype.name, dict(array.attrs)))
    used = {dim for variable in variables for dim in variable.dims} - {time_dim}
    static = {name: dataset.variables[name] for name in dataset.coords if used.issuperset(dataset[name].dims)}
    labels = dataset.variables.get(time_name, xr.Variable((), 0))
    encoding = {key: labels.encoding[key] for key in ("units", "calendar") if key in labels.encoding}
    return Layout(
        tuple(variables),
        xr.Dataset(coords=static, attrs=dataset.attrs),
        time_dim,
        time_name,
        dict(labels.attrs),
        encoding,
        run_dim,
        container,
    )


def _run_numbers(dataset: xr.Dataset, run: str | None, layout: Layout) -> np.ndarray:
    length = dataset.sizes[layout.time_dim]
    if layout.run_dim:
        return np.repeat(np.arange(dataset.sizes[layout.run_dim]), length)
    if not run:
        return np.zeros(length, int)
    if run not in dataset.variables or dataset[run].dims != (layout.time_dim,):
        raise KoopmanError(f"{run!r} is neither a dimension nor a column that could separate runs")
    return pd.factorize(dataset[run].values, use_na_sentinel=False)[0]


def _labels(
    dataset: xr.Dataset, layout: Layout, runs: np.ndarray, dt: float | None
) -> tuple[np.ndarray, Clock]:
    if layout.time_name not in dataset.variables:
        position = pd.Series(runs).groupby(runs).cumcount().to_numpy() if runs.any() else np.arange(len(runs))
        return position * (dt or 1), Clock()
    labels = time_labels(dataset[layout.time_name])
    units = layout.time_encoding.get("units", layout.time_attrs.get("units", ""))
    return np.tile(labels, len(runs) // len(labels)), clock_for(labels, str(units))


def _stacked(dataset: xr.Dataset, layout: Layout, rows: int) -> Snapshots:
    """The variables side by side, with the runs one after another. Large stored data stays where it is."""
    row_dims = tuple(filter(None, (layout.run_dim, layout.time_dim)))
    arrays = {variable.name: dataset.variables[variable.name] for variable in layout.variables}
    dtype = np.result_type(*(variable.dtype for variable in layout.variables))

    def read(columns: slice) -> np.ndarray:
        columns = slice(*columns.indices(layout.sensors)[:2])
        parts = []
        for variable in layout.variables:
            for box, _ in variable.boxes(columns):
                # Reading comes first: a transposed view of a file is read point by point.
                part = arrays[variable.name].isel(box).compute(scheduler="synchronous")
                parts.append(part.transpose(*row_dims, *variable.space_dims).values.reshape(rows, -1))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)).astype(dtype, copy=False)

    shape = (rows, layout.sensors)
    chunked = any(array.chunks for array in arrays.values())
    if not chunked and (prod(shape) <= IN_MEMORY_ENTRIES or all(map(_is_held, arrays.values()))):
        return Snapshots.of(read(slice(None)))
    slab_sizes = tuple(int(size) for size in np.cumprod(layout.variables[0].space_shape[::-1]))
    return Snapshots(shape, dtype, read, slab_sizes=slab_sizes)


def _is_held(array: xr.Variable) -> bool:
    """Whether `array` is in memory: a part of it is then a view, where a file gives a new copy each time."""
    corner = (slice(1),) * array.ndim
    return np.shares_memory(array[corner].values, array[corner].values)


def _in_order(
    snapshots: Snapshots, numbers: np.ndarray, runs: np.ndarray, labels: np.ndarray
) -> tuple[Snapshots, np.ndarray]:
    """Rows sorted by run and time, with repeated times merged; and the original row of each."""
    same_time = 4 * np.spacing(np.abs(numbers).max())
    if np.all(np.diff(runs) >= 0) and np.all((np.diff(numbers) > same_time) | (np.diff(runs) > 0)):
        return snapshots, np.arange(len(numbers))
    order = np.lexsort((numbers, runs))
    is_new = np.concatenate([[True], (np.diff(numbers[order]) > same_time) | (np.diff(runs[order]) > 0)])
    kept, repeats, homes = order[is_new], order[~is_new], (np.cumsum(is_new) - 1)[~is_new]

    def read(columns: slice) -> np.ndarray:
        block = snapshots.read(columns)
        merged = block[kept]
        for repeat, home in zip(repeats, homes, strict=True):
            first, again = merged[home], block[repeat]
            if (np.abs(first - again) > 1e-6 * np.abs(first)).any():
                raise KoopmanError(
                    f"the time {labels[repeat]} occurs twice with different values; "
                    "remove one, or name what separates the runs with --run"
                )
            merged[home] = np.where(np.isnan(first), again, first)
        return merged

    if snapshots.in_memory:
        return Snapshots.of(read(slice(None))), kept
    return snapshots.derived(len(kept), snapshots.dtype, read), kept
