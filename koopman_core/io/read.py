"""Reading a record from one file or several."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.decoding import FILLS, PACKING, VALID, without
from koopman_core.io.formats import TABLES, format_module, format_of
from koopman_core.io.lazy import gather
from koopman_core.io.names import listing
from koopman_core.io.options import Reading
from koopman_core.io.record import Record, as_written, naming
from koopman_core.io.spool import is_compressed, spooled
from koopman_core.progress import track
from koopman_core.series.clock import clock_for
from koopman_core.series.labels import is_daily
from koopman_core.series.snapshots import IN_MEMORY_ENTRIES

MOST_OPEN_FILES = 100  # beyond about this many, each block of sensors would reopen them all
MOST_STRIDED_TIMES = 2000  # beyond this, a block is so thin that HDF5 reads many times what it needs


def read_record(paths: str | Path | Sequence[str | Path], **options: Any) -> Record:
    """The record in `paths`, joined along time. `options` are the fields of `Reading`."""
    files = (Path(paths),) if isinstance(paths, str | Path) else tuple(map(Path, paths))
    reading = Reading.of(**options)
    records = [read_file(path, reading, _record) for path in track(files, "Opening files")]
    record = replace(records[0], paths=files, dt=reading.dt or records[0].dt)
    if len(records) > 1:
        for path, other in zip(files, records, strict=True):
            with naming([path]):
                _check_alike(records[0], other, files[0])
        record = replace(record, dataset=_joined(records), stored=_joined_stored(records))
    if sum(array.size for array in record.dataset.variables.values()) <= IN_MEMORY_ENTRIES:
        read_file(files[0], reading, lambda *_: record.dataset.load())
        for each in records:
            each.dataset.close()
    else:
        stored = {name: record.dataset.variables[name] for name in record.variables}
        scattered = len(files) > MOST_OPEN_FILES or record.dataset.sizes[record.time_dim] > MOST_STRIDED_TIMES
        slow = [name for name in stored if scattered or is_compressed(stored[name])]
        record = replace(
            record, dataset=record.dataset.assign({name: spooled(stored[name]) for name in slow})
        )
    return (
        _with_step(record, reading.dt) if reading.dt and record.time in record.dataset.variables else record
    )


def _with_step(record: Record, dt: float) -> Record:
    """`--dt` for a file that has times: it turns a count of frames into times, and must agree with others."""
    times = record.dataset[record.time]
    clock = clock_for(times.values, str(times.attrs.get("units", times.encoding.get("units", ""))))
    steps = np.diff(np.unique(clock.numbers(times.values)))
    if not len(steps) or np.isclose(steps.min(), dt, rtol=1e-3, atol=0):
        return record
    if clock.unit not in ("", "steps", "frames") or steps.min() != 1 or (steps % 1).any():
        with naming(record.paths):
            raise KoopmanError(
                f"it has times of its own in '{record.time}', {steps.min():g} apart. Leave out --dt, "
                "or use --step to choose the output's times."
            )
    scaled = record.dataset.assign_coords({record.time: (record.time_dim, times.values * dt)})
    counted = (record.time, as_written(record.time))
    return replace(
        record,
        dataset=scaled,
        notes=(*record.notes, f"'{record.time}' was multiplied by --dt."),
        stored={name: variable for name, variable in record.stored.items() if name not in counted},
        followers={name: partial(_counted, follow, dt) for name, follow in record.followers.items()},
    )


def _counted(follow: Callable[[np.ndarray], np.ndarray], dt: float, times: np.ndarray) -> np.ndarray:
    return follow(times / dt)


def _record(path: Path, reading: Reading) -> Record:
    record = format_module(path).read(path, reading)
    for name in record.variables if reading.missing and format_of(path) not in TABLES else ():
        record.dataset[name] = without(record.dataset.variables[name], reading.missing)
    return record


def read_file(path: Path, reading: Reading, reader: Callable[[Path, Reading], Any]) -> Any:
    """`reader(path, reading)`, with any failure worded as a fault of that file."""
    kind = format_of(path)
    with naming([path]):
        if not (path.is_dir() if kind == "Zarr" else path.is_file()):
            raise KoopmanError("there is no such file. Check the path.")
        if path.is_file() and not path.stat().st_size:
            raise KoopmanError("the file is empty. Copy or export it again.")
        try:
            with warnings.catch_warnings(action="ignore"):  # what matters to a user is among the notes
                return reader(path, reading)
        except (KoopmanError, MemoryError, PermissionError):
            raise
        except Exception as error:  # each library has many errors of its own for a damaged file
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:120]
            raise KoopmanError(
                f"it cannot be read as {kind} ({cause}).\n"
                "It may be truncated or misnamed: copy or export it again."
            ) from error


def _check_alike(first: Record, other: Record, first_path: Path) -> None:
    def differs(what: str) -> KoopmanError:
        return KoopmanError(f"its {what} from {first_path}. Give only the files of one record.")

    if (set(other.variables), other.time, other.time_dim) != (
        set(first.variables),
        first.time,
        first.time_dim,
    ):
        raise differs(f"variables ({listing([other.time, *other.variables])}) differ")
    if _named_zone(first) != _named_zone(other):
        raise KoopmanError(f"its times are in another zone than those of {first_path}. Pass --timezone NAME.")
    for name in {*first.variables, *first.dataset.coords}:
        ours, theirs = first.dataset.variables[name], other.dataset.variables.get(name)
        if theirs is None or _shape(ours, first.time_dim) != _shape(theirs, first.time_dim):
            raise differs(f"'{name}' differs in shape")
        if ours.attrs.get("units") != theirs.attrs.get("units") or _calendar(ours) != _calendar(theirs):
            raise differs(f"'{name}' differs in units or calendar")
        if name in first.dataset.coords and ours.ndim and first.time_dim not in ours.dims:
            close = ours.dtype.kind == "f" and np.allclose(ours, theirs, 1e-6, 0, equal_nan=True)
            if not close and not ours.equals(theirs):
                raise differs(f"'{name}' differs in its values")


def _named_zone(record: Record) -> str | None:
    """The one zone, such as EST, in which times within the day were left."""
    dates = getattr(record.style, "dates", None)
    if dates is None or dates.zones is None or not dates.local or is_daily(dates.zones.index):
        return None
    return dates.zones["suffix"].iloc[0].strip()


def _shape(variable: xr.Variable, time_dim: str) -> list[tuple[Any, int]]:
    return [(dim, -1 if dim == time_dim else size) for dim, size in variable.sizes.items()]


def _calendar(variable: xr.Variable) -> Any:
    if variable.dtype.kind == "O" and variable.size:
        return getattr(variable.values.flat[0], "calendar", None)
    return variable.dtype.kind == "M"


def _joined(records: list[Record]) -> xr.Dataset:
    first = records[0].dataset
    variables = {
        name: _end_to_end(records, [each.dataset.variables.get(name) for each in records])
        for name in first.variables
    }
    coords = {name: variables.pop(name) for name in first.coords}
    return xr.Dataset(variables, coords, first.attrs)


def _joined_stored(records: list[Record]) -> dict[str, xr.Variable]:
    """Those that every file stores in the same way. The others are carried as their values."""

    def manner(variable: xr.Variable | None) -> Any:
        keys = (*FILLS, *PACKING, *VALID, "units", "calendar")
        if variable is None:
            return None
        kind = variable.dtype.kind if variable.dtype.kind in "SU" else variable.dtype
        return kind, _shape(variable, records[0].time_dim), [str(variable.attrs.get(key)) for key in keys]

    parts = {name: [record.stored.get(name) for record in records] for name in records[0].stored}
    return {
        name: _end_to_end(records, each)
        for name, each in parts.items()
        if records[0].time_dim not in records[0].stored[name].dims
        or all(manner(part) == manner(each[0]) for part in each)
    }


def _end_to_end(records: list[Record], parts: list[Any]) -> xr.Variable:
    """A variable of the first file, continued by the `parts` that the others have of it."""
    dim = records[0].time_dim
    if dim not in parts[0].dims:
        return parts[0]
    covered = np.repeat([part is not None for part in parts], [each.dataset.sizes[dim] for each in records])
    return gather(
        [part for part in parts if part is not None], dim, np.where(covered, np.cumsum(covered) - 1, -1)
    )
