"""NumPy's files: one array in .npy, and several in .npz. Pickled objects are never loaded."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.io.arrays import Stored, label_arrays, stored_form, stored_shape, unlabelled
from koopman_core.io.lazy import lazy_array
from koopman_core.io.mapped import read_mapped, write_mapped
from koopman_core.io.names import without_companions
from koopman_core.io.options import Reading
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.layout import BARE_NAME


def read(path: Path, reading: Reading) -> Record:
    return label_arrays(load(path), reading)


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
    return Stored(arrays)


def _map(path: Path, shape: tuple[int, ...], mode: Any = "r") -> np.ndarray:
    return np.load(path, mmap_mode=mode).reshape(shape)


def write(result: BlockedDataset, path: Path, style: Any = None, std_path: Path | None = None) -> None:
    if path.suffix.lower() == ".npz":
        arrays: dict[str, Any] = {
            str(name): variable.values
            if variable.dtype.kind in "Mm" and not getattr(style, "dates", None)
            else stored_form(str(name), variable, style).values
            for name, variable in result.load().variables.items()
        }
        with path.open("wb") as file:
            return np.savez(file, **arrays)
    name, *others = without_companions(result.pending)
    if others:
        raise KoopmanError("a .npy file holds one variable. Write .npz, or choose one with --var.")
    paths = {name: path} | ({name + "_std": std_path} if std_path else {})
    for name, target in paths.items():
        array = result.skeleton[name]
        np.lib.format.open_memmap(target, "w+", array.dtype, stored_shape(name, array.shape, style))
    for name, region, values in result.pieces():
        if name in paths:
            write_mapped(partial(_map, paths[name], result.skeleton[name].shape, "r+"), region, values)
    return None
