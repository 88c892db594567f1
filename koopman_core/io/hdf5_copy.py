"""Copying what was not filled from one HDF5 file into another, with the library's own types and links."""

from typing import Any

import h5py
import numpy as np

SCALE_LISTS = {"DIMENSION_LIST", "REFERENCE_LIST"}  # made anew as scales are attached
Pair = tuple[Any, Any]  # a node of the input, and its copy


def copy_nodes(
    source: h5py.Group, target: h5py.Group, skipped: set[str], prefix: str = "", copies: Any = None
) -> list[Pair]:
    """Copy all but the `skipped` paths, as yet without attributes. What another file holds is copied in."""
    copies = copies or {source.id: target}
    pairs = [(source, target)]
    for name in source:
        link, node, path = source.get(name, getlink=True), source.get(name), prefix + name
        if isinstance(link, h5py.SoftLink) or node is None:
            target[name] = link
        elif node.id in copies:  # a second name for the same node
            is_rewritten = isinstance(copies[node.id], str)
            target[name] = h5py.SoftLink(copies[node.id]) if is_rewritten else copies[node.id]
        elif path in skipped:
            copies[node.id] = f"/{path}"
        elif isinstance(node, h5py.Group):
            copies[node.id] = target.create_group(name)
            pairs += copy_nodes(node, target[name], skipped, f"{path}/", copies)
        else:
            source.copy(node, target, name, without_attrs=True)
            copies[node.id] = target[name]
            pairs.append((node, target[name]))
    return pairs


def relink(copied: list[Pair], rewritten: list[Pair]) -> list[str]:
    """Once every node is there: attributes, references and dimension scales. Name what is lost."""
    lost = [f"{old.name}:{key}" for old, new in copied for key in copy_attrs(old, new, set())]
    for old, new in copied:
        if isinstance(old, h5py.Dataset) and h5py.check_ref_dtype(old.dtype) and old.size:
            new[...] = _relinked(old[()], old.file, new.file)
    for old, new in (*copied, *rewritten):
        for axis in range(old.ndim) if "DIMENSION_LIST" in old.attrs else ():
            for scale in old.dims[axis].values():
                if scale.name in new.file and new.file[scale.name].is_scale:
                    new.dims[axis].attach_scale(new.file[scale.name])
    return lost


def copy_attrs(old: Any, new: Any, but: set[str]) -> list[str]:
    """Copy the attributes with their types, and name any that h5py cannot."""
    lost = []
    for key in old.attrs:
        if key == "CLASS" and getattr(old, "is_scale", False):  # the library is strict about its form
            new.make_scale(np.asarray(old.attrs.get("NAME", "")).astype(str).item())
        elif key not in but | SCALE_LISTS and not (key == "NAME" and getattr(old, "is_scale", False)):
            try:
                value, dtype = old.attrs[key], old.attrs.get_id(key).dtype
                value = _relinked(value, old.file, new.file) if h5py.check_ref_dtype(dtype) else value
                new.attrs.create(key, value, dtype=dtype)
            except (OSError, TypeError, ValueError):
                lost.append(key)
    return lost


def _relinked(references: Any, source: h5py.File, target: h5py.File) -> np.ndarray:
    def to_copy(reference: Any) -> Any:
        name = source[reference].name if reference else None
        is_whole = name in target if name and not isinstance(reference, h5py.RegionReference) else False
        return target[name].ref if is_whole else type(reference)()

    return np.asarray(np.frompyfunc(to_copy, 1, 1)(references), object)
