"""Named arrays, numbers and text in a NetCDF group, read back with the types that they had."""

import json
from typing import Any

import numpy as np


def write_values(group: Any, values: dict[str, Any]) -> None:
    """Numeric arrays become variables with checksums. The rest is one JSON document, in `scalars`."""
    scalars = {}
    for name, value in values.items():
        if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "fciub":
            _write_array(group, name, value)
        else:
            scalars[name] = value
    _write_array(group, "scalars", np.frombuffer(json.dumps(scalars, default=_tagged).encode(), np.uint8))


def read_values(group: Any, skip: str = "") -> dict[str, Any]:
    arrays = {name: _read_array(variable) for name, variable in group.variables.items() if name != skip}
    return json.loads(arrays.pop("scalars").tobytes(), object_hook=_untagged) | arrays


def create_array(
    group: Any, name: str, shape: tuple[int, ...], dtype: np.dtype, chunks: tuple[int, ...] | None = None
) -> Any:
    dims = [group.createDimension(f"{name}_{axis}", size) for axis, size in enumerate(shape)]
    stored = np.dtype("i1") if dtype.kind == "b" else dtype.newbyteorder("=")
    variable = group.createVariable(name, stored, dims, fletcher32=True, chunksizes=chunks, fill_value=False)
    if dtype.kind == "b":
        variable.setncattr("dtype", "bool")
    return variable


def _write_array(group: Any, name: str, array: np.ndarray) -> None:
    variable = create_array(group, name, array.shape, array.dtype)
    # BLAS rounds differently on a transposed array, so its order in memory is part of the model.
    if np.isfortran(array):
        variable.setncattr("order", "F")
    if array.size:
        variable[...] = array.astype(variable.dtype) if array.dtype.kind == "b" else array


def _read_array(variable: Any) -> np.ndarray:
    variable.set_auto_maskandscale(False)
    attrs = variable.__dict__
    return np.asarray(variable[...], bool if "dtype" in attrs else None, order=attrs.get("order", "C"))


def _tagged(value: Any) -> Any:
    """What JSON lacks. Anything else, such as an object among a user's attributes, is kept as its text."""
    if isinstance(value, complex):
        return {"$complex": [value.real, value.imag]}
    if hasattr(value, "calendar"):
        parts = [
            getattr(value, part)
            for part in ("year", "month", "day", "hour", "minute", "second", "microsecond")
        ]
        return {"$date": parts, "calendar": value.calendar}
    if isinstance(value, np.ndarray | np.generic):
        plain = (
            value.astype("i8")
            if value.dtype.kind in "Mm"
            else value.astype(str)
            if value.dtype.kind == "S"
            else value
        )
        return {"$array": plain.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    return str(value)


def _untagged(entry: dict[str, Any]) -> Any:
    if "$complex" in entry:
        return complex(*entry["$complex"])
    if "$date" in entry:
        import cftime

        return cftime.datetime(*entry["$date"], calendar=entry["calendar"])  # type: ignore[misc]
    if "$array" in entry:
        return np.array(entry["$array"], entry["dtype"]).reshape(entry["shape"])[()]
    return entry
