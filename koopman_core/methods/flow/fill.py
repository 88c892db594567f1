"""Fill a record with settings that are already chosen."""

from dataclasses import dataclass

import numpy as np

from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.paths import PathFinder, bounds_of, interpolated
from koopman_core.methods.flow.readout import fit_reader, read_out
from koopman_core.methods.flow.regression import fit_map
from koopman_core.methods.flow.settings import LEAST_ERROR, FlowSettings
from koopman_core.methods.flow.thinning import restored, thinned
from koopman_core.numerics.windows import joined_ranges

TRIES = 8
LOST_STD = 0.2
FALLBACK_PACES = 50  # beyond this, chaos explains the doubt, and a less accurate map would only hide it
HORIZON_PACES = 300
LARGEST_STD = 1.5


@dataclass(frozen=True, eq=False)
class Maps:
    """What is learned from a record, once the settings are chosen."""

    mean: np.ndarray
    bounds: np.ndarray  # (2, coordinate), standardised
    flow: KernelMap
    reader: KernelMap | None


def _driving(settings: FlowSettings, values: np.ndarray) -> np.ndarray:
    return values[:, settings.readout.drives] if settings.readout else values


def learn_maps(settings: FlowSettings, values: np.ndarray, run: np.ndarray) -> Maps | None:
    """None if the record has too few whole rows."""
    mean = Grid.of(values, run).mean
    record = Grid.of((values - mean) / settings.scale, run)
    coarse, readout = thinned(record, settings.thinning, settings.averaged), settings.readout
    drivers = Grid.of(_driving(settings, coarse.values), coarse.run)
    if coarse.seen.sum() < 4 or (finder := _own_finder(settings, drivers, bounds_of(drivers))) is None:
        return None
    return Maps(mean, bounds_of(record), finder.flow, fit_reader(readout, coarse) if readout else None)


def _own_finder(settings: FlowSettings, record: Grid, bounds: np.ndarray) -> PathFinder | None:
    flow = fit_map(settings.form, record)
    return PathFinder(settings, flow, record, interpolated(record), bounds).refitted() if flow else None


def fill_with_flow(
    settings: FlowSettings, maps: Maps, values: np.ndarray, run: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The filled values and their standard deviations, noise included, each in the shape of `values`.

    Observed entries come back untouched, with a deviation of zero.
    """
    record = Grid.of((values - maps.mean) / settings.scale, run)
    coarse, readout = thinned(record, settings.thinning, settings.averaged), settings.readout
    drivers = Grid.of(_driving(settings, coarse.values), coarse.run)
    own = bounds_of(record)
    bounds = np.array([np.fmin(maps.bounds[0], own[0]), np.fmax(maps.bounds[1], own[1])])
    filled, std = _fill(settings, maps.flow, drivers, _driving(settings, bounds))
    # A mean of n rows has 1/n of the noise variance of one.
    std = np.hypot(std, settings.errors.noise * np.sqrt(settings.thinning if settings.averaged else 1))
    if readout and maps.reader:
        filled, std = read_out(readout, maps.reader, coarse, filled, std)
    filled = restored(filled, record, settings.thinning).clip(*bounds)
    std = restored(std, record, settings.thinning, degree=1).clip(LEAST_ERROR, LARGEST_STD)
    return (
        np.where(record.observed, values, maps.mean + filled * settings.scale),
        np.where(record.observed, 0, std * settings.scale),
    )


def _fill(
    settings: FlowSettings, flow: KernelMap, record: Grid, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    record, forgotten = _cut_at_horizon(record, HORIZON_PACES * settings.pace)
    wanted = ~record.seen & ~forgotten
    starts, stops = record.stretches(wanted)
    lengths = stops - starts

    def gap_std(std: np.ndarray) -> np.ndarray:
        """(time,) the mean deviation over each row's gap."""
        means = np.zeros(len(std))
        sums = np.bincount(np.repeat(np.arange(len(lengths)), lengths), std[wanted].mean(axis=1))
        means[wanted] = np.repeat(sums / lengths, lengths)
        return means

    filled, std = _fill_either_way(settings, flow, record, bounds, wanted)
    short = wanted & ~record.in_gaps_over(FALLBACK_PACES * settings.pace)
    for fallback in settings.fallbacks:
        lost = short & (gap_std(std) > min(LOST_STD, 100 * fallback.errors.model.mean()))
        other, other_std = _fill_either_way(fallback, None, record, bounds, lost)
        surer = lost & (gap_std(other_std) < gap_std(std) / 2)
        filled[surer], std[surer] = other[surer], other_std[surer]
    filled /= 1 + (std / LARGEST_STD) ** 4  # a path that is less certain than the mean gives way to it
    filled[record.observed], std[record.observed] = record.values[record.observed], 0
    return filled, std


def _cut_at_horizon(record: Grid, horizon: int) -> tuple[Grid, np.ndarray]:
    """Make a run of each stretch that no observation is near, and flag those. They are left at the mean."""
    rows = np.arange(len(record.run))
    first, after = record.run_limits
    counts = np.r_[0, (record.coverage > 0).cumsum()]
    forgotten = counts[np.minimum(rows + horizon, after)] == counts[np.maximum(rows - horizon, first)]
    return record.cut_around(forgotten), forgotten


def _fill_either_way(
    settings: FlowSettings, flow: KernelMap | None, record: Grid, bounds: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A gap with too little history before it is entered from its far end, with a map of reversed time."""
    starts, stops = record.stretches(wanted & record.in_gaps_over(settings.short_gap))
    first, after = (limit[starts] for limit in record.run_limits)
    early = (
        (starts - first < settings.form.reach) & (not settings.forecasts) & (after - stops > starts - first)
    )
    backward = np.zeros(len(record.run), bool)
    backward[joined_ranges(starts[early], stops[early])] = True
    filled, std = _fill_forward(settings, flow, record, bounds, wanted & ~backward)
    values, deviations = _fill_forward(settings, None, record.reversed(), bounds, backward[::-1])
    filled[backward], std[backward] = values[::-1][backward], deviations[::-1][backward]
    return filled, std


def _fill_forward(
    settings: FlowSettings, flow: KernelMap | None, record: Grid, bounds: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Without a `flow`, one is fitted to `record`: few gaps need the sturdier or the reversed maps."""
    finder = None
    if wanted.any() and flow:
        finder = PathFinder(settings, flow, record, interpolated(record), bounds)
        finder = (
            finder.smoothed().smoothed()
            if settings.refits or (settings.forecasts and record.has_holes)
            else finder
        )
    elif wanted.any():
        finder = _own_finder(settings, record, bounds)
    return (
        finder.fill(wanted, TRIES)
        if finder
        else (np.zeros(record.values.shape), np.ones(record.values.shape))
    )
