"""Work on every n-th row of a finely sampled record, and interpolate the answer back."""

import numpy as np

from koopman_core.methods.flow.grid import Grid

SPLINE_DEGREE = 7


def thinned(record: Grid, step: int, averaged: bool) -> Grid:
    """With `averaged`, a kept row is the mean of the rows around it; `step` is then odd."""
    rows = np.flatnonzero((np.arange(len(record.run)) - record.run_limits[0]) % step == 0)
    if not averaged:
        return Grid.of(record.values[rows], record.run[rows])
    first, after = (limit[rows, None] for limit in record.run_limits)
    around = (rows[:, None] + np.arange(step) - step // 2).clip(first, after - 1)
    sums, counts = record.zeroed[around].sum(axis=1), record.observed[around].sum(axis=1)
    return Grid.of(sums / np.where(3 * counts > step, counts, np.nan), record.run[rows])


def restored(coarse: np.ndarray, record: Grid, step: int, degree: int = SPLINE_DEGREE) -> np.ndarray:
    """Values at the rows of the thinned record, interpolated to all rows of `record`."""
    if step == 1:
        return coarse
    from scipy.interpolate import make_interp_spline

    parts, taken = [], 0
    for run in record.runs():
        rows = np.arange(run.stop - run.start)
        nodes = rows[::step]
        values = coarse[taken : taken + len(nodes)]
        taken += len(nodes)
        if len(nodes) == 1:
            parts.append(values.repeat(len(rows), axis=0))
        else:
            parts.append(make_interp_spline(nodes, values, min(degree, len(nodes) - 1))(rows))
    return np.concatenate(parts)
