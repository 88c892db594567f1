"""MATLAB files: version 5 through SciPy, and version 7.3, which is HDF5 with the axes reversed."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import xarray as xr

from koopman_core.io.arrays import ArrayStyle, Stored, label_arrays, stored_form, unlabelled
from koopman_core.io.hdf5 import HDF5Storage, nodes, stored_numbers, write_variables
from koopman_core.io.lazy import Key
from koopman_core.io.options import Reading
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset

LARGEST_VERSION_5 = 2**28  # bytes; it is written from memory, so larger results are streamed as 7.3
HEADER = b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM"
CLASSES = {"f8": "double", "c16": "double", "f4": "single", "c8": "single", "b1": "logical"}


def read(path: Path, reading: Reading) -> Record:
    return label_arrays(load(path), reading)


def load(path: Path) -> Stored:
    if h5py.is_hdf5(path):
        return _read_hdf5(path)
    stored = Stored({})
    logical = {name for name, _, kind in scipy.io.whosmat(path) if kind == "logical"}
    for name, value in scipy.io.loadmat(path, spmatrix=False).items():
        if not name.startswith("__"):
            _unpack(name, value.astype(bool) if name in logical else value, stored)
    return stored


def _unpack(name: str, value: Any, stored: Stored) -> None:
    arrays, extras = stored.arrays, stored.style.extras
    if isinstance(value, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabFunction):
        stored.unread.append("an object, such as a datetime or a table" if name == "None" else name)
    elif not isinstance(value, np.ndarray) or not value.size:
        extras[name] = value
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            _unpack(f"{name}/{field}", value[field].item(), stored)
    elif value.dtype.kind == "O" and all(
        np.asarray(cell).dtype.kind == "U" and cell.size == 1 for cell in value.flat
    ):
        arrays[name] = unlabelled(np.array([cell.item() for cell in value.flat]).reshape(value.shape))
    elif value.dtype.kind in "fciub" or (value.dtype.kind == "U" and value.size > 1):
        arrays[name] = unlabelled(value)
    else:
        extras[name] = value


def _read_hdf5(path: Path) -> Stored:
    arrays, names = {}, []
    with h5py.File(path) as file:
        for name, node in nodes(file).items():
            if name.startswith("#") or isinstance(node, h5py.Group) or "MATLAB_empty" in node.attrs:
                continue
            names.append(name)
            kind = np.asarray(node.attrs.get("MATLAB_class", "double")).astype(str).item()
            if kind == "char":
                lines = _characters(node)
                arrays[name] = unlabelled(np.array(lines if len(lines) > 1 else lines[0]))
            elif kind == "cell":
                cells = [file[reference] for reference in node[()].T.flat]
                if all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells):
                    arrays[name] = unlabelled(np.array([_characters(cell)[0] for cell in cells]))
            elif kind == "logical":
                arrays[name] = stored_numbers(path, node, True, np.dtype(bool))
            elif node.dtype.kind != "O" and "MATLAB_object_decode" not in node.attrs:
                arrays[name] = stored_numbers(path, node, transposed=True)
    return Stored(arrays, ArrayStyle(matlab_hdf5=True), unread=[name for name in names if name not in arrays])


def _characters(node: h5py.Dataset) -> list[str]:
    return [
        row.astype("<u2").tobytes().decode("utf-16-le").rstrip("\0 ") for row in np.atleast_2d(node[()].T)
    ]


def write(result: BlockedDataset, path: Path, style: Any = None) -> None:
    style = style if isinstance(style, ArrayStyle) else ArrayStyle()
    if style.matlab_hdf5 or result.skeleton.nbytes > LARGEST_VERSION_5:
        return _write_hdf5(result, path, style)
    contents: dict[str, Any] = {}
    arrays = {
        str(name): stored_form(str(name), variable, style).values
        for name, variable in result.load().variables.items()
    }
    for name, values in (style.extras | arrays).items():
        *structs, field = _identifier(name).split("/")
        home = contents
        for struct in structs:
            home = home.setdefault(struct, {})
        was_cell = name in style.shapes and values.dtype.kind == "U"
        home[field] = values.astype(object) if was_cell else values
    return scipy.io.savemat(path, contents, long_field_names=True, oned_as="column")


def _identifier(name: str) -> str:
    parts = (re.sub(r"\W", "_", part, flags=re.ASCII) for part in name.split("/"))
    return "/".join(part if part[:1].isalpha() else "x" + part for part in parts)


def _write_hdf5(result: BlockedDataset, path: Path, style: ArrayStyle) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        write_variables(result, file, style, MatlabStorage())
        for node in nodes(file).values():
            if isinstance(node, h5py.Group):
                node.attrs["MATLAB_class"] = np.bytes_("struct")
    with path.open("r+b") as raw:
        raw.write(HEADER)


class MatlabStorage(HDF5Storage):
    keeps_attrs = False

    def name(self, name: str) -> str:
        return _identifier(name)

    def shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape, 1, 1)[: max(len(shape), 2)][::-1]

    def piece(self, region: Key, values: np.ndarray) -> tuple[Key, np.ndarray]:
        if values.dtype.kind in "US":
            lines = [line.encode("utf-16-le") for line in values.astype(str).ravel().tolist()]
            width = max(map(len, lines))
            padded = [line + " ".encode("utf-16-le") * ((width - len(line)) // 2) for line in lines]
            return region, np.frombuffer(b"".join(padded), "<u2").reshape(len(lines), width // 2).T
        stored = np.ascontiguousarray(np.atleast_2d(values.T))
        if values.dtype.kind == "c":
            stored = stored.view([("real", values.real.dtype), ("imag", values.real.dtype)])
        return (*region, slice(None))[: stored.ndim][::-1], stored.view(
            "u1"
        ) if values.dtype == bool else stored

    def describe(self, node: h5py.Dataset, variable: xr.Variable) -> None:
        dtype = variable.dtype
        kind = "char" if dtype.kind in "US" else CLASSES.get(dtype.str[1:], dtype.name)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        if kind in ("char", "logical"):
            node.attrs["MATLAB_int_decode"] = np.int32(2 if kind == "char" else 1)
