"""MATLAB files: version 5 through SciPy, and version 7.3, which is HDF5 with the axes reversed."""

import re
import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import xarray as xr

from koopman_core.io.arrays import ArrayStyle, Stored, label_arrays, stored_form, unlabelled
from koopman_core.io.formats import format_of
from koopman_core.io.hdf5 import HDF5Storage, nodes, stored_numbers, write_variables
from koopman_core.io.lazy import Key
from koopman_core.io.names import listing, parent
from koopman_core.io.options import Reading
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset

LARGEST_VERSION_5 = 2**28  # bytes; it is written from memory, so larger results are streamed as 7.3
HEADER = b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM"
COMPRESSED_ELEMENT = (15).to_bytes(4, "little")
CLASSES = {"f8": "double", "c16": "double", "f4": "single", "c8": "single", "b1": "logical"}


def read(path: Path, reading: Reading) -> Record:
    return label_arrays(load(path), path, reading)


def load(path: Path) -> Stored:
    if h5py.is_hdf5(path):
        return _read_hdf5(path)
    with path.open("rb") as file:
        is_compressed = file.read(132)[128:] == COMPRESSED_ELEMENT
    stored = Stored({}, ArrayStyle(compressed=is_compressed))
    # MATLAB stores a double in the smallest type that holds it. SciPy restores it, but drops imaginary parts.
    with warnings.catch_warnings(record=True, action="always") as caught:
        contents = scipy.io.loadmat(path, spmatrix=False, mat_dtype=True)
    if any(issubclass(warning.category, np.exceptions.ComplexWarning) for warning in caught):
        plain = scipy.io.loadmat(path, spmatrix=False)
        contents = {name: _with_imaginary(value, plain[name]) for name, value in contents.items()}
    for name, value in contents.items():
        if not name.startswith("__"):
            _unpack(name, value, stored)
    return stored


def _with_imaginary(typed: Any, plain: Any) -> Any:
    if not isinstance(typed, np.ndarray):
        return typed
    if plain.dtype.kind == "c":
        return plain.astype(np.result_type(typed, np.complex64))
    for field in typed.dtype.names or ():
        _with_imaginary(typed[field], plain[field])
    for index in np.ndindex(typed.shape) if typed.dtype == object else ():
        typed[index] = _with_imaginary(typed[index], plain[index])
    return typed


def _unpack(name: str, value: Any, stored: Stored) -> None:
    arrays, extras = stored.arrays, stored.style.extras
    if isinstance(value, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabFunction):
        stored.unread.append("an object, such as a datetime or a table" if name == "None" else name)
        stored.style.opaque.append(name)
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
            is_group = isinstance(node, h5py.Group)
            if name.startswith("#") or "MATLAB_sparse" in node.parent.attrs:
                continue
            if not is_group or "MATLAB_sparse" in node.attrs:
                names.append(name)
            if is_group or "MATLAB_empty" in node.attrs:
                continue
            kind = np.asarray(node.attrs.get("MATLAB_class", "double")).astype(str).item()
            if kind == "char":
                lines = _characters(node)
                arrays[name] = unlabelled(np.array(lines if len(lines) > 1 else lines[0]))
            elif kind == "cell":
                cells = [file[reference] for reference in node[()].T.flat]
                if all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells):
                    arrays[name] = unlabelled(np.array([_characters(cell)[0] for cell in cells]))
            elif kind == "logical":
                arrays[name] = stored_numbers(path, name, node, True, np.dtype(bool))
            elif node.dtype.kind != "O" and "MATLAB_object_decode" not in node.attrs:
                arrays[name] = stored_numbers(path, name, node, transposed=True)
    return Stored(arrays, ArrayStyle(matlab_hdf5=True), unread=[name for name in names if name not in arrays])


def _characters(node: h5py.Dataset) -> list[str]:
    return [
        row.astype("<u2").tobytes().decode("utf-16-le").rstrip("\0 ") for row in np.atleast_2d(node[()].T)
    ]


def write(result: BlockedDataset, path: Path, style: Any = None) -> list[str]:
    style = style if isinstance(style, ArrayStyle) else ArrayStyle()
    variables = result.skeleton.variables
    is_own = style.source is not None and format_of(style.source) == "MATLAB"
    if style.matlab_hdf5 or result.skeleton.nbytes > LARGEST_VERSION_5:
        lost = _write_hdf5(result, path, style) + (list(style.extras) if is_own else [])
        return [f"Not copied into version 7.3: {listing(lost)}."] if lost else []
    changed = {name for name in map(str, variables) if "as_stored" not in variables[name].encoding}
    changed = {name.partition("/")[0] for name in changed | style.timed}
    untouched = _elements(style.source, changed) if is_own and style.source else {}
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
    is_compressed = style.compressed or any(each.encoding.get("zlib") for each in variables.values())
    with path.open("wb") as file:
        contents = {name: value for name, value in contents.items() if name not in untouched}
        scipy.io.savemat(
            file, contents, long_field_names=True, oned_as="column", do_compression=is_compressed
        )
        for name, element in untouched.items():
            start = file.tell()
            file.write(element)
            if not name:  # the header says where the contents of objects are
                file.seek(116)
                file.write(start.to_bytes(8, "little"))
                file.seek(0, 2)
    lost = [name for name in style.opaque if name.partition("/")[0] in changed]
    return [f"Objects beside a filled variable in its struct are left out: {listing(lost)}."] if lost else []


def _elements(source: Path, changed: set[str]) -> dict[str, bytes]:
    """The bytes of each variable of a version 5 file that is not `changed`, so that even objects are kept."""
    with source.open("rb") as file:
        if file.read(128)[124:] != b"\x00\x01IM":  # version 4, or the other byte order
            return {}
        found = scipy.io.matlab.varmats_from_mat(file)
    elements = {}
    for number, (name, part) in enumerate(found):
        name = "" if name == "__function_workspace__" else f"#{number}" if name == "None" else name
        if name not in changed:
            elements[name] = part.getvalue()[128:]
    return elements


def _identifier(name: str) -> str:
    parts = (re.sub(r"\W", "_", part, flags=re.ASCII) for part in name.split("/"))
    return "/".join(part if part[:1].isalpha() else "x" + part for part in parts)


def _write_hdf5(result: BlockedDataset, path: Path, style: ArrayStyle) -> list[str]:
    with h5py.File(path, "w", userblock_size=512) as file:
        lost = write_variables(result, file, style, MatlabStorage(), style.matlab_hdf5)
        for name in {parent(_identifier(str(name))) for name in result.skeleton.variables}:
            while name:
                file[name].attrs["MATLAB_class"] = np.bytes_("struct")
                if len(file[name].attrs.get("MATLAB_fields", file[name])) != len(file[name]):
                    del file[name].attrs["MATLAB_fields"]  # without the list, MATLAB shows every field
                name = parent(name)
    with path.open("r+b") as raw:
        raw.write(HEADER)
    return lost + style.opaque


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

    def describe(self, node: h5py.Dataset, variable: xr.Variable, old: Any) -> list[str]:
        dtype = variable.dtype
        kind = "char" if dtype.kind in "US" else CLASSES.get(dtype.str[1:], dtype.name)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        if kind in ("char", "logical"):
            node.attrs["MATLAB_int_decode"] = np.int32(2 if kind == "char" else 1)
        return []
