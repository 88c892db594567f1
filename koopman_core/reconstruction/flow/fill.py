"""Fill a record with settings that are already chosen."""

import numpy as np

from koopman_core.reconstruction.flow.paths import PathFinder, bounds_of, interpolated
from koopman_core.reconstruction.flow.readout import read_out
from koopman_core.reconstruction.flow.record import Record, joined_ranges
from koopman_core.reconstruction.flow.regression import fit_map
from koopman_core.reconstruction.flow.settings import LEAST_ERROR, FlowSettings
from koopman_core.reconstruction.flow.thinning import restored, thinned

TRIES = 8
LOST_STD = 0.2
FALLBACK_PACES = 50  # beyond this, chaos explains the doubt, and a less accurate map would only hide it
HORIZON_PACES = 300
LARGEST_STD = 1.5


def fill_with_flow(
    settings: FlowSettings, values: np.ndarray, run: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The filled values and their standard deviations, noise included, each in the shape of `values`.

    The map is fitted to `values` alone. Observed rows come back untouched, with a deviation of zero.
    """
    seen = np.isfinite(values).all(axis=1)
    if seen.all():
        return values.copy(), np.zeros(values.shape)
    if not seen.any():
        return np.zeros(values.shape), np.ones(values.shape) * settings.scale
    mean = values[seen].mean(axis=0)
    record = Record((values - mean) / settings.scale, run)
    coarse, readout = thinned(record, settings.thinning, settings.averaged), settings.readout
    filled, std = _fill(settings, coarse.coordinates(readout.drives) if readout else coarse)
    # A mean of n rows has 1/n of the noise variance of one.
    std = np.hypot(std, settings.errors.noise * np.sqrt(settings.thinning if settings.averaged else 1))
    if readout:
        filled, std = read_out(readout, coarse, filled, std)
    filled = restored(filled, record, settings.thinning).clip(*bounds_of(record))
    std = restored(std, record, settings.thinning, degree=1).clip(LEAST_ERROR, LARGEST_STD)
    return (
        np.where(seen[:, None], values, mean + filled * settings.scale),
        np.where(seen[:, None], 0, std * settings.scale),
    )


def _fill(settings: FlowSettings, record: Record) -> tuple[np.ndarray, np.ndarray]:
    record, forgotten = _cut_at_horizon(record, HORIZON_PACES * settings.pace)
    wanted = ~record.seen & ~forgotten
    starts, stops = record.stretches(wanted)
    lengths = stops - starts

    def doubt(std: np.ndarray) -> np.ndarray:
        """(time,) the mean deviation over each row's gap."""
        means = np.zeros(len(std))
        sums = np.bincount(np.repeat(np.arange(len(lengths)), lengths), std[wanted].mean(axis=1))
        means[wanted] = np.repeat(sums / lengths, lengths)
        return means

    filled, std = _fill_either_way(settings, record, wanted)
    short = wanted & ~record.in_gaps_over(FALLBACK_PACES * settings.pace)
    for fallback in settings.fallbacks:
        lost = short & (doubt(std) > min(LOST_STD, 100 * fallback.errors.model.mean()))
        other, other_std = _fill_either_way(fallback, record, lost)
        surer = lost & (doubt(other_std) < doubt(std) / 2)
        filled[surer], std[surer] = other[surer], other_std[surer]
    filled /= 1 + (std / LARGEST_STD) ** 4  # a path that is less certain than the mean gives way to it
    filled[record.seen], std[record.seen] = record.values[record.seen], 0
    return filled, std


def _cut_at_horizon(record: Record, horizon: int) -> tuple[Record, np.ndarray]:
    """Make a run of each stretch that no observation is near, and flag those. They are left at the mean."""
    rows = np.arange(len(record.run))
    first, after = record.run_limits
    counts = np.r_[0, record.seen.cumsum()]
    forgotten = counts[np.minimum(rows + horizon, after)] == counts[np.maximum(rows - horizon, first)]
    return record.cut_around(forgotten), forgotten


def _fill_either_way(
    settings: FlowSettings, record: Record, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A gap with too little history before it is entered from its far end, with a map of reversed time."""
    starts, stops = record.stretches(wanted & record.in_gaps_over(settings.short_gap))
    first, after = (limit[starts] for limit in record.run_limits)
    early = (starts - first < settings.form.reach) & (after - stops > starts - first)
    backward = np.zeros(len(record.run), bool)
    backward[joined_ranges(starts[early], stops[early])] = True
    filled, std = _fill_forward(settings, record, wanted & ~backward)
    values, deviations = _fill_forward(settings, record.reversed(), backward[::-1])
    filled[backward], std[backward] = values[::-1][backward], deviations[::-1][backward]
    return filled, std


def _fill_forward(
    settings: FlowSettings, record: Record, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if not wanted.any():
        return np.zeros(record.values.shape), np.ones(record.values.shape)
    guess, flow = interpolated(record), fit_map(settings.form, record)
    if flow is None:
        return guess, np.ones_like(guess)
    return PathFinder(settings, flow, record, guess).refitted().fill(wanted, TRIES)
