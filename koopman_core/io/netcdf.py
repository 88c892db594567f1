"""NetCDF files. What is missing in them is what netCDF4 masks."""

import re
import threading
import warnings
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import are_dates, as_texts
from koopman_core.io.decoding import encoded_dates, fill_attrs, unpacked
from koopman_core.io.formats import format_of
from koopman_core.io.labelled import Tree, TreeStyle, label_tree
from koopman_core.io.lazy import Key, lazy_array
from koopman_core.io.names import leaf, listing, parent
from koopman_core.io.options import Reading
from koopman_core.io.pieces import all_pieces, chunks_for, streamed_names
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.layout import unused

CHUNK_CACHE_BYTES = 2**18
_LIBRARY = threading.Lock()  # it is not safe for threads, which dask workers use


def read(path: Path, reading: Reading) -> Record:
    return label_tree(load(path), path, reading)


def load(path: Path) -> Tree:
    _check_complete(path)
    # A pass never returns to a chunk. With a cache, each is read whole however little of it is needed.
    netCDF4.set_chunk_cache(CHUNK_CACHE_BYTES)
    opener: Any = xr.backends.CachingFileManager(  # type: ignore[type-var]
        netCDF4.Dataset, str(path.resolve()), kwargs={"auto_complex": True}
    )
    tree = Tree({}, {}, {}, opener.close)
    for group in _groups(opener.acquire()):
        tree.attrs[group.path.strip("/")] = group.__dict__
        for name, node in group.variables.items():
            place = _path(group, name)
            is_ragged = isinstance(node.datatype, netCDF4.VLType)
            dtype = np.dtype(object) if is_ragged else node.dtype.newbyteorder("=")
            data = lazy_array(node.shape, dtype, partial(_read_part, opener, place, dtype))
            dims = [_dimension_path(group, dim) for dim in node.dimensions]
            stored = tree.stored[place] = xr.Variable(dims, data, node.__dict__, _storage(node))
            if "empty" not in stored.encoding:  # xarray cannot hold arrays of arrays
                tree.values[place] = unpacked(stored, partial(_read_part, opener, place, None))
    return tree


def _groups(group: Any) -> list[Any]:
    return [group, *chain.from_iterable(map(_groups, group.groups.values()))]


def _path(group: Any, name: str) -> str:
    return f"{group.path}/{name}".strip("/")


def _dimension_path(group: Any, name: str) -> str:
    return _path(group, name) if name in group.dimensions else _dimension_path(group.parent, name)


def _storage(node: Any) -> dict[str, Any]:
    filters, chunks = node.filters() or {}, node.chunking()
    storage: dict[str, Any] = {"chunksizes": chunks if isinstance(chunks, list) else None}
    if used := [name for name in ("zlib", "zstd", "bzip2", "szip", "blosc") if filters.get(name)]:
        storage |= {"zlib": True, "compression": used[0], "shuffle": filters["shuffle"]}
        storage |= {"complevel": filters["complevel"]}
    if node.dtype is not str and not isinstance(node.datatype, np.dtype) and node.dtype.kind != "c":
        storage["type"] = node.datatype.name
        storage |= {"empty": np.empty(0, node.dtype)} if isinstance(node.datatype, netCDF4.VLType) else {}
    return storage


def _read_part(opener: Any, place: str, stored_as: np.dtype | None, key: Key) -> np.ndarray:
    """Values as they are stored, or if no type is given, masked and unpacked."""
    with _LIBRARY, warnings.catch_warnings(action="ignore"):  # about attributes that it passes over
        node = opener.acquire()[place]
        node.set_auto_maskandscale(stored_as is None)
        node.set_auto_chartostring(False)
        values = node[key or ...]
    if stored_as == np.dtype(object) and not key:  # one entry, which may itself be an array
        return np.fromiter([values], object).reshape(())
    return values if stored_as is None else np.asarray(values, stored_as)


def _check_complete(path: Path) -> None:
    """The NetCDF library reads the lost end of a classic file as zeros. SciPy's reader notices."""
    with path.open("rb") as file:
        if file.read(4) in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            try:
                netcdf_file(path, mmap=True).close()
            except (ValueError, IndexError, TypeError):
                raise KoopmanError("the file is truncated or damaged. Copy it again.") from None


def write(result: BlockedDataset, path: Path, style: Any = None) -> list[str]:
    is_own = isinstance(style, TreeStyle) and format_of(style.source) == "NetCDF"
    result = style.stations.laid_out(result) if is_own and style.stations else result
    skeleton, streamed = result.skeleton, streamed_names(result)
    variables = {str(name): variable for name, variable in skeleton.variables.items()}
    places = _legal_names([*variables, *skeleton.dims])
    if is_own:
        places = {name: style.path_of(name, variables.get(name)) for name in places}
    small = {name: storable(variable) for name, variable in variables.items() if name not in streamed}
    lost = [name for name, each in small.items() if each.dtype.kind in "VO" and not is_own]
    whole = ((name, (...,), each.values) for name, each in small.items() if name not in lost)
    with netCDF4.Dataset(path, "w", auto_complex=True) as file:
        sizes = {places[dim]: size for dim, size in skeleton.sizes.items()}
        types = _copy_groups(style.source, file, sizes) if is_own else {}
        for group in _groups(file):
            group.set_fill_off()
        for place, size in sizes.items():
            if leaf(place) not in _group(file, parent(place)).dimensions:
                _group(file, parent(place)).createDimension(leaf(place), size)
        nodes: dict[str, Any] = {}
        for name, region, values in chain(whole, all_pieces(result)):
            variable = small.get(name, variables[name])
            if name not in nodes:
                dims = [file[parent(places[dim])] if parent(places[dim]) else file for dim in variable.dims]
                dims = [
                    home.dimensions[leaf(places[dim])] for home, dim in zip(dims, variable.dims, strict=True)
                ]
                nodes[name] = _create(
                    file, places[name], dims, variable, values, types, name in skeleton.coords
                )
            _put(nodes[name], region, values, variable)
        for name, node in nodes.items():
            variable = small.get(name, variables[name])
            attrs = (
                variable.attrs
                if "as_stored" in variable.encoding
                else _described(skeleton, name, variable, places, is_own)
            )
            lost += [f"{name}:{key}" for key in _set_attrs(node, attrs)]
        lost += _set_attrs(_group(file, style.group if is_own else ""), skeleton.attrs)
    return [f"NetCDF cannot hold these, so they are left out: {listing(lost)}."] if lost else []


def _group(file: Any, path: str) -> Any:
    return file[path] if path else file


def _copy_groups(source_path: Path, file: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """The groups of the input, with their attributes, dimensions and types. The types are returned."""
    types: dict[str, Any] = {}
    with netCDF4.Dataset(source_path) as source:
        for old in _groups(source):
            new = file.createGroup(old.path) if old.parent else file
            new.setncatts(old.__dict__)
            for name, dim in old.dimensions.items():
                new.createDimension(
                    name, None if dim.isunlimited() else sizes.get(_path(old, name), len(dim))
                )
            types |= {
                name: new.createEnumType(each.dtype, name, each.enum_dict)
                for name, each in old.enumtypes.items()
            }
            types |= {name: new.createVLType(each.dtype, name) for name, each in old.vltypes.items()}
            for name, each in old.cmptypes.items():
                if not name.startswith("_PFNC"):  # the library's own, for complex numbers
                    types[name] = new.createCompoundType(each.dtype, name)
    return types


def storable(variable: xr.Variable) -> xr.Variable:
    """A small variable with its dates as numbers and its text as Unicode."""
    if "as_stored" in variable.encoding:
        return variable
    values, attrs = variable.values, dict(variable.attrs)
    if values.dtype.kind == "m":
        return xr.coders.CFTimedeltaCoder().encode(xr.Variable(variable.dims, values, attrs))
    if are_dates(values):
        values, clock = encoded_dates(values, variable.encoding)
        attrs |= clock
    elif values.dtype.kind in "SOT" and not any(isinstance(each, np.ndarray) for each in values.flat):
        values = np.array(as_texts(values.ravel()), str).reshape(values.shape)
    return xr.Variable(variable.dims, values, attrs, variable.encoding)


def _create(
    file: Any,
    place: str,
    dims: list[Any],
    variable: xr.Variable,
    piece: np.ndarray,
    types: dict[str, Any],
    is_label: bool,
) -> Any:
    storage, kind = variable.encoding, variable.dtype.kind
    datatype: Any = {"b": "i1", "U": str, "O": str}.get(kind) or variable.dtype.newbyteorder("=")
    datatype = "f4" if variable.dtype == np.float16 else datatype
    if "as_stored" in storage:
        fill = variable.attrs.get("_FillValue")
        own = types.get(storage.get("type", ""), datatype)
        # An enumeration has no member for a time that the input lacks.
        members = list(own.enum_dict.values()) if isinstance(own, netCDF4.EnumType) else None
        datatype = own if members is None or np.isin(variable.values, members).all() else datatype
    else:
        stated = list(fill_attrs(variable).values())
        needs_fill = kind == "f" and (not is_label or np.isnan(piece).any())
        fill = np.ravel(stated[0])[0] if stated else np.nan if needs_fill else None
    is_plain = kind not in "UO" and bool(variable.ndim and variable.size)
    compression = storage.get("compression") if storage.get("compression") in ("zstd", "bzip2") else "zlib"
    is_compressed = is_plain and bool(storage.get("zlib"))
    node = _group(file, parent(place)).createVariable(
        leaf(place),
        datatype,
        dims,
        compression=compression if is_compressed else None,
        complevel=storage.get("complevel") or 4,
        shuffle=bool(storage.get("shuffle", True)),
        fill_value=fill,
        chunksizes=chunks_for(variable.shape, piece, is_compressed or any(dim.isunlimited() for dim in dims)),
    )
    node.set_auto_maskandscale(False)
    node.set_auto_chartostring(False)
    return node


def _put(node: Any, region: Any, values: np.ndarray, variable: xr.Variable) -> None:
    fill = node.__dict__.get("_FillValue", np.nan)
    if values.dtype.kind == "f" and "as_stored" not in variable.encoding and not np.isnan(fill):
        values = np.where(np.isnan(values), fill, values)
    if values.size:
        # An unlimited dimension has no length yet, so the slices must have their ends.
        region = (slice(None),) * values.ndim if region == (...,) else region
        ends = tuple(slice(*side.indices(size)) for side, size in zip(region, variable.shape, strict=True))
        values = values.astype(
            object if node.dtype is str else values.dtype if values.dtype == object else node.dtype,
            copy=False,
        )
        node[ends or ...] = values if values.ndim or node.dtype is not str else np.array(values.item())


def _described(
    skeleton: xr.Dataset, name: str, variable: xr.Variable, places: dict[Any, str], is_own: bool
) -> dict[Any, Any]:
    attrs = variable.attrs | fill_attrs(variable) | ({"dtype": "bool"} if variable.dtype == bool else {})
    return attrs | auxiliary_coordinates(skeleton, name, places, is_own)


def auxiliary_coordinates(
    skeleton: xr.Dataset, name: str, places: dict[Any, str], is_own: bool
) -> dict[str, str]:
    """The attribute that ties a variable to those of its coordinates that are no dimension."""
    variable = skeleton.variables[name]
    stated = str(variable.encoding.get("coordinates") or "").split() if is_own else []
    new = [
        leaf(places[other])
        for other, coordinate in skeleton.coords.variables.items()
        if other not in skeleton.dims
        and {*coordinate.dims} <= {*variable.dims}
        and name not in skeleton.coords
        if "as_stored" not in coordinate.encoding
    ]
    return {"coordinates": " ".join(dict.fromkeys(stated + new))} if stated or new else {}


def _set_attrs(node: Any, attrs: dict[Any, Any]) -> list[str]:
    """Set those that NetCDF can hold, and name the others."""
    legal, lost = _legal_names(list(attrs)), []
    for name, value in attrs.items():
        array = np.asarray(value)
        if (
            array.dtype.kind in "SO"
            and array.ndim
            and all(isinstance(each, str | bytes) for each in array.flat)
        ):
            array = np.array(as_texts(array.ravel()), str)
        if array.ndim > 1 or array.dtype.kind not in "fiubUS":
            lost.append(name)
        elif name != "_FillValue":
            text = array.tolist() if array.dtype.kind in "US" else None
            node.setncattr(
                legal[name], array.astype("i1") if array.dtype == bool else value if text is None else text
            )
    return lost


def _legal_names(names: list[Any]) -> dict[Any, str]:
    legal: dict[Any, str] = {}
    for name in dict.fromkeys(names):
        plain = re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", str(name))
        legal[name] = plain if plain == name else unused(plain, [*names, *legal.values()])
    return legal
