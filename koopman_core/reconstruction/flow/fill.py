"""Fill a record with settings that are already chosen."""

import numpy as np

from koopman_core.reconstruction.flow.kernel_map import fit_map
from koopman_core.reconstruction.flow.paths import PathFinder, bounds_of, interpolated
from koopman_core.reconstruction.flow.record import Record, joined_ranges
from koopman_core.reconstruction.flow.settings import FlowSettings
from koopman_core.reconstruction.flow.thinning import restored, thinned

TRIES = 8
LARGEST_STD = 1.5


def fill_with_flow(
    settings: FlowSettings, values: np.ndarray, run: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The filled values and their standard deviations, noise included, each in the shape of `values`.

    The map is fitted to `values` alone. Observed rows come back untouched, with a deviation of zero.
    """
    seen = np.isfinite(values).all(axis=1)
    if seen.all() or not seen.any():
        return np.where(seen[:, None], values, 0), np.where(
            seen[:, None], 0 * seen[:, None], settings.scale
        ) + np.zeros(values.shape)
    mean = values[seen].mean(axis=0)
    record = Record((values - mean) / settings.scale, run)
    filled, std = _fill(settings, thinned(record, settings.thinning, settings.averaged))
    filled = restored(filled, record, settings.thinning).clip(*bounds_of(record))
    noise = settings.errors.noise * np.sqrt(settings.thinning if settings.averaged else 1)
    std = np.hypot(restored(std, record, settings.thinning, degree=1), noise).clip(max=LARGEST_STD)
    return (
        np.where(seen[:, None], values, mean + filled * settings.scale),
        np.where(seen[:, None], 0, std * settings.scale),
    )


def _fill(settings: FlowSettings, record: Record) -> tuple[np.ndarray, np.ndarray]:
    # A gap with too little history before it is entered from its far end, with a map of reversed time.
    starts, stops = record.stretches(record.in_gaps_over(settings.short_gap))
    first, after = (limit[starts] for limit in record.run_limits)
    early = (starts - first < settings.form.reach) & (after - stops > starts - first)
    backward = np.zeros(len(record.run), bool)
    backward[joined_ranges(starts[early], stops[early])] = True
    filled, std = _fill_forward(settings, record, ~record.seen & ~backward)
    if backward.any():
        values, deviations = _fill_forward(settings, record.reversed(), backward[::-1])
        filled[backward], std[backward] = values[::-1][backward], deviations[::-1][backward]
    filled[record.seen], std[record.seen] = record.values[record.seen], 0
    return filled, std


def _fill_forward(
    settings: FlowSettings, record: Record, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    guess, flow = interpolated(record), fit_map(settings.form, record)
    if flow is None:
        return guess, np.ones_like(guess)
    return PathFinder(settings, flow, record, guess).refitted().fill(wanted, TRIES)
