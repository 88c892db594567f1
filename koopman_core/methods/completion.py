"""Filling a record's holes by themselves, for those who need whole snapshots: at once, or tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from koopman_core.methods.candidates import automatic
from koopman_core.methods.local_kriging import LocalCovariance
from koopman_core.methods.low_rank import time_basis
from koopman_core.methods.smooth_spectra import MapSpectra
from koopman_core.selection.engine import answer
from koopman_core.selection.ensemble import FittedEnsemble
from koopman_core.selection.estimator import Prediction
from koopman_core.selection.folds import hole_gaps
from koopman_core.selection.report import Report
from koopman_core.series.basis import SensorBasis
from koopman_core.series.coordinates import Coordinates, keeps_sensors, sampled_ranges
from koopman_core.series.observations import Observations, Query
from koopman_core.series.reduction import Reduction
from koopman_core.series.scratch import Spill
from koopman_core.series.series import Series
from koopman_core.series.snapshots import Snapshots
from koopman_core.series.standardising import (
    Group,
    Patch,
    Scale,
    Scaling,
    amount_sensors,
    groups_of,
    scale_of,
    standardise,
)
from koopman_core.series.tiles import Tile, sample_record, tiles_of, with_halo

# A wide record of more real numbers is filled in tiles. Size alone decides, so that the answer does not
# depend on how the record is stored.
WHOLE_ENTRIES = 2_500_000

Fill = Callable[[slice], tuple[np.ndarray, ...]]


@dataclass(frozen=True, eq=False)
class Completion:
    series: Series  # whose every snapshot is complete
    fill: Fill | None = None  # (time, sensor) values and standard deviations; None if there were no holes
    reports: tuple[Report, ...] = ()
    reductions: dict[tuple[int | None, bool], Reduction] = field(default_factory=dict)  # shared by methods

    def variance(self) -> np.ndarray | None:
        """(time,) the sum of the filled values' variances, as a fit weighs the sensors."""
        if self.fill is None:
            return None
        series, sensors = self.series, self.series.layout.sensors
        ranges = [slice(0, sensors)] if series.snapshots.in_memory else sampled_ranges(series.layout)
        factors = np.ones(sensors) if series.factors is None else series.factors
        with np.errstate(over="ignore"):
            total = sum(np.nansum((self.fill(part)[1] * factors[part]) ** 2, axis=1) for part in ranges)
        return np.asarray(total * sensors / sum(part.stop - part.start for part in ranges))


def completed(series: Series, seed: int) -> Completion:
    """The times at which anything was observed, with their holes filled by `auto`."""
    observed = series.subset(series.coverage.rows)
    if not series.coverage.holes:
        return Completion(observed)
    stored = observed.snapshots
    is_whole = (
        keeps_sensors(observed) or np.prod(stored.shape) * (1 + (stored.dtype.kind == "c")) <= WHOLE_ENTRIES
    )
    fill, reports = (_at_once if is_whole else _by_tiles)(observed, seed)
    if is_whole or stored.in_memory:
        values, std = fill(slice(0, stored.shape[1]))
        fill, snapshots = partial(_slices, values, std), Snapshots.of(values)
    else:
        fill = Spill(fill, stored)
        snapshots = replace(stored, read=lambda columns: fill(columns)[0])
    whole = observed.with_snapshots(snapshots, replace(observed.coverage, holes=0))
    return Completion(whole, fill, tuple(reports))


def _slices(values: np.ndarray, std: np.ndarray, columns: slice) -> tuple[np.ndarray, np.ndarray]:
    return values[:, columns], std[:, columns]


def merged(
    raw: np.ndarray, scaling: Scaling, query: Query, found: Prediction
) -> tuple[np.ndarray, np.ndarray]:
    """`raw` with its missing values filled, and their deviations. Both stay NaN at a sensor without any."""
    mean, std = np.zeros((2, len(raw), len(scaling.unit)), scaling.unit.dtype)
    mean[query], std[query] = found.mean, np.sqrt(found.variance if found.variance is not None else 1)
    missing = np.isnan(raw)
    values = np.where(missing, scaling.values(mean), raw).astype(raw.dtype, copy=False)
    amounts = amount_sensors(raw)
    values[:, amounts] = np.maximum(values[:, amounts], 0)
    std = scaling.std(std).astype(values.real.dtype, copy=False)
    # Nothing that varies is known better than it can be stored.
    np.maximum(std, np.finfo(raw.dtype).eps * np.abs(values), out=std, where=std > 0)
    std[:, missing.all(axis=0)] = np.nan
    return values, std


def _at_once(series: Series, seed: int) -> tuple[Fill, list[Report]]:
    coordinates = Coordinates.of_sensors(series)
    query = Query.where(coordinates.data.missing)
    found, reports = answer(coordinates.data, query, partial(automatic, seed=seed), seed)
    fill = partial(_slices, *merged(series.snapshots.load(), coordinates.scaling, query, found))
    return fill, [report.in_sensors(coordinates) for report in reports]


def _by_tiles(series: Series, seed: int) -> tuple[Fill, list[Report]]:
    """One ensemble is learned from a sample, and applied to each tile when it is first asked for."""
    snapshots, groups = series.snapshots, groups_of(series.layout)
    times, sensors = snapshots.shape
    tiles = tiles_of(groups, times * (1 + (snapshots.dtype.kind == "c")))
    sample = sample_record(snapshots, tiles, np.random.default_rng(seed))
    scales = {
        number: scale_of(
            group, [p for p in sample.patches + sample.scattered if p.group == number], series.factors
        )
        for number, group in enumerate(groups)
    }
    template = Observations(np.empty((times, 0)), series.steps, series.run, share=0.5)
    if not sample.patches:  # only constant sensors have holes
        return _Tiled(snapshots, groups, tiles, scales, template, None, None), []
    values, fields, scaling = standardise(sample.patches, scales, np.dtype(float))
    others = standardise(sample.scattered, scales, np.dtype(float))[0] if sample.scattered else None
    data = replace(template, values=values, fields=fields, is_complex=scaling.is_complex, others=others)
    holes = Query.where(data.missing)
    data = replace(data, share=min(len(holes.rows) / (1 + scaling.is_complex) / sample.holes, 0.99))
    ensemble, report = automatic("holes", seed).learn(hole_gaps(data, holes, seed))
    everything = SensorBasis(np.ones(len(sample.sensors), bool), None)
    report = report.in_sensors(Coordinates(data, scaling, everything, series.layout))
    report = replace(
        report, columns=sample.sensors, wanted=report.wanted * sample.holes / report.wanted.sum()
    )
    return _Tiled(snapshots, groups, tiles, scales, template, ensemble, data.shared(time_basis)), [report]


@dataclass(frozen=True, eq=False)
class _Tiled:
    snapshots: Snapshots
    groups: list[Group]
    tiles: list[Tile]
    scales: dict[int, Scale]
    template: Observations
    ensemble: FittedEnsemble | None
    basis: object  # the low rank's modes in time, which one tile alone would estimate worse
    latest: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def __call__(self, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        start, stop, _ = columns.indices(self.snapshots.shape[1])
        values = np.empty((self.snapshots.shape[0], max(stop - start, 0)), self.snapshots.dtype)
        std = np.empty(values.shape, values.real.dtype)
        for tile in self.tiles:
            first = tile.columns.start
            low, high = max(start, first), min(stop, tile.columns.stop)
            if low < high:
                for whole, part in zip((values, std), self._tile(tile), strict=True):
                    whole[:, low - start : high - start] = part[:, low - first : high - first]
        return values, std

    def _tile(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """The latest is kept, since the next block usually starts in it."""
        result = self.latest.get(tile.columns.start)
        if result is None:
            self.latest.clear()
            result = self.latest[tile.columns.start] = self._compute(tile)
        return result

    def _compute(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        members = self.ensemble.members if self.ensemble else ()
        looks_around = any(isinstance(member, LocalCovariance | MapSpectra) for member in members)
        span = with_halo(tile, self.groups[tile.group]) if looks_around else tile.columns
        raw = self.snapshots.read(span)
        patch = Patch(tile.group, raw.reshape(len(raw), -1, *tile.slab))
        values, fields, scaling = standardise([patch], self.scales, np.finfo(raw.dtype).dtype)
        given = replace(self.template, values=values, fields=fields, is_complex=scaling.is_complex)
        given.memo[time_basis] = self.basis
        core = slice(tile.columns.start - span.start, tile.columns.stop - span.start)
        inside = np.zeros(raw.shape[1], bool)
        inside[core] = True
        query = Query.where(given.missing & np.tile(inside, len(fields)))
        found = Prediction(np.zeros(len(query.rows)))
        if self.ensemble and len(query.rows):
            found = self.ensemble.predict(given, query)
        values, std = merged(raw, scaling, query, found)
        return values[:, core], std[:, core]
