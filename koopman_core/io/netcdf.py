"""NetCDF files."""

import re
import warnings
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import are_dates, text_times
from koopman_core.io.decoding import decoded
from koopman_core.io.names import listing, unused, without_companions
from koopman_core.io.options import Reading
from koopman_core.io.pieces import all_pieces, chunks_for, streamed_names
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.labels import data_names, find_time

CHUNK_CACHE_BYTES = 2**18
PACKING = {"scale_factor", "add_offset", "_Unsigned"}


def read(path: Path, reading: Reading) -> Record:
    _check_complete(path)
    # A pass never returns to a chunk. With a cache, each is read whole however little of it is needed.
    netCDF4.set_chunk_cache(CHUNK_CACHE_BYTES)
    raw = xr.open_dataset(
        path, engine="netcdf4", group=_group(path, reading), decode_cf=False, cache=False, auto_complex=True
    )
    for variable in raw.variables.values():
        if variable.dtype.kind == "f" and "_FillValue" not in variable.attrs and variable.ndim > 1:
            # What the library leaves where nothing was ever written.
            variable.attrs["_FillValue"] = variable.dtype.type(netCDF4.default_fillvals["f8"])
    dataset = decoded(raw, reading.missing)
    names = data_names(dataset, [name.rpartition("/")[2] for name in reading.var])
    for name, variable in list(dataset.variables.items()):  # one snapshot to a file
        if name == (reading.time or "time") and not variable.ndim:
            stamped = dataset.set_coords(name)[names].expand_dims(name)
            dataset = dataset.drop_vars([name, *names]).merge(stamped, compat="override")
    # A time vector that no attribute ties to the data is still a time vector.
    vectors = [
        name for name, array in dataset.data_vars.items() if array.ndim == 1 and name not in reading.var
    ]
    time_dim, time = find_time(dataset.set_coords(vectors), names, reading.time, reading.time_axis)
    if time in dataset.variables and isinstance(dataset[time].values[0], str | bytes):
        dataset[time] = (time_dim, text_times(dataset[time].values, reading)[0], dataset[time].attrs)
    dataset = dataset.set_coords([name for name in (time, reading.run) if name in dataset.data_vars])
    if not reading.var:
        names = _main_variables(dataset, [name for name in names if name in dataset.data_vars], time_dim)
    dataset.set_close(raw.close)
    return Record(dataset, tuple(names), time_dim, time, reading.run)


def _check_complete(path: Path) -> None:
    """The NetCDF library reads the lost end of a classic file as zeros. SciPy's reader notices."""
    with path.open("rb") as file:
        if file.read(4) in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            with warnings.catch_warnings(action="ignore"):
                try:
                    netcdf_file(path, mmap=True).close()
                except (ValueError, IndexError, TypeError):
                    raise KoopmanError("the file is truncated or damaged. Copy it again.") from None


def _group(path: Path, reading: Reading) -> str | None:
    asked = {name.rpartition("/")[0] for name in reading.var}
    if len(asked) > 1:
        raise KoopmanError("the variables given to --var must all be in one group.")
    with netCDF4.Dataset(path) as root:
        found = _variable_paths(root)
    if not any(asked) and any("/" not in name for name in found):
        return None
    for name in reading.var:
        found_here = [known for known in found if name.strip("/") in (known, known.rpartition("/")[2])]
        if not found_here:
            raise KoopmanError(f"there is no variable '{name}' for --var. It has: {listing(found)}.")
        found = [known for known in found if known.rpartition("/")[0] == found_here[0].rpartition("/")[0]]
    groups = {name.rpartition("/")[0] for name in found}
    if len(groups) > 1:
        raise KoopmanError(f"it has several groups. Choose with --var from: {listing(found)}.")
    return groups.pop() if groups else None


def _variable_paths(group: Any) -> list[str]:
    names = [name for name in group.variables if name not in group.dimensions]
    return names + [
        f"{name}/{inner}" for name, child in group.groups.items() for inner in _variable_paths(child)
    ]


def _main_variables(dataset: xr.Dataset, names: list[str], time_dim: str) -> list[str]:
    """The measurements: not flags, error estimates or, beside a field, bookkeeping along time."""
    ancillary = {
        name for array in dataset.values() for name in array.attrs.get("ancillary_variables", "").split()
    }
    names = [
        name
        for name in without_companions(names)
        if time_dim in dataset[name].dims
        and name not in ancillary
        and not dataset[name].attrs.keys() & {"flag_values", "flag_masks", "flag_meanings"}
        and dataset[name].dtype.kind != "b"
        and not name.endswith(("_bnds", "_bounds"))
    ]
    if not names:
        raise KoopmanError(f"no variable runs along '{time_dim}'. Check --time. It has: {listing(dataset)}.")
    return [name for name in names if dataset[name].ndim > 1] or names


def write(result: BlockedDataset, path: Path, style: Any = None) -> None:
    skeleton, streamed = result.skeleton, streamed_names(result)
    legal = _legal_names([*skeleton.variables, *skeleton.dims])
    variables = {
        legal[name]: _storable(variable, [legal[dim] for dim in variable.dims])
        for name, variable in skeleton.variables.items()
        if name not in streamed
    }
    coords = {legal[name]: variables.pop(legal[name]) for name in skeleton.coords}
    with warnings.catch_warnings(action="ignore"):  # about times that need floating point
        xr.Dataset(variables, coords, _attrs(skeleton.attrs)).to_netcdf(
            path, engine="netcdf4", auto_complex=True
        )
    with netCDF4.Dataset(path, "a", auto_complex=True) as file:
        file.set_fill_off()
        for dim, size in skeleton.sizes.items():
            if legal[dim] not in file.dimensions:
                file.createDimension(legal[dim], size)
        for name, region, values in all_pieces(result):
            if legal[name] not in file.variables:
                _create(file, skeleton[name], legal, values)
            target = file.variables[legal[name]]
            if values.dtype.kind == "f" and not np.isnan(target._FillValue):
                values = np.where(np.isnan(values), target._FillValue, values)
            target[region] = values.astype(target.dtype, copy=False)


def _create(file: Any, array: xr.DataArray, legal: dict[Any, str], piece: np.ndarray) -> None:
    attrs = _attrs(array.attrs)
    dtype = np.dtype("i1") if array.dtype.kind == "b" else array.dtype.newbyteorder("=")
    if array.dtype.kind == "b":
        attrs["dtype"] = "bool"
    if auxiliary := [legal[name] for name in array.coords if name not in array.dims]:
        attrs["coordinates"] = " ".join(auxiliary)
    target = file.createVariable(
        legal[array.name],
        dtype,
        [legal[dim] for dim in array.dims],
        fill_value=_fill_value(array.variable) if dtype.kind == "f" else None,
        chunksizes=chunks_for(array.shape, piece),
    )
    target.set_auto_maskandscale(False)
    target.setncatts(attrs)


def _storable(variable: xr.Variable, dims: list[str]) -> xr.Variable:
    """xarray writes no NaN among strings, nor among the dates of another calendar."""
    values, attrs = variable.values, _attrs(variable.attrs)
    if values.dtype.kind == "O" and (absent := pd.isna(values)).any():
        if not are_dates(values):
            return xr.Variable(dims, np.where(absent, "", values).astype(str), attrs)
        dates = xr.Variable(dims, np.where(absent, values[~absent][0], values), attrs, _encoding(variable))
        return xr.coders.CFDatetimeCoder().encode(dates).where(xr.Variable(dims, ~absent))
    return xr.Variable(dims, values, attrs, _encoding(variable))


def _fill_value(variable: xr.Variable) -> float:
    """The input's own where it was stored as floats. Packed integers are written unpacked, and get NaN."""
    stored = variable.encoding
    if np.dtype(stored.get("dtype", "i2")).kind != "f" or stored.keys() & PACKING:
        return np.nan
    return np.ravel(stored.get("_FillValue", stored.get("missing_value", np.nan)))[0]


def _encoding(variable: xr.Variable) -> dict[str, Any]:
    encoding = {key: variable.encoding[key] for key in ("units", "calendar") if key in variable.encoding}
    if "units" in encoding and np.dtype(variable.encoding.get("dtype", int)).kind == "f":
        encoding |= {"dtype": "f8", "_FillValue": np.nan if variable.isnull().any() else None}
    if variable.dtype.kind == "f":
        encoding["_FillValue"] = _fill_value(variable) if np.isnan(variable.values).any() else None
    return encoding


def _attrs(attrs: dict[Any, Any]) -> dict[str, Any]:
    """Those that NetCDF can hold, as it holds them."""
    legal = _legal_names(list(attrs))
    return {
        legal[name]: np.asarray(value, "i1") if np.asarray(value).dtype.kind == "b" else value
        for name, value in attrs.items()
        if np.ndim(value) <= 1 and np.asarray(value).dtype.kind in "fiubUS"
    }


def _legal_names(names: list[Any]) -> dict[Any, str]:
    legal: dict[Any, str] = {}
    for name in dict.fromkeys(names):
        plain = re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", str(name))
        legal[name] = plain if plain == name else unused(plain, [*names, *legal.values()])
    return legal
