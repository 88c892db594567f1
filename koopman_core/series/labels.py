"""Whatever a caller gives as a Dataset, and which of its axes is time."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.series.layout import BARE_NAME, unused

TIME_NAME = re.compile(
    r"(tt?|ts|t_?(vec|span|obs|s|ms|sec|eval|star|data)|\w*time(s|stamps?|_?steps?|_?vec(tor)?|_\w{1,7})?"
    r"|\w*dates?|datum|datenum|zeit|temps|tiempo|fecha|epoch|steps?|frames?|years?|months?|weeks?|days?"
    r"|snapshots?|hours?|minutes?|sec(onds?)?)\s*([(\[/,].*)?",
    re.IGNORECASE,
)


def names_time(name: str) -> bool:
    return TIME_NAME.fullmatch(name) is not None


def as_dataset(data: Any, times: Any, time_axis: int | None) -> tuple[xr.Dataset, str]:
    """The data and what kind of container it came in. A list of runs gets a coordinate "run" along time."""
    if isinstance(data, xr.Dataset):
        return _in_numpy_types(data), "dataset"
    if isinstance(data, pd.DataFrame | pd.Series):
        data = _from_pandas(data)
    if isinstance(data, xr.DataArray):
        name = BARE_NAME if data.name is None else str(data.name)
        return _in_numpy_types(data.to_dataset(name=name)), "dataarray"
    if is_list_of_runs(data):
        return _joined(data, times, time_axis)
    values = _filled(data)
    if values.ndim == 0 or not -values.ndim <= (time_axis or 0) < values.ndim:
        raise KoopmanError(f"an array of shape {values.shape} has no axis {time_axis or 0} for time")
    dims = ["sensor"] if values.ndim == 2 else [f"dim_{axis}" for axis in range(1, values.ndim)]
    dims.insert((time_axis or 0) % values.ndim, "time")
    return xr.Dataset({BARE_NAME: (dims, values)}), "array"


def _from_pandas(table: pd.DataFrame | pd.Series) -> xr.DataArray:
    """The numbers of a table. Its columns of text or dates become coordinates along time."""
    if isinstance(table, pd.Series):
        return _from_pandas(table.to_frame("")).isel(sensor=0, drop=True).rename(table.name)
    table = table.infer_objects()
    dates = [name for name, dtype in table.dtypes.items() if dtype.kind == "M"]
    if dates and table.index.name is None and table.index.dtype.kind == "i":
        table = table.set_index(dates[0])
    numeric = np.array([dtype.kind in "fciub" for dtype in table.dtypes], bool)
    if not numeric.any():
        raise KoopmanError("the table has no column of numbers; convert them with pandas.to_numeric")
    numbers = table if numeric.all() else table.loc[:, numeric]
    dtypes = set(numbers.dtypes)
    if not all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes):  # pd.NA, or objects
        plain = np.result_type(np.float32, *(getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes))
        numbers = pd.DataFrame(numbers.to_numpy(plain, na_value=np.nan), numbers.index, numbers.columns)
    if isinstance(numbers.index, pd.DatetimeIndex):
        numbers = numbers.set_axis(_without_zone(numbers.index))
    others = {
        unused(str(name), ("time", "sensor", BARE_NAME)): ("time", column.to_numpy(object, na_value=np.nan))
        for name, column in table.loc[:, ~numeric].items()
    }
    return xr.DataArray(numbers, dims=("time", "sensor")).assign_coords(others)


def _in_numpy_types(dataset: xr.Dataset) -> xr.Dataset:
    """xarray keeps the nullable numbers and zoned dates of pandas, which NumPy does not know."""
    plain = {}
    for name, variable in dataset.variables.items():
        if not isinstance(variable.dtype, np.dtype) and variable.ndim == 1 and variable.dtype.kind in "fiubM":
            column = pd.Index(variable.to_index_variable().to_index())
            values = _without_zone(column) if isinstance(column, pd.DatetimeIndex) else column.astype(float)
            plain[name] = xr.Variable(variable.dims, values.to_numpy(), variable.attrs)
    return dataset.assign(plain) if plain else dataset


def is_daily(wall: pd.DatetimeIndex) -> bool:
    """Whether all fall at one time of day. A day is then one step, even when it has 23 hours."""
    return len(wall) > 1 and (wall - wall.normalize()).nunique() == 1


def _without_zone(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    if times.tz is None:
        return times
    wall, universal = times.tz_localize(None), times.tz_convert(None)
    return wall if is_daily(wall) and not is_daily(universal) else universal


def is_list_of_runs(data: Any) -> bool:
    return isinstance(data, list | tuple) and len(data) > 0 and getattr(data[0], "ndim", 0) > 0


def _filled(data: Any) -> Any:
    if np.ma.isMaskedArray(data):
        return np.ma.filled(data.astype(np.result_type(data.dtype, np.float32)), np.nan)
    return data if hasattr(data, "dask") else np.asarray(data)


def _joined(runs: Any, times: Any, time_axis: int | None) -> tuple[xr.Dataset, str]:
    each_times = times if is_list_of_runs(times) else [times] * len(runs)
    if len(each_times) != len(runs):
        raise KoopmanError(f"there are {len(runs)} runs but {len(each_times)} time vectors")
    parts = []
    for number, (run, run_times) in enumerate(zip(runs, each_times, strict=True)):
        part, container = as_dataset(run, None, time_axis)
        dim, name = find_time(part, data_names(part), None, time_axis)
        if run_times is not None:
            part = with_times(part, dim, name, run_times)
        parts.append(part.assign_coords(run=(dim, np.full(part.sizes[dim], number))))
    try:
        return xr.concat(parts, dim, join="exact"), container
    except ValueError as error:
        raise KoopmanError(f"all runs must have the same sensors: {error}") from error


def with_times(dataset: xr.Dataset, dim: str, name: str, times: Any) -> xr.Dataset:
    times = np.asarray(times).ravel()
    if len(times) != dataset.sizes[dim]:
        raise KoopmanError(
            f"there are {len(times)} times but {dataset.sizes[dim]} snapshots; "
            "time is the first axis unless time_axis says otherwise"
        )
    return dataset.assign_coords({name: (dim, times)})


def data_names(dataset: xr.Dataset, var: Any = None) -> list[str]:
    """The variables asked for, or else all numeric ones that are not bounds."""
    if var:
        names = [var] if isinstance(var, str) else list(dict.fromkeys(var))
        for name in names:
            if name not in dataset.data_vars:
                raise KoopmanError(f"there is no variable {name!r}; choose from {_listed(dataset.data_vars)}")
        return names
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    return [
        str(name)
        for name, array in dataset.data_vars.items()
        if name not in bounds and array.ndim and array.size and array.dtype.kind in "fciub"
    ]


def find_time(
    dataset: xr.Dataset, names: list[str], time: str | None, time_axis: int | None
) -> tuple[str, str]:
    """The time dimension, and the name of the coordinate that holds, or would hold, its labels."""
    if not names:
        raise KoopmanError("there is no numeric variable to work on")
    shapes = sorted((dataset.variables[name].dims for name in names), key=len, reverse=True)
    dims = list(dict.fromkeys(str(dim) for shape in shapes for dim in shape))
    if time is not None:
        if time in dataset.variables and dataset[time].ndim == 1:
            return str(dataset[time].dims[0]), time
        if time in dataset.dims:
            return time, time
        raise KoopmanError(
            f"there is no time vector {time!r}; choose from {_listed([*dataset.coords, *dims])}"
        )
    if time_axis is not None:
        if not -(axes := len(shapes[0])) <= time_axis < axes:
            raise KoopmanError(f"the time axis must be one of the data's {axes} axes, not {time_axis}")
        dims = [dims[:axes][time_axis]]
    vectors = [dataset[name] for name in [*dims, *dataset.coords] if dataset[name].ndim == 1]
    vectors = [vector for vector in vectors if vector.dims[0] in dims]
    for looks_like_time in (lambda vector: str(vector.name).lower() == "time", is_marked, _is_named):
        found = [vector for vector in vectors if looks_like_time(vector)]
        if found:
            dim = str(found[0].dims[0])
            labelled = [v for v in vectors if v.dims[0] == dim and v.name in dataset.coords and is_marked(v)]
            return dim, str((found if found[0].name in dataset.coords else labelled or found)[0].name)
    if len(dims) == 1:
        return dims[0], dims[0]
    raise KoopmanError(f"cannot tell which of the axes {_listed(dims)} is time; set --time-axis (time_axis=)")


def is_marked(vector: xr.DataArray | xr.Variable) -> bool:
    """Whether its values or attributes say that it holds times."""
    return (
        vector.dtype.kind in "Mm"
        or (vector.dtype == object and vector.size > 0 and hasattr(vector.values.flat[0], "calendar"))
        or vector.attrs.get("axis") == "T"
        or vector.attrs.get("standard_name") == "time"
        or " since " in str(vector.attrs.get("units"))
    )


def _is_named(vector: xr.DataArray) -> bool:
    return names_time(str(vector.name))


def time_labels(coordinate: xr.DataArray) -> np.ndarray:
    """Numbers, durations or dates, none of them missing."""
    labels = coordinate.values
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise KoopmanError(
            f"the times in {coordinate.name!r} have missing or infinite values; mend or drop those rows"
        )
    if labels.dtype.kind in "fiuMm" or hasattr(labels[0], "calendar"):
        return labels
    try:
        zone = getattr(labels[0], "tzinfo", None)
        return _without_zone(pd.to_datetime(labels, format="ISO8601", utc=True).tz_convert(zone)).to_numpy()
    except (ValueError, TypeError) as error:
        raise KoopmanError(f"times must be numbers or ISO dates, not {labels[0]!r}") from error


def _listed(names: Any) -> str:
    return ", ".join(dict.fromkeys(str(name) for name in names))
