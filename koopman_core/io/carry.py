"""Bringing along what a result did not touch. In the input's own format it stays as it was stored."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.calendar_parts import numbers
from koopman_core.io.dates import are_dates
from koopman_core.io.decoding import FILLS, VALID, encoded_dates
from koopman_core.io.formats import WITH_ATTRIBUTES, format_of
from koopman_core.io.lazy import gather
from koopman_core.io.names import companions, earlier_results, listing, parent
from koopman_core.io.pieces import Relayed, assembled, in_slabs
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset, Piece
from koopman_core.series.clock import clock_for
from koopman_core.series.layout import unused

SAME_TIME = 1e-3  # of the shortest step
SHARED_STORAGE = ("zlib", "complevel", "shuffle", "compression", "compressors", "coordinates")


def with_rest_of(record: Record, result: BlockedDataset, as_stored: bool, notes: list[str]) -> BlockedDataset:
    """`result`, with the record's other variables at its times: missing where the record had no such time."""
    source, dim = record.dataset, record.time_dim
    earlier = earlier_results(source.variables)
    result = _clear_of(result, {*source.variables, *record.stored} - earlier)
    skeleton = _with_run_label(record, result.skeleton.copy())
    _inherit_storage(skeleton, record)
    own = {
        name: variable
        for name, variable in skeleton.variables.items()
        if name in (*result.pending, record.time, record.run) or not _is_unchanged(skeleton, name, source)
    }
    rest = _rest(record, as_stored, {*own}, skeleton)
    carried = {name: variable for name, variable in rest.items() if dim not in variable.dims}
    if dim in skeleton.dims:
        rows, times = source_rows(record, skeleton), skeleton[record.time].values
        if times.dtype.kind == "f":  # 0.3 in place of 0.30000000000000004
            times = times.copy()
            times[rows < 0] = [float(f"{time:.15g}") for time in times[rows < 0]]
            own[record.time] = own[record.time].copy(data=times)
        carried |= _along_time(record, rest, times, rows)
        widened = [
            name for name in carried if rest[name].dtype.kind in "iu" and carried[name].dtype.kind == "f"
        ]
        if widened := [name for name in widened if name != record.time]:
            notes.append(f"Written as floats, to be NaN or a fraction at new times: {listing(widened)}.")
    attrs = _attrs(skeleton.attrs, source.attrs, as_stored, is_rerun=bool(earlier))
    result = replace(result, skeleton=assembled(own | carried, {*skeleton.coords, *source.coords}, attrs))
    return Relayed.of(result, partial(_drop_exceeded_ranges, result.skeleton, notes))


def _rest(record: Record, as_stored: bool, own: set[Any], skeleton: xr.Dataset) -> dict[str, xr.Variable]:
    """The variables to carry, beside a result's `own`. Stored times replace the result's, to stay exact."""
    rest = {str(name): variable for name, variable in record.dataset.variables.items()}
    skipped = {*own, *record.variables, record.run}
    if as_stored:  # a table of named columns in HDF5 is stored as one
        rest = {name: variable for name, variable in rest.items() if parent(name) not in record.stored}
        rest |= {name: marked_as_stored(variable) for name, variable in record.stored.items()}
        skipped -= {record.time} & record.stored.keys()
    return {
        name: variable
        for name, variable in rest.items()
        if name not in skipped and (record.run not in variable.dims or record.run in skeleton.dims)
    }


def _clear_of(result: BlockedDataset, taken: set[Any]) -> BlockedDataset:
    """`result`, with other names for its standard deviations and flags where theirs are `taken`."""
    names: dict[str, str] = {}
    skeleton = result.skeleton.copy()
    for name, role in companions(skeleton).items():
        if name in taken and name in result.pending:
            names[name] = unused("".join(role), {*taken, *skeleton.variables, *names.values()})
            skeleton.variables[name].encoding = {"describes": role}
    return replace(
        Relayed.of(result, lambda piece: (names.get(piece[0], piece[0]), *piece[1:])),
        skeleton=skeleton.rename_vars(names),
        pending=tuple(names.get(name, name) for name in result.pending),
    )


def _inherit_storage(skeleton: xr.Dataset, record: Record) -> None:
    for name in {*record.variables, record.time} & {*skeleton.variables} & {*record.dataset.variables}:
        skeleton.variables[name].encoding = dict(record.dataset.variables[name].encoding)
    for name, role in companions(skeleton).items():
        main = skeleton.variables[role[0]].encoding
        skeleton.variables[name].encoding = {key: main[key] for key in SHARED_STORAGE if key in main} | {
            "describes": role
        }


def _is_unchanged(skeleton: xr.Dataset, name: Any, source: xr.Dataset) -> bool:
    if name not in source.variables:
        return False
    # The result has coordinates along time only as well as a float can hold them.
    ours, theirs = skeleton.variables[name], source.variables[name]
    return (
        name in skeleton.coords and ours.shape != theirs.shape and name not in skeleton.dims
    ) or ours.equals(theirs)


def marked_as_stored(variable: xr.Variable) -> xr.Variable:
    """Tell the writers that `variable` is in its file's own terms, and needs no conversion."""
    marked = variable.to_base_variable().copy(deep=False)
    marked.encoding = variable.encoding | {"as_stored": True}
    return marked


def _attrs(ours: dict[Any, Any], theirs: dict[Any, Any], as_stored: bool, is_rerun: bool) -> dict[Any, Any]:
    """The result's attributes. Where the input is the pattern for the output, it has the rest already."""
    new = {key: value for key, value in ours.items() if key not in theirs or str(value) != str(theirs[key])}
    for name in {"reconstruction", "forecast"} & new.keys() if not is_rerun else ():
        new[unused(name, theirs)] = new.pop(name)
    return new if as_stored else theirs | new


def _drop_exceeded_ranges(skeleton: xr.Dataset, notes: list[str], piece: Piece) -> Piece:
    """Readers would hide a filled value outside the stated range. So writers set attributes last."""
    name, _, values = piece
    attrs = skeleton.variables[name].attrs
    for key in sorted(attrs.keys() & {*VALID, "actual_range"}):
        limits = np.ravel(attrs[key])
        if limits.dtype.kind in "fiu" and limits.size:
            below = key != "valid_max" and (values.real < limits[0]).any()
            if below or (key != "valid_min" and (values.real > limits[-1]).any()):
                del attrs[key]
                notes.append(f"The {key} of {name} is left out, since new values lie outside it.")
    return piece


def _with_run_label(record: Record, skeleton: xr.Dataset) -> xr.Dataset:
    """A forecast continues the last run, and so takes its label."""
    source, dim = record.dataset, record.time_dim
    if (
        dim not in skeleton.dims
        or record.run not in source.coords
        or record.run in (*source.dims, *skeleton.coords)
    ):
        return skeleton
    last = pd.unique(source[record.run].values)[-1:]
    return skeleton.assign_coords({record.run: (dim, np.repeat(last, skeleton.sizes[dim]))})


def _along_time(
    record: Record, variables: dict[str, xr.Variable], times: np.ndarray, rows: np.ndarray
) -> dict[str, xr.Variable]:
    dim, own = record.time_dim, record.dataset.variables.get(record.time)
    followers = {record.time: np.asarray} | record.followers
    bounds = record.dataset.variables.get(str(own.attrs.get("bounds"))) if own is not None else None
    if own is not None and bounds is not None and bounds.dims[0] == dim:
        followers[own.attrs["bounds"]] = partial(_bounds, bounds.values, own.values[0])
    kind = format_of(record.paths[0]) if record.paths else ""
    carried = {}
    for name, variable in variables.items():
        if dim not in variable.dims:
            continue
        if rows.min() >= 0:
            carried[name] = gather([variable], dim, rows)
        elif name in followers:
            clock = record.dataset.variables.get(name, own)
            carried[name] = _followed(variable, dim, rows, followers[name](times[rows < 0]), clock)
        elif rows.max() >= 0:
            is_stored = kind in WITH_ATTRIBUTES and "as_stored" in variable.encoding
            carried[name] = gather_stored(variable, dim, rows) if is_stored else gather([variable], dim, rows)
    return carried


def gather_stored(stored: xr.Variable, dim: str, rows: np.ndarray) -> xr.Variable:
    """The `rows` of `stored` in its own type, with the number that means missing at row -1."""
    stated = [np.ravel(stored.attrs[key])[0] for key in FILLS if key in stored.attrs]
    blank = next(iter(stated), stored.encoding.get("fillvalue", stored.encoding.get("empty")))
    if stored.attrs.get("dtype") == "bool":
        blank = 0
    elif blank is None and stored.dtype == object:
        blank = ""
    elif blank is None and stored.dtype.kind in "iu" and rows.min() < 0:
        limits = np.iinfo(stored.dtype)
        spare = [limits.max] if stored.dtype.kind == "u" else [limits.min + 1]
        if stored.dtype.itemsize < 4:  # flags may use any of so few numbers
            used = {number for _, values in in_slabs(stored) for number in np.unique(values).tolist()}
            spare = [number for number in (*spare, *range(limits.max, limits.min, -1)) if number not in used]
        if spare:
            blank, stored = stored.dtype.type(spare[0]), stored.copy(deep=False)
            stored.attrs["_FillValue"] = blank
    return gather([stored], dim, rows, blank)


def _followed(
    variable: xr.Variable, dim: str, rows: np.ndarray, new: np.ndarray, decoded: Any
) -> xr.Variable:
    """`variable` at `rows`, and `new` where it has none, in its own type if that can hold them."""
    values = variable.transpose(dim, ...).values[rows.clip(0)]
    if values.dtype.kind in "fiu":
        if are_dates(new):
            new = encoded_dates(new, decoded.encoding)[0]
        elif new.dtype.kind not in "fiu":
            new = numbers(new.astype(str).ravel()).reshape(new.shape)
        narrow = (
            np.nan_to_num(new).round().astype(values.dtype)
            if values.dtype.kind != "f"
            else new.astype(values.dtype)
        )
        gaps = np.diff(np.unique(np.append(values, new)))
        close = np.abs(narrow - new).max() <= SAME_TIME * gaps.min(initial=1)
        new = narrow if close else new.astype(float)
    elif values.dtype.kind == "S":
        new = np.char.encode(new.astype(str), "utf-8")
        if values.dtype.itemsize == 1 and values.ndim > new.ndim:  # a letter to each entry
            if new.dtype.itemsize > values.shape[-1]:
                raise KoopmanError(f"new times such as {new[0].decode()} are too long for the file's text.")
            new = new.astype(f"S{values.shape[-1]}")[..., None].view("S1")
    values = values.astype(np.result_type(values, new))
    values[rows < 0] = new.reshape(new.shape + (1,) * (values.ndim - new.ndim))
    dims = (dim, *(other for other in variable.dims if other != dim))
    return xr.Variable(dims, values, variable.attrs, variable.encoding).transpose(*variable.dims)


def _bounds(known: np.ndarray, first_time: Any, times: np.ndarray) -> np.ndarray:
    """Time bounds. A new time's cell lies about it as the first does, in whole months if cells are so."""
    values = times[:, None] + (known[0] - first_time)
    if known.dtype.kind in "MO" and (edges := clock_for(known.ravel(), "")).style == "month":
        per_unit = 12 if edges.unit == "years" else 1
        months = np.rint(edges.numbers(values.ravel()) * per_unit)
        return edges.labels(months / per_unit).reshape(values.shape)
    return values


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
