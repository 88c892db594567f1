"""The CF layouts in which each station has times of its own: as a (time, station) record, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.carry import gather_stored, marked_as_stored
from koopman_core.io.lazy import gather
from koopman_core.io.names import listing
from koopman_core.io.pieces import as_blocked, assembled
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.clock import Clock, clock_for
from koopman_core.series.grid import shared_times
from koopman_core.series.labels import is_marked, names_time

OWN_TIMES = "each station's times"  # among the stored variables
MOST_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Stations:
    dim: str
    sample_dim: str
    time: str
    padded_dims: tuple[Any, ...]  # of time(station, obs); empty where the stations share one ragged dimension
    ragged: dict[str, xr.Variable]  # the variable that counts each station's samples, or indexes them
    clock: Clock
    numbers: np.ndarray  # the record's times
    sampled: np.ndarray  # (time, station)
    notes: tuple[str, ...]

    def followers(self) -> dict[str, Any]:
        return {OWN_TIMES: np.asarray}

    def laid_out(self, result: BlockedDataset) -> BlockedDataset:
        """`result` in the input's layout."""
        if self.sample_dim not in result.skeleton.dims:
            return result
        dataset = result.load()
        kept = self._kept(self.clock.numbers(dataset[self.time].values))
        is_indexed = any("instance_dimension" in each.attrs for each in self.ragged.values())
        rows, stations = np.nonzero(kept) if is_indexed else np.nonzero(kept.T)[::-1]
        if is_indexed and OWN_TIMES in dataset:
            order = np.argsort(dataset[OWN_TIMES].values[rows, stations], kind="stable")
            rows, stations = rows[order], stations[order]
        cells, counts = rows * kept.shape[1] + stations, kept.sum(axis=0)
        shape = (len(counts), counts.max()) if self.padded_dims else (len(cells),)
        if self.padded_dims:
            cells, flat = np.full(shape, -1), cells
            cells[np.arange(counts.max()) < counts[:, None]] = flat
        variables = {str(name): variable for name, variable in dataset.variables.items()}
        variables[self.time] = variables.pop(
            OWN_TIMES, variables[self.time].set_dims({self.sample_dim: len(kept), self.dim: len(counts)})
        )
        for name, variable in variables.items():
            if self.sample_dim in variable.dims:
                dims = (self.dim, self.sample_dim)[not self.padded_dims :]
                axes = self.padded_dims if name == self.time and self.padded_dims else variable.dims
                picked = _picked(variable, (self.sample_dim, self.dim), cells.reshape(shape), dims)
                variables[name] = picked.transpose(*(dim for dim in axes if dim in picked.dims))
        for name, old in self.ragged.items():
            values = stations if is_indexed else counts
            dtype = old.dtype if values.max() <= np.iinfo(old.dtype).max else np.int32
            variables[name] = xr.Variable(old.dims, values.astype(dtype), old.attrs, {"as_stored": True})
        return as_blocked(assembled(variables, dataset.coords, dataset.attrs), list(result.pending))

    def _kept(self, numbers: np.ndarray) -> np.ndarray:
        """(time, station): a station is not filled beyond its own ends, nor at the finer step of another."""
        kept = np.ones((len(numbers), self.sampled.shape[1]), bool)
        shared = _step(self.numbers)
        within = (numbers >= self.numbers[0]) & (numbers <= self.numbers[-1])
        for station, sampled in enumerate(self.sampled.T):
            own = self.numbers[sampled]
            wanted = (numbers >= own.min(initial=np.inf)) & (numbers <= own.max(initial=-np.inf))
            if len(own) > 1 and _step(own) > 1.5 * shared and _step(numbers) > 0.9 * shared:
                before = own[np.searchsorted(own, numbers, "right") - 1]
                wanted &= (
                    np.abs((numbers - before + _step(own) / 2) % _step(own) - _step(own) / 2) < shared / 4
                )
            kept[within, station] = (wanted | np.isin(numbers, own))[within]
        return kept


def _step(numbers: np.ndarray) -> float:
    return float(np.quantile(np.diff(numbers), 0.25, method="lower")) if len(numbers) > 1 else np.inf


def side_by_side(
    dataset: xr.Dataset, stored: dict[str, xr.Variable], names: list[str], asked: str | None
) -> tuple[xr.Dataset, dict[str, xr.Variable], Stations | None]:
    """The variables with a dimension for the stations and one for the times of any, if they need that."""
    layout = _layout(dataset, names, asked)
    if layout is None:
        return dataset, stored, None
    time, dim, sample_dim, ragged, station = layout
    flat_dims = (sample_dim,) if ragged else (dim, sample_dim)
    labels = dataset.variables[time].transpose(*flat_dims).values.ravel()
    samples = np.flatnonzero(~pd.isna(labels[: len(station)]) & (station >= 0))
    shared = shared_times(labels[samples], station[samples])
    times, row = np.unique(shared, return_inverse=True)
    if len(times) * dataset.sizes[dim] > MOST_ENTRIES:
        raise KoopmanError(
            f"{len(times):,} times of {dataset.sizes[dim]:,} stations are too many. Take a part."
        )
    cells = np.full((len(times), dataset.sizes[dim]), -1)
    cells[row, station[samples]] = samples
    if (twice := cells[row, station[samples]] != samples).any():
        at = samples[twice.argmax()]
        raise KoopmanError(f"station {station[at]} has the time {labels[at]} twice. Remove one.")

    def spread(variables: Any, cells: np.ndarray, are_stored: bool = True) -> dict[str, xr.Variable]:
        found = {name: each for name, each in variables.items() if sample_dim not in each.dims}
        for name, each in variables.items():
            if {*flat_dims} <= {*each.dims}:
                picked = _picked(
                    marked_as_stored(each) if are_stored else each, flat_dims, cells, (sample_dim, dim)
                )
                found[name] = picked if ragged else picked.transpose(*each.dims)
        return {name: each for name, each in found.items() if name != ragged}

    variables, raw = spread(dataset.variables, cells, False), spread(stored, cells)
    variables[time] = xr.Variable(sample_dim, times, dataset[time].attrs, dataset[time].encoding)
    punctual = np.zeros(len(times), int)  # a sample for each time, to lend it to the stations without one
    punctual[row[shared == labels[samples]]] = samples[shared == labels[samples]]
    raw[OWN_TIMES] = spread({time: stored[time]}, np.where(cells < 0, punctual[:, None], cells))[time]
    del raw[time]
    lost = [name for name in dataset.variables if name not in (*variables, ragged)]
    clock = clock_for(times, "")
    stations = Stations(
        dim,
        sample_dim,
        time,
        () if ragged else dataset[time].dims,
        {ragged: stored[ragged].load()} if ragged else {},
        clock,
        clock.numbers(times),
        cells >= 0,
        (f"Not copied, since each station has times of its own: {listing(lost)}.",) if lost else (),
    )
    coords = {name: variables.pop(name) for name in (*dataset.coords, time) if name in variables}
    return xr.Dataset(variables, coords, dataset.attrs), raw, stations


def _layout(
    dataset: xr.Dataset, names: list[str], asked: str | None
) -> tuple[str, str, str, str, np.ndarray] | None:
    """The times, the station and sample dimensions, the ragged variable if any, and each sample's station."""
    used = {dim for name in names for dim in dataset[name].dims}
    bounds = {each.attrs.get("bounds") for each in dataset.variables.values()}
    clocks = {
        str(name): each
        for name, each in dataset.variables.items()
        if (name == asked if asked else names_time(str(name)) and name != "T" or is_marked(each))
        if each.ndim and each.size and used >= {*each.dims} and name not in bounds
    }
    for name, each in dataset.variables.items():
        is_count = "sample_dimension" in each.attrs
        other = each.attrs.get("sample_dimension", each.attrs.get("instance_dimension"))
        if each.ndim == 1 and other in dataset.dims:
            dim, sample_dim = (each.dims[0], other) if is_count else (other, each.dims[0])
            values = np.nan_to_num(each.values, nan=is_count - 1).astype(int)
            for time in (time for time in clocks if clocks[time].dims == (sample_dim,)):
                station = np.repeat(np.arange(len(values)), values) if is_count else values
                return time, str(dim), str(sample_dim), str(name), station
    if all(each.ndim == 2 for each in clocks.values()):
        for time in (time for time in clocks if asked or is_marked(clocks[time]) or time.lower() == "time"):
            changes = {dim: _changes(clocks[time], dim) for dim in clocks[time].dims}
            dim, sample_dim = sorted(changes, key=changes.__getitem__)
            station = np.repeat(np.arange(dataset.sizes[dim]), dataset.sizes[sample_dim])
            return time, str(dim), str(sample_dim), "", station
    return None


def _changes(times: xr.Variable, dim: Any) -> tuple[bool, int]:
    """Whether the times always advance along `dim`, and its length."""
    lines = times.transpose(..., dim).values
    given = (line[~pd.isna(line)] for line in lines[:100])
    return all((line[1:] > line[:-1]).all() for line in given), lines.shape[1]


def _picked(
    variable: xr.Variable, dims: tuple[str, ...], cells: np.ndarray, new_dims: tuple[str, ...]
) -> xr.Variable:
    """The entries `cells` of `variable`, counted through `dims`; missing at -1."""
    rest = [dim for dim in variable.dims if dim not in dims]
    values = variable.transpose(*dims, *rest).values
    flat = xr.Variable(
        ("cell", *rest), values.reshape(-1, *values.shape[len(dims) :]), variable.attrs, variable.encoding
    )
    rows = cells.ravel()
    flat = gather_stored(flat, "cell", rows) if "as_stored" in flat.encoding else gather([flat], "cell", rows)
    return xr.Variable(
        (*new_dims, *rest), flat.values.reshape(cells.shape + flat.shape[1:]), flat.attrs, flat.encoding
    )
