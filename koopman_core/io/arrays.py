"""Files of bare arrays (HDF5, MATLAB, NumPy): which array is data, which is time, and along which axis."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DATE, DateStyle, are_dates, as_texts, plain_times
from koopman_core.io.decoding import decoded, encoded_dates, unpacked
from koopman_core.io.lazy import renamed
from koopman_core.io.names import earlier_results, is_monotonic, leaf, listing, measures, parent
from koopman_core.io.options import Reading
from koopman_core.io.record import Record, left_alone
from koopman_core.io.stamps import Stamps, vector_followers, vector_stamps
from koopman_core.series.labels import names_time
from koopman_core.series.layout import unused

NUMERIC = "fciu"


@dataclass(frozen=True)
class ArrayStyle:
    source: Path | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of vectors stored as rows or columns
    extras: dict[str, Any] = field(default_factory=dict)  # what is no array of numbers or text
    opaque: list[str] = field(default_factory=list)  # objects, which can be copied only as bytes
    group_attrs: dict[str, dict[str, Any]] = field(default_factory=dict)
    timed: frozenset[str] = frozenset()  # the arrays that run along time
    dates: DateStyle | None = None  # where times were text
    matlab_hdf5: bool = False
    compressed: bool = False  # in the formats that compress the whole file


@dataclass(frozen=True)
class Stored:
    """What a file holds."""

    arrays: dict[str, xr.Variable]  # from `unlabelled`, by names such as "group/u"
    style: ArrayStyle = field(default_factory=ArrayStyle)
    attrs: dict[str, Any] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # objects that only their own format can hold
    tables: dict[str, xr.Variable] = field(default_factory=dict)  # whose named columns are among the arrays
    notes: list[str] = field(default_factory=list)


def unlabelled(values: Any, attrs: dict[str, Any] | None = None, labels: Any = ()) -> xr.Variable:
    """An array as stored, with the names of its axes if the file gives them all."""
    named = len(set(labels) - {""}) == len(values.shape)
    return xr.Variable(
        labels if named else [f"dim_{axis}" for axis in range(len(values.shape))], values, attrs
    )


def label_arrays(file: Stored, path: Path, reading: Reading) -> Record:
    shapes = {name: each.shape for name, each in file.arrays.items() if each.ndim == 2 and 1 in each.shape}
    stored = {name: array.squeeze() if name in shapes else array for name, array in file.arrays.items()}
    arrays = {name: unpacked(array) for name, array in stored.items()}
    chosen = [_resolve(name, arrays, "--var") for name in reading.var]
    run = reading.run and next((name for name in arrays if reading.run in (name, leaf(name))), reading.run)
    time = _resolve(reading.time, arrays, "--time") if reading.time else None
    candidates = chosen or _candidates(arrays, {time, run}, file.notes)
    time, stamps = _times(arrays, candidates, chosen, time, reading)
    if time is not None and (stamps or arrays[time].dtype.kind in "SUO"):
        kept = arrays[time].attrs if time in arrays else {}
        times = stamps.values if stamps else plain_times(arrays[time].values)
        arrays[time] = unlabelled(times, {key: kept[key] for key in kept if key != "units" or not stamps})
    followers: dict[str, Any] = dict(stamps.columns) if stamps else {}
    if time is not None:
        others = _vectors(arrays, arrays[time].size, (time, run, *chosen, *followers))
        followers |= vector_followers(others, arrays[time].values)
        candidates = chosen or _candidates(arrays, {time, run, *followers}, file.notes, arrays[time].size)
    axes = {name: _time_axis(name, file.arrays[name], arrays, time, reading.time_axis) for name in candidates}
    if len({arrays[name].shape[axis] for name, axis in axes.items()}) > 1 or (
        not chosen and len(set(map(parent, axes))) > 1
    ):
        raise KoopmanError(f"it holds several records. Choose with --var from: {_described(arrays)}.")

    time_dim = time or unused("time", arrays)
    dims = _dimensions(arrays, axes, time_dim, run)
    dt, notes = None, [*file.notes, *(stamps.notes if stamps else ())]
    if time is None and reading.dt is None:
        dt = _stated_step(arrays, dims, time_dim)
        notes.append(f"The file has no times, so snapshots are taken to be {dt or 1:g} apart (see --dt).")
    dataset = decoded({name: renamed(array, dims[name]) for name, array in arrays.items()}, file.attrs)
    if run is not None and run.isdecimal():
        run = dict(enumerate(dims[candidates[0]])).get(int(run), run)
    if run and run not in dataset.variables and run not in dataset.dims:
        raise KoopmanError(f"--run takes a vector's name or an axis number. It has: {_described(arrays)}.")
    dataset = dataset.set_coords([run] if run in dataset.data_vars else [])
    timed = [name for name in arrays if time_dim in dims[name]]
    known = {time, run, *axes, *earlier_results(arrays), *(stamps.columns if stamps else ())}
    notes += left_alone([name for name in timed if name not in known and not chosen])
    stored = {name: renamed(array, dims[name]) for name, array in stored.items() if name not in axes}
    for name, table in file.tables.items():
        columns = [column for column in arrays if parent(column) == name]
        timed += [name] if {*columns} & {*timed} else []
        if {*columns}.isdisjoint({*known, *followers}):  # or else it becomes a group of arrays
            fitting = next((dims[each] for each in columns if arrays[each].shape == table.shape), None)
            stored = {other: array for other, array in stored.items() if other not in columns}
            stored[name] = renamed(table, fitting or [f"{name}_{dim}" for dim in table.dims])
    style = replace(
        file.style,
        source=path.resolve(),
        shapes=shapes,
        timed=frozenset(timed),
        dates=stamps.style if stamps else None,
    )
    return Record(
        dataset,
        tuple(axes),
        time_dim,
        time_dim,
        run,
        style,
        tuple(notes),
        dt,
        stored=stored,
        followers={name: follow for name, follow in followers.items() if follow},
        native=(*file.unread, *style.extras),
    )


def _vectors(arrays: dict[str, xr.Variable], size: int, but: Any) -> dict[str, xr.Variable]:
    return {name: array for name, array in arrays.items() if array.shape == (size,) and name not in but}


def _times(
    arrays: dict[str, xr.Variable],
    candidates: list[str],
    chosen: list[str],
    time: str | None,
    reading: Reading,
) -> tuple[str | None, Stamps | None]:
    """The time vector's name, and the dates if they had to be read from text, digits or several vectors."""
    if time is not None and arrays[time].ndim != 1:
        raise KoopmanError(f"'{time}' has shape {arrays[time].shape}, so it is no time vector. Check --time.")
    found = [time] if time else _time_vectors(arrays, candidates)
    sizes = [arrays[name].size for name in found[:1]] or sorted({*arrays[candidates[0]].shape})
    for size in sizes:
        vectors = _vectors(arrays, size, chosen)
        vectors = {
            name: vectors[name] for name in vectors if parent(name) == parent((found or candidates)[0])
        }
        stamps = vector_stamps(vectors, reading, found[0] if len(found) == 1 else None)
        if stamps and len(stamps.columns) > 1:
            return unused(f"{parent(next(iter(stamps.columns)))}/time".lstrip("/"), arrays), stamps
        if stamps:
            return next(iter(stamps.columns)), stamps
    if len(found) > 1:
        raise KoopmanError(f"the times could be any of {listing(found)}. Choose with --time, and --var.")
    return next(iter(found), None), None


def _described(arrays: dict[str, xr.Variable]) -> str:
    return listing(f"{name} ({' x '.join(map(str, array.shape)) or 1})" for name, array in arrays.items())


def _resolve(name: str, arrays: dict[str, xr.Variable], option: str) -> str:
    """An array by its path, written with / or with MATLAB's dots, or by its last part alone."""
    path = name.strip("/") if name.strip("/") in arrays else name.replace(".", "/").strip("/")
    found = [path] if path in arrays else [known for known in arrays if known.endswith("/" + path)]
    if len(found) != 1:
        problem = "there are several variables" if found else "there is no variable"
        raise KoopmanError(f"{problem} '{name}' for {option}. It has: {_described(arrays)}.")
    return found[0]


def _is_time_vector(name: str, array: xr.Variable) -> bool:
    if array.ndim != 1 or array.dtype.kind in "cb":
        return False
    if array.dtype.kind in "SUO":
        return names_time(leaf(name)) or bool(array.size and DATE.fullmatch(as_texts(array.values[:1])[0]))
    if leaf(name) == "T":  # as often a temperature
        return is_monotonic(array.values)
    return names_time(leaf(name)) or array.dtype.kind in "Mm" or " since " in str(array.attrs.get("units"))


def _is_mesh(name: str, array: xr.Variable) -> bool:
    """Whether this is a coordinate that meshgrid has repeated to the shape of the data."""
    if array.ndim < 2 or not re.fullmatch(r"[xyzt]{1,2}(_?(grid|mesh))?", leaf(name), re.IGNORECASE):
        return False
    corner = array[(slice(8),) * array.ndim].values
    return any(
        length > 1 and not np.diff(corner, axis=axis).any() for axis, length in enumerate(corner.shape)
    )


def _candidates(
    arrays: dict[str, xr.Variable], taken: set[Any], notes: list[str], length: int | None = None
) -> list[str]:
    """The arrays with most dimensions that could be data, with an axis of `length` if that is known."""
    taken = taken | earlier_results(arrays)
    names = [
        name
        for name in arrays
        if name not in taken and arrays[name].dtype.kind in NUMERIC and arrays[name].size > 1
        if not _is_time_vector(name, arrays[name]) and not name.endswith(("_bnds", "_bounds"))
    ]
    if not names:
        raise KoopmanError(
            " ".join([f"it has no array of numbers to work on. It has: {_described(arrays)}.", *notes])
        )
    names = [name for name in names if length in arrays[name].shape] or names
    names = [name for name in names if arrays[name].ndim > 1] or names
    names = [name for name in names if measures(name, arrays[name])] or names
    names = [name for name in names if not _is_mesh(name, arrays[name])] or names
    most = max(arrays[name].ndim for name in names)
    return [name for name in names if arrays[name].ndim == most]


def _time_vectors(arrays: dict[str, xr.Variable], candidates: list[str]) -> list[str]:
    lengths = {length for name in candidates for length in arrays[name].shape}
    groups = set(map(parent, candidates))
    named = [
        name for name, array in arrays.items() if name not in candidates and _is_time_vector(name, array)
    ]
    found = [name for name in named if arrays[name].size in lengths]
    found = [name for name in found if parent(name) in groups] or found
    found = [name for name in found if leaf(name).lower() in ("time", "times") or leaf(name) == "t"] or found
    return found or named[:1]


def _time_axis(
    name: str, stored: xr.Variable, arrays: dict[str, xr.Variable], time: str | None, asked: int | None
) -> int:
    array = arrays[name]
    if array.dtype.kind not in NUMERIC + "b" or not array.ndim:
        raise KoopmanError(f"'{name}' is no array of numbers. Choose --var from: {_described(arrays)}.")
    if asked is not None and not -stored.ndim <= asked < stored.ndim:
        raise KoopmanError(f"'{name}' has {stored.ndim} axes, so --time-axis is from 0 to {stored.ndim - 1}.")
    axes = list(range(array.ndim)) if asked is None or array.ndim == 1 else [asked % array.ndim]
    if time is not None:
        axes = [axis for axis in axes if array.shape[axis] == arrays[time].size]
    if not axes:
        raise KoopmanError(
            f"the {arrays[str(time)].size} times in '{time}' do not fit '{name}' of shape {array.shape}. "
            "Check --var, --time and --time-axis."
        )
    axes = [axis for axis in axes if names_time(leaf(str(array.dims[axis])))] or axes
    if len(axes) > 1:
        raise KoopmanError(
            f"nothing says which axis of '{name}' {array.shape} is time. Pass --time-axis 0 for the first, "
            "or --time-axis -1 for the last"
            + (", or name a time vector with --time." if len(arrays) > 1 else ".")
        )
    return axes[0]


def _dimensions(
    arrays: dict[str, xr.Variable], axes: dict[str, int], time_dim: str, run: str | None
) -> dict[str, list[str]]:
    """Names for the axes of every array. A vector that alone fits an axis of the data is its coordinate."""
    main = max(axes, key=lambda name: arrays[name].ndim)
    shape, length = arrays[main].shape, arrays[main].shape[axes[main]]
    space = [size for axis, size in enumerate(shape) if axis != axes[main]]
    vectors = [name for name, array in arrays.items() if array.ndim == 1 and name not in (*axes, time_dim)]
    main_dims = []
    for axis, size in enumerate(shape):
        label = str(arrays[main].dims[axis])
        fitting = [name for name in vectors if arrays[name].size == size]
        fitting = [name for name in fitting if name == label] or (fitting if space.count(size) == 1 else [])
        own = unused("sensor" if len(shape) == 2 and label.startswith("dim_") else label, arrays)
        main_dims.append(time_dim if axis == axes[main] else fitting[0] if len(fitting) == 1 else own)
    by_size = {size: dim for size, dim in zip(shape, main_dims, strict=True) if shape.count(size) == 1}
    dims = {}
    for name, array in arrays.items():
        if name in main_dims or (name == run and array.shape == (length,)):
            dims[name] = [name if name in main_dims else time_dim]
        elif array.shape == shape and axes.get(name, axes[main]) == axes[main]:
            dims[name] = main_dims
        else:
            dims[name] = [
                time_dim if axis == axes.get(name)
                else by_size[size] if size in by_size and array.shape.count(size) == 1
                else f"{name}_dim_{axis}"
                for axis, size in enumerate(array.shape)
            ]  # fmt: skip
    return dims


def _stated_step(arrays: dict[str, xr.Variable], dims: dict[str, list[str]], time_dim: str) -> float | None:
    """The file's own `dt`, if any. A vector that could be uneven times is not passed over in silence."""
    for name, array in arrays.items():
        if len(arrays) > 1 and dims[name] == [time_dim] and is_monotonic(array.values):
            raise KoopmanError(f"'{name}' could be the times. Pass --time {name}, or else --dt.")
    steps = [array for name, array in arrays.items() if leaf(name).lower() == "dt" and not array.ndim]
    return float(steps[0].values) if len(steps) == 1 and steps[0].dtype.kind in "fiu" else None


def stored_form(name: str, variable: xr.Variable, style: Any, keeps_attrs: bool = False) -> xr.Variable:
    """A small variable as such files hold it: dates as text or CF numbers, and vectors as they lay."""
    values, attrs = variable.values, dict(variable.attrs)
    if keeps_attrs and "as_stored" in variable.encoding:
        pass
    elif keeps_attrs and " since " in variable.encoding.get("units", "") and not variable.isnull().any():
        values, clock = encoded_dates(values, variable.encoding)
        attrs |= clock
    elif are_dates(values):
        text = DateStyle("%Y-%m-%dT%H:%M:%S").text(values.ravel())
        values = text.reshape(values.shape)
    elif values.dtype.kind == "m":
        values, attrs = values / np.timedelta64(1, "s"), attrs | {"units": "seconds"}
    elif values.dtype.kind in "OT":
        values = np.array(as_texts(values.ravel())).reshape(values.shape)
    stored = unlabelled(values.reshape(stored_shape(name, values.shape, style)), attrs, variable.dims)
    stored.encoding = variable.encoding
    return stored


def stored_shape(name: str, shape: tuple[int, ...], style: Any) -> tuple[int, ...]:
    """`shape`, as a row or a column if the input stored this vector so."""
    shapes = style.shapes if isinstance(style, ArrayStyle) else {}
    original = shapes.get(name) or shapes.get(re.sub(r"_(std|filled)(_\d+)?$", "", name))
    if original is None or len(shape) > 1:
        return shape
    size = shape[0] if shape else 1
    return (1, size) if original[0] == 1 else (size, 1)
