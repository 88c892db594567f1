"""Cheap readings of a standardised record: its pace, its noise, and whether a nonlinear law governs it."""

from dataclasses import replace
from math import comb

import numpy as np

from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.regression import Cases, Examples, Regression
from koopman_core.methods.flow.settings import LEAST_ERROR, MapForm
from koopman_core.numerics.kernels import median_bandwidth
from koopman_core.numerics.windows import evenly
from koopman_core.selection.folds import held_out_blocks

FEWEST_EXAMPLES = 24
MOVED = 0.5


def rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=0))


def typical(residuals: np.ndarray) -> np.ndarray:
    """A standard deviation that ignores the few large residuals at rare states."""
    return np.maximum(1.5 * np.median(abs(residuals), axis=0), LEAST_ERROR)


def pace(record: Grid, metric: np.ndarray) -> int:
    """The steps in which the state moves by a good part of its spread: about a tenth of a cycle."""
    lag = 1
    while True:
        longer = max(lag + 1, round(1.3 * lag))
        changes = record.differences(1, longer, 500)
        if len(changes) < FEWEST_EXAMPLES or np.sum(rms(changes * metric) ** 2) > MOVED * np.sum(metric**2):
            return lag
        lag = longer


def noise_ceiling(record: Grid) -> np.ndarray:
    """(coordinate,) the white noise that would explain all of the differences of high order."""
    ceiling = np.ones(record.values.shape[1])
    for order in (2, 4, 6):
        differences = record.differences(order, 1)
        if len(differences) >= FEWEST_EXAMPLES:
            ceiling = np.minimum(ceiling, rms(differences) / np.sqrt(comb(2 * order, order)))
    return ceiling


def roughness(record: Grid, steps: int) -> np.ndarray:
    """(coordinate,) a generous size for the clean third difference, read at a lag above the noise."""
    lag = max(steps // 3, 1)
    differences = record.differences(3, lag)
    if len(differences) < FEWEST_EXAMPLES:
        return np.full(record.values.shape[1], 10.0)
    return np.maximum(3 * rms(differences) / lag**3, 1e-6)


def split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Three quarters of the rows to train on, and a quarter to test."""
    held_out = held_out_blocks(np.arange(len(rows)), len(rows), 20, (1, 5, 9, 13, 17))
    return rows[~held_out], rows[held_out]


def looks_deterministic(record: Grid, form: MapForm) -> bool:
    """Whether a small kernel map predicts held-out blocks well, and clearly better than a linear one."""
    form = replace(form, centers=50, examples=400)
    rows = record.complete_rows(form.lags)
    if len(rows) < FEWEST_EXAMPLES:
        return False
    training, tested = split(rows)
    examples = Examples.of_changes(form, record, training)
    held_out = Cases.of_changes(form, record, evenly(tested, 200))
    form = replace(form, bandwidth=2 * median_bandwidth(form.kernel, examples.centers))
    affine = np.linalg.lstsq(np.insert(examples.points, 0, 1, axis=1), examples.outputs)[0]
    misses = (
        Regression(form, examples).best_on(held_out, form.metric)[1],
        held_out.outputs - affine[0] - held_out.inputs * form.input_metric @ affine[1:],
    )
    curved, linear = (np.median(np.linalg.norm(miss * form.metric, axis=1)) for miss in misses)
    return bool(curved < 0.75 * linear and curved < 0.3 * np.linalg.norm(form.metric))


def gap_length(record: Grid) -> int:
    """The length of the gap in which the median missing row lies."""
    starts, stops = record.stretches(~record.seen)
    return int(np.median(np.repeat(stops - starts, stops - starts))) if len(starts) else 1
