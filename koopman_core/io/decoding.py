"""The CF conventions: fill values, packing and dates."""

import warnings

import numpy as np
import xarray as xr


def decoded(raw: xr.Dataset, missing: tuple[float, ...]) -> xr.Dataset:
    """`raw` unpacked, lazily, with NaN for its own fill values and for those in `missing`."""
    for name in raw.data_vars:
        variable = raw.variables[name]
        stated = np.ravel(variable.attrs.get("missing_value", []))
        if variable.dtype.kind in "fiu" and (missing or stated.size):
            # A marker stated in double precision equals no float32 value until it is rounded alike.
            dtype = variable.dtype if variable.dtype.kind == "f" else float
            variable.attrs["missing_value"] = np.concatenate([stated.astype(float), missing]).astype(dtype)
    # Months and years have no fixed length, so most calendars cannot decode them. They stay numbers.
    with warnings.catch_warnings(action="ignore"):
        undecodable = {
            name: variable.attrs.pop("units")
            for name, variable in raw.variables.items()
            if " since " in str(variable.attrs.get("units")) and not _decodes(variable)
        }
        dataset = xr.decode_cf(raw, decode_timedelta=False)
    for name, units in undecodable.items():
        dataset.variables[name].attrs["units"] = units
    return dataset


def _decodes(variable: xr.Variable) -> bool:
    clock = {key: variable.attrs[key] for key in ("units", "calendar") if key in variable.attrs}
    try:
        xr.decode_cf(xr.Dataset({"probe": ((), 1, clock)}))
    except ValueError:
        return False
    return True
