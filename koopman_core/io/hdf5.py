"""HDF5 files, and the part that MATLAB 7.3 shares with them."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from koopman_core.io.arrays import ArrayStyle, Stored, label_arrays, stored_form, stored_shape, unlabelled
from koopman_core.io.decoding import FILLS, PACKING, VALID, fill_attrs
from koopman_core.io.formats import format_of
from koopman_core.io.hdf5_copy import copy_attrs, copy_nodes, relink
from koopman_core.io.lazy import Key, lazy_array
from koopman_core.io.names import listing
from koopman_core.io.options import Reading
from koopman_core.io.pieces import all_pieces, chunks_for, streamed_names
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset

BOOKKEEPING = {"CLASS", "NAME", "REFERENCE_LIST", "DIMENSION_LIST", "DIMENSION_LABELS", "_NCProperties"}


def read(path: Path, reading: Reading) -> Record:
    return label_arrays(load(path), path, reading)


def load(path: Path) -> Stored:
    with h5py.File(path) as file:
        stored = Stored({}, attrs=_attrs(file))
        for name, node in nodes(file).items():
            if isinstance(node, h5py.ExternalLink):
                stored.notes.append(f"'{name}' is a link to {node.filename}, which is not there.")
            elif isinstance(node, h5py.Group):
                stored.style.group_attrs[name] = _attrs(node)
            elif node.dtype.names and not _is_complex(node.dtype):  # a table of named columns
                table = np.asarray(node[()])
                stored.tables[name], stored.style.group_attrs[name] = unlabelled(table), _attrs(node)
                stored.arrays.update(
                    {f"{name}/{field}": unlabelled(table[field]) for field in table.dtype.names or ()}
                )
            elif h5py.check_string_dtype(node.dtype):
                text = node[()] if node.dtype.kind == "S" else node.asstr(errors="replace")[()]
                stored.arrays[name] = unlabelled(np.asarray(text, node.dtype.str), _attrs(node))
            elif node.dtype.kind != "O":
                labels = [dim.label or (dim[0].name.lstrip("/") if len(dim) else "") for dim in node.dims]
                array = stored.arrays[name] = stored_numbers(path, name, node, labels=labels)
                array.attrs = _attrs(node)
                # 0 is also the library's default, and far more often a value than a marker.
                if node.dtype.kind in "fiu" and node.fillvalue != 0:
                    array.encoding["fillvalue"] = node.fillvalue
            else:
                stored.unread.append(name)
        return stored


def nodes(group: h5py.Group, prefix: str = "", seen: set[Any] | None = None) -> dict[str, Any]:
    """The groups, the arrays that are not empty, and links to files that are not there, by path."""
    found, seen = {}, seen or {group.id}
    for name in group:
        link, node = group.get(name, getlink=True), group.get(name)
        if isinstance(link, h5py.SoftLink) or (node is not None and node.id in seen):
            continue
        if node is None or isinstance(node, h5py.Group) or getattr(node, "size", False):
            found[prefix + name] = link if node is None else node
        if node is not None:
            seen.add(node.id)
        if isinstance(node, h5py.Group):
            found |= nodes(node, f"{prefix}{name}/", seen)
    return found


def stored_numbers(
    path: Path, name: str, node: h5py.Dataset, transposed: bool = False, dtype: Any = None, labels: Any = ()
) -> xr.Variable:
    if dtype is None:
        dtype = (
            np.result_type(node.dtype[0], np.complex64) if node.dtype.names else node.dtype.newbyteorder("=")
        )
    order = slice(None, None, -1 if transposed else 1)
    read = partial(_read_part, path.resolve(), name, dtype, transposed)
    variable = unlabelled(lazy_array(node.shape[order], dtype, read), labels=labels)
    variable.encoding = {"chunksizes": node.chunks and node.chunks[order]}
    if node.compression:
        level = node.compression_opts if node.compression == "gzip" else None
        variable.encoding |= {
            "zlib": True,
            "compression": node.compression,
            "complevel": level,
            "shuffle": node.shuffle,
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
    attrs = {}
    for name, value in node.attrs.items():
        if isinstance(value, np.ndarray) and value.shape == (1,) and value.dtype.kind in "SO":
            value = value[0]  # some libraries can write text only as an array
        if name not in BOOKKEEPING and not name.startswith("_Netcdf4"):
            attrs[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return attrs


def write(result: BlockedDataset, path: Path, style: Any = None) -> list[str]:
    style = style if isinstance(style, ArrayStyle) else ArrayStyle()
    is_own = style.source is not None and format_of(style.source) == "HDF5"
    with h5py.File(path, "w") as file:
        lost = write_variables(result, file, style, HDF5Storage(), is_own)
        lost += _set_attrs(file, result.skeleton.attrs)
        split = [
            name
            for name in style.group_attrs
            if name in style.timed and isinstance(file.get(name), h5py.Group)
        ]
        for name in split:
            _set_attrs(file[name], style.group_attrs[name])
    notes = (
        [f"Tables with a filled column are written as groups of arrays: {listing(split)}."] if split else []
    )
    return notes + ([f"These could not be copied: {listing(lost)}."] if lost else [])


class HDF5Storage:
    """How names, arrays and their descriptions are put into an HDF5 file."""

    keeps_attrs = True

    def name(self, name: str) -> str:
        return name

    def shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def piece(self, region: Key, values: np.ndarray) -> tuple[Key, np.ndarray]:
        return region, np.char.encode(values, "utf-8") if values.dtype.kind == "U" else values

    def describe(self, node: h5py.Dataset, variable: xr.Variable, old: Any) -> list[str]:
        """Give `node` its attributes, with their types in the input's `old`. Name any that are lost."""
        attrs, is_stored = variable.attrs | fill_attrs(variable), "as_stored" in variable.encoding
        restated = {*FILLS, *PACKING, *VALID, "actual_range", "units", "calendar"}
        changed = (
            {key for key in restated if str(attrs.get(key)) != str(_attrs(old).get(key))} if old else set()
        )
        lost = copy_attrs(old, node, changed) if old else []
        if node.ndim == variable.ndim and not is_stored:
            for axis, dim in zip(node.dims, variable.dims, strict=True):
                axis.label = axis.label or str(dim)
        return lost + _set_attrs(node, {key: attrs[key] for key in attrs if key not in node.attrs})


def write_variables(
    result: BlockedDataset, file: h5py.File, style: ArrayStyle, storage: HDF5Storage, is_own: bool
) -> list[str]:
    """Write `result`, and if the input `is_own` format, all else in that. Name what could not be written."""
    variables = {
        str(name): variable
        for name, variable in result.skeleton.variables.items()
        if not is_own or name in style.timed or "as_stored" not in variable.encoding
    }
    result = replace(result, skeleton=result.skeleton.drop_vars({*result.skeleton.variables} - {*variables}))
    streamed = streamed_names(result)
    for name in variables.keys() - streamed:
        variables[name] = stored_form(name, variables[name], style, storage.keeps_attrs)
    whole = ((name, (), each.values) for name, each in variables.items() if name not in streamed)
    with ExitStack() as stack:
        source = stack.enter_context(h5py.File(style.source)) if is_own else {}
        copied = copy_nodes(source, file, {*variables, *style.timed}) if is_own else []
        old = {name: source.get(name) for name in variables}
        old = {name: node for name, node in old.items() if isinstance(node, h5py.Dataset)}
        created: dict[str, h5py.Dataset] = {}
        for name, region, values in chain(whole, all_pieces(result)):
            shape = stored_shape(name, variables[name].shape, style)
            if len(shape) > values.ndim:  # a vector, stored as a row or a column
                row = shape[0] == 1
                region = (slice(None), *region) if row else (*region, slice(None))
                values = values[None] if row else values[:, None]
            region, values = storage.piece(region, values)
            if name not in created:
                shape = storage.shape(shape) if name in streamed else values.shape
                created[name] = _create(
                    file, storage.name(name), shape, values, variables[name], old.get(name)
                )
            created[name][region if name in streamed else ()] = values
        lost = [
            f"{name}:{key}"
            for name, node in created.items()
            for key in storage.describe(node, variables[name], old.get(name))
        ]
        return lost + (relink(copied, [(old[name], created[name]) for name in old]) if is_own else [])


def _create(
    file: h5py.File, name: str, shape: tuple[int, ...], piece: np.ndarray, variable: xr.Variable, old: Any
) -> h5py.Dataset:
    storage, dtype = variable.encoding, h5py.string_dtype() if piece.dtype == object else piece.dtype
    options: dict[str, Any] = {}
    if old is not None and old.dtype.newbyteorder("=") == piece.dtype:  # an enumeration, say, stays one
        dtype = old.dtype
        options |= {"fillvalue": storage["fillvalue"]} if "fillvalue" in storage else {}
    if old is not None and len(old.shape) == len(shape) and None in old.maxshape:
        options["maxshape"] = [
            None if most is None else size for most, size in zip(old.maxshape, shape, strict=True)
        ]
    if storage.get("zlib") and shape and piece.size:
        is_lzf = storage.get("compression") == "lzf"
        options |= {"compression": "lzf" if is_lzf else min(storage.get("complevel") or 4, 9)}
        options |= {"shuffle": bool(storage.get("shuffle", True))}
    chunks = chunks_for(shape, piece, bool(options.keys() - {"fillvalue"}))
    return file.create_dataset(name, shape, dtype, chunks=chunks, **options)


def _set_attrs(node: Any, attrs: dict[Any, Any]) -> list[str]:
    """Set those that HDF5 can hold, and name the others."""
    lost = []
    for name, value in attrs.items():
        kind = np.asarray(value).dtype.kind
        if kind in "fciubSU" or (kind == "O" and all(isinstance(item, str) for item in np.ravel(value))):
            node.attrs[name] = np.asarray(value).tolist() if kind == "U" else value
        else:
            lost.append(name)
    return lost
