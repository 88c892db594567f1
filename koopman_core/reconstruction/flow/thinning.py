"""Work on every n-th row of a finely sampled record, and interpolate the answer back."""

import numpy as np
from scipy.interpolate import make_interp_spline

from koopman_core.reconstruction.flow.record import Record

SPLINE_DEGREE = 7


def thinned(record: Record, step: int, averaged: bool) -> Record:
    """With `averaged`, a kept row is the mean of the rows around it; `step` is then odd."""
    rows = np.flatnonzero((np.arange(len(record.run)) - record.run_limits[0]) % step == 0)
    if not averaged:
        return Record(record.values[rows], record.run[rows])
    first, after = (limit[rows, None] for limit in record.run_limits)
    around = (rows[:, None] + np.arange(step) - step // 2).clip(first, after - 1)
    seen = record.seen[around]
    sums = np.where(seen[:, :, None], record.values[around], 0).sum(axis=1)
    counts = seen.sum(axis=1, keepdims=True)
    return Record(sums / np.where(3 * counts > step, counts, np.nan), record.run[rows])


def restored(coarse: np.ndarray, record: Record, step: int, degree: int = SPLINE_DEGREE) -> np.ndarray:
    """Values at the rows of the thinned record, interpolated to all rows of `record`."""
    if step == 1:
        return coarse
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
