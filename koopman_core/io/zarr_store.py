"""Zarr stores, through xarray."""

import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from koopman_core.io.decoding import unpacked
from koopman_core.io.formats import format_of
from koopman_core.io.labelled import Tree, TreeStyle, ancestors, label_tree
from koopman_core.io.lazy import renamed
from koopman_core.io.names import leaf, listing, parent
from koopman_core.io.netcdf import auxiliary_coordinates, storable
from koopman_core.io.options import Reading
from koopman_core.io.pieces import all_pieces, assembled, chunks_for, streamed_names
from koopman_core.io.record import Record
from koopman_core.series.blocked import BlockedDataset


def read(path: Path, reading: Reading) -> Record:
    return label_tree(load(path), path, reading)


def load(path: Path) -> Tree:
    members = zarr.open_group(path, mode="r").members(max_depth=None)
    groups = {
        name: xr.open_dataset(path.resolve(), engine="zarr", group=name or None, decode_cf=False, cache=False)
        for name in ["", *(name for name, node in members if isinstance(node, zarr.Group))]
    }
    tree = Tree({}, {}, {name: dict(dataset.attrs) for name, dataset in groups.items()})
    for group, dataset in groups.items():
        for name, variable in dataset.variables.items():
            place = f"{group}/{name}".lstrip("/")
            dims = [f"{_home(groups, group, dim)}/{dim}".lstrip("/") for dim in variable.dims]
            stored = tree.stored[place] = renamed(variable.to_base_variable(), dims)
            compressors = variable.encoding.get("compressors", ())
            stored.encoding = {
                "zlib": bool(compressors),
                "compressors": compressors,
                "chunksizes": variable.encoding.get("chunks"),
            }
            tree.values[place] = unpacked(stored)
    return tree


def _home(groups: dict[str, xr.Dataset], group: str, dim: Any) -> str:
    """The group that a dimension belongs to: the nearest with its coordinate, or else the top one with it."""
    alike = [name for name in ancestors(group) if groups[name].sizes.get(dim) == groups[group].sizes[dim]]
    return next((name for name in alike if dim in groups[name].variables), alike[-1])


def write(result: BlockedDataset, path: Path, style: Any = None) -> list[str]:
    is_own = isinstance(style, TreeStyle) and format_of(style.source) == "Zarr"
    result = style.stations.laid_out(result) if is_own and style.stations else result
    skeleton, streamed = result.skeleton, streamed_names(result)
    variables = {str(name): variable for name, variable in skeleton.variables.items()}
    places = {
        name: style.path_of(name, variables.get(name)) if is_own else name.replace("/", "_")
        for name in map(str, (*variables, *skeleton.dims))
    }
    small = {name: storable(variable) for name, variable in variables.items() if name not in streamed}
    lost = [name for name, each in small.items() if each.dtype.kind in "VO" and not is_own]
    whole = ((name, (), each.values) for name, each in small.items() if name not in lost)
    with warnings.catch_warnings(action="ignore"):  # about what Zarr 3 has not yet specified
        source = zarr.open_group(style.source, mode="r") if is_own else None
        root = zarr.open_group(
            path, mode="w", zarr_format=source.metadata.zarr_format if source is not None else None
        )
        arrays: dict[str, Any] = {}
        for name, region, values in chain(whole, all_pieces(result)):
            if name not in arrays:
                variable = small.get(name, variables[name])
                dims = [leaf(places[str(dim)]) for dim in variable.dims]
                arrays[name] = _create(path, root, places[name], renamed(variable, dims), values, is_own)
            if values.size and values.ndim:
                arrays[name][region or ...] = values
        for name, array in arrays.items():
            variable = small.get(name, variables[name])
            is_stored = "as_stored" in variable.encoding
            attrs = variable.attrs | (
                {} if is_stored else auxiliary_coordinates(skeleton, name, places, is_own)
            )
            lost += [f"{name}:{key}" for key in _set_attrs(array, attrs)]
        for name, node in [("", source), *source.members(max_depth=None)] if source is not None else ():
            if isinstance(node, zarr.Group):
                (root.require_group(name) if name else root).attrs.update(dict(node.attrs))
        lost += _set_attrs(root[style.group] if is_own and style.group else root, skeleton.attrs)
        zarr.consolidate_metadata(path)
    return [f"Zarr cannot hold these, so they are left out: {listing(lost)}."] if lost else []


def _create(path: Path, root: Any, place: str, variable: xr.Variable, piece: np.ndarray, is_own: bool) -> Any:
    """An array as xarray lays it out. xarray writes only whole ones, so it is given one without entries."""
    encoding: dict[str, Any] = (
        {"chunks": chunks_for(variable.shape, piece, required=True)}
        if variable.size and variable.ndim
        else {}
    )
    if is_own and "compressors" in variable.encoding:
        encoding["compressors"] = variable.encoding["compressors"]
    attrs = {key: variable.attrs[key] for key in ("_FillValue",) if key in variable.attrs}
    if "as_stored" in variable.encoding and not attrs:
        encoding["_FillValue"] = None
    empty = xr.Variable(variable.dims, piece[(slice(0),) * piece.ndim + (...,)], attrs, encoding)
    assembled({leaf(place): empty}, (), {}).to_zarr(
        path, group=parent(place) or None, mode="a", consolidated=False, zarr_format=root.metadata.zarr_format
    )
    array = root[place]
    array.resize(variable.shape)
    return array


def _set_attrs(node: Any, attrs: dict[Any, Any]) -> list[str]:
    """Set those that JSON can hold, and name the others."""
    arrays = {str(key): np.asarray(value) for key, value in attrs.items() if key != "_FillValue"}
    plain = {
        key: attrs[key] if isinstance(attrs[key], dict | list) else array.tolist()
        for key, array in arrays.items()
        if array.dtype.kind in "fiubU" or isinstance(attrs[key], dict | list | None)
    }
    node.update_attributes(dict(node.attrs) | plain)
    return sorted(arrays.keys() - plain.keys())
