"""From stored numbers to values and back: what is missing, packing, and dates by the CF conventions."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cftime
import numpy as np
import xarray as xr

from koopman_core.io.lazy import Key, lazy_array

FILLS = ("_FillValue", "missing_value")
PACKING = ("scale_factor", "add_offset", "_Unsigned")
VALID = ("valid_range", "valid_min", "valid_max")
SMALL_ENTRIES = 2**16


def unpacked(stored: xr.Variable, masked: Callable[[Key], np.ndarray] | None = None) -> xr.Variable:
    """`stored` as values, lazily, with NaN where `masked` masks them or else where its attributes do."""
    attrs = dict(stored.attrs)
    stated = bool(attrs.keys() & {*FILLS, *PACKING, *VALID}) or "fillvalue" in stored.encoding
    if stored.dtype.kind not in "fiu" or not stored.size or not (stated or masked):
        return stored.copy(deep=False)
    factors = [np.ravel(attrs[key]) for key in PACKING[:2] if key in attrs]
    exact = stored.dtype if stored.dtype.kind == "f" or (stated and stored.dtype.itemsize < 4) else float
    dtype = np.result_type(exact, np.float32, *factors)
    masked = masked or partial(_by_attributes, stored)
    data = None
    if stored.dtype.kind != "f" and not factors and (stored.ndim < 2 or stored.size <= SMALL_ENTRIES):
        whole = masked((slice(None),) * stored.ndim)
        data = None if np.ma.is_masked(whole) else np.ma.getdata(whole)  # integers stay so if they can
    if data is None:
        # A marker stated in double precision equals no float32 value until it is rounded alike.
        markers = _numbers(attrs, "missing_value") if stored.dtype.kind == "f" and not factors else ()
        data = lazy_array(stored.shape, dtype, partial(_with_nan, masked, dtype, np.array(markers, dtype)))
    for key in attrs.keys() & VALID:
        if np.asarray(attrs[key]).dtype.kind in "fiu" and attrs.keys() & PACKING:
            is_packed = np.asarray(attrs[key]).dtype.kind != "f" or stored.dtype.kind == "f"
            limits = _unsigned(np.asarray(attrs[key]), attrs)
            attrs[key] = np.asarray(_scaled(limits, attrs) if is_packed else limits, dtype)[()]
    storage = {key: attrs.pop(key) for key in (*FILLS, *PACKING) if key in attrs}
    return xr.Variable(stored.dims, data, attrs, stored.encoding | storage | {"dtype": stored.dtype})


def _with_nan(masked: Callable[[Key], np.ndarray], dtype: np.dtype, markers: np.ndarray, key: Key) -> Any:
    part = masked(key)
    values = np.require(np.ma.getdata(part), dtype, "W")
    for absent in (np.ma.getmask(part), *(values == marker for marker in markers)):
        np.copyto(values, np.nan, where=absent)
    return values


def _by_attributes(stored: xr.Variable, key: Key) -> np.ndarray:
    """The rules of netCDF4, for the formats whose libraries leave them to the reader."""
    attrs, raw = stored.attrs, stored[key].values
    fills = [*_numbers(attrs, *FILLS), *_numbers(stored.encoding, "fillvalue")]
    values = _unsigned(raw, attrs)
    absent = np.isin(raw, np.array(fills, raw.dtype if raw.dtype.kind == "f" else None))
    if values is not raw:
        absent |= np.isin(values, fills)
    low, high = (
        _numbers(attrs, "valid_range")[end : end + 1] or _numbers(attrs, VALID[end + 1]) for end in (0, 1)
    )
    for limits, beyond in ((low, np.less), (high, np.greater)):
        for limit in limits:
            # Limits in floating point on packed integers can only be meant for the unpacked values.
            compared = _scaled(values, attrs) if limit.dtype.kind == "f" != raw.dtype.kind else values
            absent |= beyond(compared, _unsigned(np.asarray(limit), attrs).item())
    return np.ma.masked_array(_scaled(values, attrs).copy(), absent)


def _numbers(attrs: Mapping[Any, Any], *keys: str) -> list[Any]:
    arrays = (np.ravel(attrs[key]) for key in keys if key in attrs)
    return [number for array in arrays if array.dtype.kind in "fiu" for number in array]


def _unsigned(values: np.ndarray, attrs: Mapping[Any, Any]) -> np.ndarray:
    is_unsigned = values.dtype.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
    return values.view(values.dtype.str.replace("i", "u")) if is_unsigned else values


def _scaled(values: np.ndarray, attrs: Mapping[Any, Any]) -> np.ndarray:
    for key, apply in (("scale_factor", np.multiply), ("add_offset", np.add)):
        for number in _numbers(attrs, key)[:1]:
            values = apply(values, number if number.dtype.kind == "f" else float(number))
    return np.asarray(values)


def without(variable: xr.Variable, markers: tuple[float, ...]) -> xr.Variable:
    """`variable`, lazily, with NaN for `markers`, which may be given as stored or as unpacked."""
    dtype = variable.dtype if variable.dtype.kind in "fc" else np.dtype(float)
    both = np.concatenate([markers, _scaled(np.array(markers), variable.encoding)]).astype(dtype)
    margin = max((abs(scale) / 2 for scale in _numbers(variable.encoding, "scale_factor")), default=0)
    margin *= np.dtype(variable.encoding.get("dtype", float)).kind in "iu"
    data = lazy_array(variable.shape, dtype, partial(_without, variable, dtype, both, margin))
    return xr.Variable(variable.dims, data, variable.attrs, variable.encoding)


def _without(variable: xr.Variable, dtype: np.dtype, markers: np.ndarray, margin: float, key: Key) -> Any:
    values = variable[key].values.astype(dtype)
    for marker in np.unique(markers):
        values[np.abs(values - marker) <= margin if margin else values == marker] = np.nan
    return values


def decoded(variables: Mapping[str, xr.Variable], attrs: Mapping[str, Any]) -> xr.Dataset:
    """`unpacked` variables as a Dataset, with their dates, text and coordinates."""
    raw = xr.Dataset(variables, attrs=attrs)
    # Months and years have no fixed length, so most calendars cannot decode them. They stay numbers.
    undecodable = {
        name: variable.attrs.pop("units")
        for name, variable in raw.variables.items()
        if " since " in str(variable.attrs.get("units")) and not _decodes(variable)
    }
    dataset = xr.decode_cf(raw, mask_and_scale=False, decode_timedelta=False)
    for name, units in undecodable.items():
        dataset.variables[name].attrs["units"] = units
    texts = {
        name: variable.copy(data=np.char.decode(variable.values, "utf-8", "replace"))
        for name, variable in dataset.variables.items()
        if variable.dtype.kind == "S" and variable.size
    }
    return dataset.assign(texts) if texts else dataset


def _decodes(variable: xr.Variable) -> bool:
    try:
        return variable.dtype.kind in "fiu" and xr.coders.CFDatetimeCoder().decode(variable) is not None
    except (ValueError, OverflowError):
        return False


def encoded_dates(dates: np.ndarray, encoding: Mapping[Any, Any]) -> tuple[np.ndarray, dict[str, str]]:
    """Dates as numbers, NaN where missing, and their `units` and `calendar`: those of `encoding`, if any."""
    given = ~xr.Variable("n", dates.ravel()).isnull().values
    clock = {key: encoding[key] for key in ("units", "calendar") if key in encoding}
    if not given.any():
        return np.full(dates.shape, np.nan), clock
    known = dates.ravel()[given]
    with warnings.catch_warnings(action="ignore"):  # about times that need floating point
        try:
            variable = xr.coders.CFDatetimeCoder().encode(xr.Variable("n", known, encoding=dict(clock)))
            numbers, clock = variable.values, clock if "units" in clock else variable.attrs
        except (KeyError, ValueError):  # xarray reads some units, such as "hr", that it does not write
            known = known.astype("M8[us]").astype(object) if known.dtype.kind == "M" else known
            numbers = cftime.date2num(known, clock["units"], clock.get("calendar", "standard"))
    if given.all():
        return numbers.reshape(dates.shape), clock
    values = np.full(dates.size, np.nan)
    values[given] = numbers
    return values.reshape(dates.shape), clock


def fill_attrs(variable: xr.Variable) -> dict[str, Any]:
    """The markers that a variable was stored with, unless it was packed or held integers."""
    stored = variable.encoding
    if (
        np.dtype(stored.get("dtype", "i2")).kind != "f"
        or stored.keys() & PACKING
        or variable.dtype.kind != "f"
    ):
        return {}
    return {key: stored[key] for key in FILLS if _numbers(stored, key)}
