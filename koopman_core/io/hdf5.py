"""HDF5 files, and the part that MATLAB 7.3 shares with them."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from koopman_core.io.arrays import ArrayStyle, Stored, label_arrays, stored_form, stored_shape, unlabelled
from koopman_core.io.lazy import Key, lazy_array
from koopman_core.io.options import Reading
from koopman_core.io.pieces import all_pieces, chunks_for, streamed_names
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset

BOOKKEEPING = {"CLASS", "NAME", "REFERENCE_LIST", "DIMENSION_LIST", "DIMENSION_LABELS", "_NCProperties"}


def read(path: Path, reading: Reading) -> Record:
    return label_arrays(load(path), reading)


def load(path: Path) -> Stored:
    arrays: dict[str, xr.Variable] = {}
    style, unread = ArrayStyle(), []
    with h5py.File(path) as file:
        for name, node in nodes(file).items():
            if isinstance(node, h5py.Group):
                style.group_attrs[name] = _attrs(node)
            elif node.dtype.names and not _is_complex(node.dtype):  # a table of named columns
                arrays |= {f"{name}/{field}": unlabelled(node[field]) for field in node.dtype.names}
            elif h5py.check_string_dtype(node.dtype):
                arrays[name] = unlabelled(np.array(node.asstr()[()], str), _attrs(node))
            elif node.dtype.kind != "O":
                labels = [dim.label or (dim[0].name.lstrip("/") if len(dim) else "") for dim in node.dims]
                arrays[name] = stored_numbers(path, node, labels=labels)
                arrays[name].attrs = _attrs(node)
            else:
                unread.append(name)
        return Stored(arrays, style, _attrs(file), unread)


def nodes(file: h5py.File) -> dict[str, Any]:
    """The groups, and the arrays that are not empty, by path."""
    names: list[str] = []
    file.visit(names.append)
    return {
        name: file[name]
        for name in names
        if isinstance(file[name], h5py.Group) or getattr(file[name], "size", False)
    }


def stored_numbers(
    path: Path, node: h5py.Dataset, transposed: bool = False, dtype: Any = None, labels: Any = ()
) -> xr.Variable:
    if dtype is None:
        dtype = (
            np.result_type(node.dtype[0], np.complex64) if node.dtype.names else node.dtype.newbyteorder("=")
        )
    order = slice(None, None, -1 if transposed else 1)
    read = partial(_read_part, path.resolve(), node.name, dtype, transposed)
    variable = unlabelled(lazy_array(node.shape[order], dtype, read), labels=labels)
    variable.encoding = {
        "zlib": node.compression is not None,
        "chunksizes": node.chunks and node.chunks[order],
    }
    return variable


def _read_part(path: Path, name: str, dtype: np.dtype, transposed: bool, key: Key) -> np.ndarray:
    with h5py.File(path) as file:
        values = np.asarray(file[name][key[::-1] if transposed else key])
    if values.dtype.names:
        values = values[values.dtype.names[0]] + 1j * values[values.dtype.names[1]]
    return np.asarray(values.T if transposed else values, dtype)


def _is_complex(dtype: np.dtype) -> bool:
    return tuple(name.lower() for name in dtype.names or ()) in (("real", "imag"), ("re", "im"))


def _attrs(node: Any) -> dict[str, Any]:
    return {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in node.attrs.items()
        if name not in BOOKKEEPING and not name.startswith("_Netcdf4")
    }


def write(result: BlockedDataset, path: Path, style: Any = None) -> None:
    with h5py.File(path, "w") as file:
        write_variables(result, file, style, HDF5Storage())
        groups = style.group_attrs if isinstance(style, ArrayStyle) else {}
        for name, attrs in {"/": result.skeleton.attrs, **groups}.items():
            _set_attrs(file.require_group(name), attrs)


class HDF5Storage:
    """How names, arrays and their descriptions are put into an HDF5 file."""

    keeps_attrs = True

    def name(self, name: str) -> str:
        return name

    def shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def piece(self, region: Key, values: np.ndarray) -> tuple[Key, np.ndarray]:
        return region, np.char.encode(values, "utf-8") if values.dtype.kind == "U" else values

    def describe(self, node: h5py.Dataset, variable: xr.Variable) -> None:
        _set_attrs(node, variable.attrs)
        if node.ndim == variable.ndim:
            for axis, dim in zip(node.dims, variable.dims, strict=True):
                axis.label = str(dim)


def write_variables(result: BlockedDataset, file: h5py.File, style: Any, storage: HDF5Storage) -> None:
    variables, streamed = result.skeleton.variables, streamed_names(result)
    for name in map(str, variables):
        if name not in streamed:
            small = stored_form(name, variables[name], style, storage.keeps_attrs)
            node = file.create_dataset(storage.name(name), data=storage.piece((), small.values)[1])
            storage.describe(node, small)
    created: dict[str, h5py.Dataset] = {}
    for name, region, values in all_pieces(result):
        shape = stored_shape(name, variables[name].shape, style)
        if len(shape) > values.ndim:  # a vector, stored as a row or a column
            row = shape[0] == 1
            region = (slice(None), *region) if row else (*region, slice(None))
            values = values[None] if row else values[:, None]
        region, values = storage.piece(region, values)
        if name not in created:
            shape = storage.shape(shape)
            chunks = chunks_for(shape, values)
            created[name] = file.create_dataset(storage.name(name), shape, values.dtype, chunks=chunks)
            storage.describe(created[name], variables[name])
        created[name][region] = values


def _set_attrs(node: Any, attrs: dict[Any, Any]) -> None:
    for name, value in attrs.items():
        kind = np.asarray(value).dtype.kind
        if kind in "fciubSU" or (kind == "O" and all(isinstance(item, str) for item in np.ravel(value))):
            node.attrs[name] = np.asarray(value).tolist() if kind == "U" else value
