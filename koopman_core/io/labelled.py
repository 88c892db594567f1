"""Files whose axes have names (NetCDF, Zarr): which group and variables are the record, and which is time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, is_text, plain_times
from koopman_core.io.decoding import decoded
from koopman_core.io.lazy import renamed
from koopman_core.io.names import earlier_results, leaf, listing, measures, parent
from koopman_core.io.options import Reading
from koopman_core.io.record import Record, left_alone
from koopman_core.io.stamps import Stamps, vector_followers, vector_stamps
from koopman_core.io.stations import Stations, side_by_side
from koopman_core.series.labels import data_names, find_time, is_marked, names_time
from koopman_core.series.layout import unused


@dataclass(frozen=True)
class Tree:
    """What a file holds. Variables and dimensions go by their paths, such as "rig/u"."""

    stored: dict[str, xr.Variable]
    values: dict[str, xr.Variable]  # the same, unpacked
    attrs: dict[str, dict[str, Any]]  # of each group; "" is the root
    close: Callable[[], None] | None = None


@dataclass(frozen=True)
class TreeStyle:
    source: Path
    group: str  # the record's
    paths: dict[str, str]  # of the variables and dimensions, by their names in the record
    stations: Stations | None = None
    dates: DateStyle | None = None

    def path_of(self, name: Any, variable: xr.Variable | None = None) -> str:
        """Where a name belongs. What is new goes beside what it describes, or into the record's group."""
        described = variable.encoding.get("describes", [""])[0] if variable is not None else ""
        home = parent(self.paths[described]) if described in self.paths else self.group
        return self.paths.get(name) or f"{home}/{leaf(name)}".lstrip("/")


def ancestors(group: str) -> list[str]:
    """`group` and those above it, nearest first."""
    return [group, *ancestors(parent(group))] if group else [""]


def label_tree(tree: Tree, path: Path, reading: Reading) -> Record:
    group = _record_group(tree, reading)
    paths = _short_names(tree, group)
    names = {place: name for name, place in paths.items()}
    stored, values = (
        {
            names[place]: renamed(each, [names[str(dim)] for dim in each.dims])
            for place, each in variables.items()
        }
        for variables in (tree.stored, tree.values)
    )
    attrs = {key: value for above in ancestors(group)[::-1] for key, value in tree.attrs[above].items()}
    dataset = decoded(values, attrs)
    reading = replace(reading, time=reading.time and names.get(reading.time.strip("/"), reading.time))
    chosen = data_names(dataset, [leaf(name) for name in reading.var])
    chosen = chosen if reading.var else [name for name in chosen if parent(paths[name]) == group]
    dataset, stored, stations = side_by_side(dataset, stored, chosen, reading.time)
    chosen = [name for name in chosen if name in dataset.data_vars]
    for name, variable in list(dataset.variables.items()):  # one snapshot to a file
        if name == (reading.time or "time") and not variable.ndim:
            stamped = dataset.set_coords(name)[chosen].expand_dims(name)
            dataset = dataset.drop_vars([name, *chosen]).merge(stamped, compat="override")
            stored = {other: stored[other] for other in stored if other not in (name, *chosen)}

    time_dim, time, stamps = _time(dataset, chosen, reading)
    if stamps or (time in dataset.variables and is_text(dataset[time].values)):
        times = stamps.values if stamps else plain_times(dataset[time].values)
        kept = dataset[time].attrs if time in dataset.variables else {}
        dataset[time] = (time_dim, times, {key: kept[key] for key in kept if key != "units" or not stamps})
    dataset = dataset.set_coords([name for name in (time, reading.run) if name in dataset.data_vars])
    followers: dict[str, Any] = dict(stamps.columns) if stamps else {}
    if time in dataset.variables:
        others = _vectors(dataset, time_dim, (time, *followers, *map(leaf, reading.var)))
        followers |= vector_followers(others, dataset[time].values)
    followers |= stations.followers() if stations else {}
    along = [str(name) for name, array in dataset.data_vars.items() if time_dim in array.dims and array.size]
    earlier = earlier_results(dataset.variables)
    along = [name for name in along if name not in earlier]
    if not reading.var:
        chosen = _measurements(dataset, [name for name in chosen if name in along and name not in followers])
        if not chosen:
            raise KoopmanError(
                f"no measurement runs along '{time_dim}'. Check --time. It has: {listing(dataset)}."
            )
    notes = [*(stamps.notes if stamps else ()), *(stations.notes if stations else ())]
    if time not in dataset.variables and reading.dt is None:
        notes.append("The file has no times, so snapshots are taken to be 1 apart (see --dt).")
    bounds = dataset[time].attrs.get("bounds") if time in dataset.variables else None
    unmodelled = [
        name for name in along if name not in (*chosen, bounds, *(stamps.columns if stamps else ()))
    ]
    described = [other for other in tree.attrs if tree.attrs[other] and other not in ancestors(group)]
    dataset.set_close(tree.close)
    return Record(
        dataset,
        tuple(chosen),
        time_dim,
        time,
        reading.run,
        TreeStyle(path.resolve(), group, paths, stations, stamps.style if stamps else None),
        (*notes, *left_alone([] if reading.var else unmodelled)),
        stored={name: variable for name, variable in stored.items() if name not in chosen},
        followers={name: follow for name, follow in followers.items() if follow},
        native=(
            *(tree.stored.keys() - tree.values.keys()),
            *(f"the attributes of {each}" for each in described),
        ),
    )


def _record_group(tree: Tree, reading: Reading) -> str:
    data = [place for place, variable in tree.stored.items() if variable.dims != (place,)]
    if reading.var and any(map(parent, data)):
        groups = set(map(parent, data))
        for name in reading.var:
            found = [place for place in data if name.strip("/") in (place, leaf(place))]
            if not found:
                raise KoopmanError(f"there is no variable '{name}' for --var. It has: {listing(data)}.")
            groups &= set(map(parent, found))
        if not groups:
            raise KoopmanError("the variables given to --var must all be in one group.")
    else:
        clocks = {place for place, each in tree.stored.items() if names_time(leaf(place)) or is_marked(each)}
        dims = {tree.stored[place].dims[0] for place in clocks if tree.stored[place].ndim}
        timed = [
            place
            for place in data
            if place not in clocks and not place.endswith(("_bnds", "_bounds"))
            if any(dim in dims or names_time(leaf(str(dim))) for dim in tree.stored[place].dims)
        ]
        groups = set(map(parent, timed or data))
    if len(groups) > 1 and "" not in groups:
        raise KoopmanError(f"it has several groups. Choose with --var from: {listing(data)}.")
    return min(groups, default="")


def _short_names(tree: Tree, group: str) -> dict[str, str]:
    """Paths by name. What can be seen from `group` goes by its own name, and the rest by its path."""
    places = dict.fromkeys([*tree.stored, *(str(dim) for each in tree.stored.values() for dim in each.dims)])
    paths: dict[str, str] = {}
    for above in ancestors(group):
        paths = {leaf(place): place for place in places if parent(place) == above} | paths
    seen = set(paths.values())
    return paths | {place if "/" in place else f"/{place}": place for place in places if place not in seen}


def _vectors(dataset: xr.Dataset, dim: Any, but: Any = ()) -> dict[str, xr.Variable]:
    return {
        str(name): each for name, each in dataset.variables.items() if each.dims == (dim,) and name not in but
    }


def _time(dataset: xr.Dataset, names: list[str], reading: Reading) -> tuple[str, str, Stamps | None]:
    """The time dimension, its coordinate, and the dates if they had to be read from text or digits."""
    if not names:
        raise KoopmanError(f"it has no variable of numbers to work on. It has: {listing(dataset.variables)}.")
    asked = [leaf(name) for name in reading.var]
    # A time vector that no attribute ties to the data is still a time vector.
    loose = [name for name, array in dataset.data_vars.items() if array.ndim == 1 and name not in asked]
    dim = time = None
    is_told = reading.time is not None or reading.time_axis is not None
    with suppress(*[KoopmanError][is_told:]):
        dim, time = find_time(dataset.set_coords(loose), names, reading.time, reading.time_axis)
    is_known = time is not None and (is_told or names_time(time) or is_marked(dataset[time]))
    dims = list(dict.fromkeys(str(each) for name in names for each in dataset[name].dims))
    for each in [str(dim)] if is_known else dims:
        if stamps := vector_stamps(_vectors(dataset, each, asked), reading, time if is_known else None):
            first, *others = stamps.columns
            return each, unused("time", dataset.variables) if others else first, stamps
    if dim is None or time is None or not (is_known or reading.dt):
        raise KoopmanError(
            f"cannot tell which of the axes {listing(dims)} is time. Name it with --time or --time-axis."
        )
    return dim, time, None


def _measurements(dataset: xr.Dataset, names: list[str]) -> list[str]:
    """Not flags, error estimates or, beside a field, bookkeeping along time."""
    ancillary = {
        name for array in dataset.values() for name in str(array.attrs.get("ancillary_variables", "")).split()
    }
    names = [name for name in names if name not in ancillary]
    found = [name for name in names if measures(name, dataset.variables[name])]
    found = found or [name for name in names if len(names) == 1 and dataset[name].dtype.kind != "b"]
    return [name for name in found if dataset[name].ndim > 1] or found
