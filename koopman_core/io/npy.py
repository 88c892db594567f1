"""NumPy's files: one array in .npy, and several in .npz. Pickled objects are never loaded."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.io.arrays import ArrayStyle, Stored, label_arrays, stored_form, stored_shape, unlabelled
from koopman_core.io.lazy import lazy_array
from koopman_core.io.mapped import read_mapped, write_mapped
from koopman_core.io.names import companions, listing
from koopman_core.io.options import Reading
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.layout import BARE_NAME


def read(path: Path, reading: Reading) -> Record:
    return label_arrays(load(path), path, reading)


def load(path: Path) -> Stored:
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        if "pickle" not in str(error) and "Python objects" not in str(error):
            raise
        raise KoopmanError(
            "it holds no plain array, and a pickle is never loaded. Save an array of numbers."
        ) from None
    if not isinstance(stored, np.ndarray):
        with stored:
            return _read_archive(stored)
    if stored.dtype.names:
        arrays = {name: unlabelled(np.array(stored[name])) for name in stored.dtype.names}
    else:
        dtype = stored.dtype.newbyteorder("=")
        arrays = {
            BARE_NAME: unlabelled(
                lazy_array(
                    stored.shape, dtype, partial(read_mapped, partial(_map, path.resolve(), stored.shape))
                )
            )
        }
    return Stored(arrays)


def _read_archive(archive: Any) -> Stored:
    arrays = {}
    for name in archive.files:
        try:
            arrays[name] = unlabelled(archive[name])
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise KoopmanError(f"'{name}' is a pickle, which is never loaded. Save plain arrays.") from None
    return Stored(arrays, ArrayStyle(compressed=any(entry.compress_type for entry in archive.zip.infolist())))


def _map(path: Path, shape: tuple[int, ...], mode: Any = "r") -> np.ndarray:
    return np.load(path, mmap_mode=mode).reshape(shape)


def write(result: BlockedDataset, path: Path, style: Any = None, std_path: Path | None = None) -> list[str]:
    if path.suffix.lower() == ".npz":
        arrays: dict[str, Any] = {
            str(name): variable.values
            if variable.dtype.kind in "Mm"
            else stored_form(str(name), variable, style).values
            for name, variable in result.load().variables.items()
        }
        is_compressed = getattr(style, "compressed", False) or any(
            variable.encoding.get("zlib") for variable in result.skeleton.variables.values()
        )
        with path.open("wb") as file:
            (np.savez_compressed if is_compressed else np.savez)(file, **arrays)
        return []
    roles = companions(result.skeleton)
    name, *others = (name for name in result.pending if name not in roles)
    if others:
        raise KoopmanError("a .npy file holds one variable. Write .npz, or choose one with --var.")
    lost = [other for other in result.skeleton.data_vars if other not in result.pending]
    paths = {name: path} | {other: std_path for other in roles if std_path and roles[other] == (name, "_std")}
    for name, target in paths.items():
        array = result.skeleton[name]
        np.lib.format.open_memmap(target, "w+", array.dtype, stored_shape(name, array.shape, style))
    for name, region, values in result.pieces():
        if name in paths:
            write_mapped(partial(_map, paths[name], result.skeleton[name].shape, "r+"), region, values)
    return [f"A .npy file holds one array, so these are left out: {listing(lost)}."] if lost else []
