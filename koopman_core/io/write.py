"""Writing results, whole or not at all."""

import errno
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import xarray as xr

from koopman_core.files import atomic_path
from koopman_core.io.carry import with_rest_of
from koopman_core.io.formats import TABLES, WITH_ATTRIBUTES, format_module, format_of
from koopman_core.io.names import companions, listing
from koopman_core.io.pieces import as_blocked
from koopman_core.io.record import FileError, Record, naming
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.labels import find_time

HEADER_BYTES = 2**15
REHEARSED_TIMES = 2


def std_path(path: Path) -> Path | None:
    """Where the error bars go, for a format that holds one array."""
    single = format_of(path) in ("text", "Parquet") or path.suffix.lower() == ".npy"
    return path.with_suffix(".std" + path.suffix) if single else None


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse, before any work, outputs that would replace an input or each other, or cannot be written."""
    paths = [path for path in outputs if path]
    for index, path in enumerate(paths):
        if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
            raise FileError(f"{path} is an input, and would be overwritten. Choose another output name.")
        if path.resolve() in [other.resolve() for other in paths[:index]]:
            raise FileError(f"{path} is named for two outputs. Give each a name of its own.")
        is_store = path.suffix.lower() == ".zarr"
        if (
            is_store
            and path.exists()
            and not any((path / name).is_file() for name in ("zarr.json", ".zgroup"))
        ):
            raise FileError(f"{path} exists and is no Zarr store. Choose another output name.")
        if path.exists() and not path.is_file() and not is_store:
            raise FileError(f"{path} is a folder or a device. Give the name of a file.")
        if not path.parent.is_dir():
            raise FileError(f"{path}: there is no folder {path.parent}. Create it, or choose another.")
        if not os.access(path.parent, os.W_OK | os.X_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise FileError(f"{path}: no permission to write there. Change that, or choose another folder.")


class Outputs(ExitStack):
    """Files that appear together when the block ends, or not at all."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[Path] = []
        self.notes: list[str] = []  # what was renamed, changed or left out

    def _scratch(self, path: Path) -> Path:
        self.written.append(path)
        return self.enter_context(atomic_path(path))

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """A scratch file to write in place of `path`."""
        try:
            with naming([path]):
                yield self._scratch(path)
        except (OSError, RuntimeError) as error:  # NetCDF and HDF5 report a full disk as either
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else str(error)
            raise FileError(
                f"{path}: writing failed ({' '.join(cause.split())[:120]}). "
                "Check that the disk has space and the folder can be written to."
            ) from error

    def write(
        self,
        result: BlockedDataset | xr.Dataset,
        path: Path,
        record: Record | None = None,
        time: str | None = None,
    ) -> None:
        """Write `result` in the suffix's format and the style of `record`. `time` names its times."""
        if isinstance(result, xr.Dataset):
            result = _as_blocked(result, record)
        kind, module = format_of(path), format_module(path)
        has_std = any(
            role[1] == "_std" for name, role in companions(result.skeleton).items() if name in result.pending
        )
        side = std_path(path) if has_std else None
        with self.writing(path) as scratch, warnings.catch_warnings(action="ignore"):
            extra: dict[str, Any] = {"std_path": self._scratch(side)} if side else {}
            if kind in TABLES:
                extra |= _table_axes(result, record, time)
            as_stored = bool(record and record.paths and format_module(record.paths[0]) is module)
            if record is not None:
                self.callback(record.dataset.close)
                result = with_rest_of(record, result, as_stored, self.notes)
                self.notes += _left_behind(record, kind, as_stored)
            if kind not in TABLES:
                _check_space(result.skeleton.nbytes + HEADER_BYTES, scratch)
                self.notes += _renamings(result.skeleton)
            notes = module.write(result, scratch, record and record.style, **extra)
            self.notes += notes


def check_writable(result: BlockedDataset, path: Path, record: Record) -> None:
    """Refuse now what could not be written after the fit. `result` has the shape of the real one.

    Its first times are written and thrown away, which meets whatever the format cannot hold.
    """
    kind, dim = format_of(path), record.time_dim
    if kind in TABLES:
        with naming([path]):
            format_module(path).check_size(
                result, path, record.style, _table_axes(result, record, None)["row_dims"]
            )
    if kind == "Excel" and format_of(record.paths[0]) == kind:  # it is slow to open, and holds what it held
        return
    first = result.skeleton.isel({dim: slice(REHEARSED_TIMES)})
    with suppress(_Rehearsed), Outputs() as outputs:
        if kind not in TABLES:
            with outputs.writing(path) as scratch:
                _check_space(result.skeleton.nbytes + HEADER_BYTES, scratch)
        outputs.write(as_blocked(first, list(result.pending)), path, record)
        raise _Rehearsed


class _Rehearsed(Exception):
    """Leaves a block of outputs without keeping them."""


def _renamings(skeleton: xr.Dataset) -> list[str]:
    what = {"_std": "standard deviation", "_filled": "flag of filled values"}
    return [
        f"The name {main}{suffix} is taken, so the {what.get(suffix, suffix[1:])} of {main} is {name}."
        for name, (main, suffix) in companions(skeleton).items()
        if name != main + suffix and "as_stored" not in skeleton.variables[name].encoding
    ]


def _left_behind(record: Record, kind: str, as_stored: bool) -> list[str]:
    if as_stored and kind == format_of(record.paths[0]):
        return []
    source = record.dataset
    has_attrs = not as_stored and (
        source.attrs or any(source.variables[name].attrs for name in record.variables)
    )
    lost = [*record.native, *["the attributes"] * bool(has_attrs and kind not in WITH_ATTRIBUTES)]
    return [f"Not carried into {kind}: {listing(lost)}."] if lost else []


def write_result(
    result: BlockedDataset | xr.Dataset, path: str | Path, record: Record | None = None
) -> list[Path]:
    """Write `result` to `path`, with the rest of `record`, the input that it came from, and in its style."""
    path = Path(path)
    check_outputs([path, std_path(path)], record.paths if record else ())
    with Outputs() as outputs:
        outputs.write(result, path, record)
    return outputs.written


def _as_blocked(dataset: xr.Dataset, record: Record | None) -> BlockedDataset:
    names = [
        str(name) for name, array in dataset.data_vars.items() if array.dtype.kind in "fciub" and array.ndim
    ]
    if record is not None:
        ours = {*record.variables, *(name for name in names if "describes" in dataset[name].encoding)}
        names = [name for name in names if name in ours or name not in record.dataset]
    return as_blocked(dataset, names)


def _table_axes(result: BlockedDataset, record: Record | None, time: str | None) -> dict[str, Any]:
    skeleton = result.skeleton
    if record is None:
        dim, time = find_time(skeleton, list(result.pending), time, None)
        return {"row_dims": (dim,), "time": time}
    runs = (record.run,) if record.run in skeleton.dims else ()
    return {"row_dims": (*runs, record.time_dim), "time": record.time}


def _check_space(size: int, scratch: Path) -> None:
    """Fail now if `size` bytes do not fit. HDF5 and mapped files can crash when a disk fills under them."""
    if size > shutil.disk_usage(scratch.parent).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if hasattr(os, "posix_fallocate"):  # this also meets quotas and limits on a file's size
        with tempfile.TemporaryFile(dir=scratch.parent) as file:
            os.posix_fallocate(file.fileno(), 0, size)
