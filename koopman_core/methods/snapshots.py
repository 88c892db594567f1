"""Whole snapshots, for the estimators that cannot take holes. What was guessed keeps its variance."""

import numpy as np

from koopman_core.methods.low_rank import first_guess
from koopman_core.methods.states import States
from koopman_core.numerics.gram import principal_axes
from koopman_core.series.observations import Observations, Query
from koopman_core.series.standardising import sensor_columns


def snapshot_cost(given: Observations, query: Query, seconds: float) -> float:
    """`seconds`, unless the wanted entries are holes in a table that is hardly ever whole.

    The other sensors then say more than any model of whole snapshots could.
    """
    is_of_use = len(given.live) <= 12 or given.complete.mean() > 0.1 or not given.coverage[query.rows[0]]
    return seconds if is_of_use and given.share == 1 else np.inf


def completed_rows(data: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows that have any value, their live columns, and each row's mean variance unless all are exact."""
    rows = np.flatnonzero(data.coverage)
    if not data.has_holes:
        values = data.values if len(rows) == len(data) else data.values[rows]
        values = values if len(data.live) == values.shape[1] else values[:, data.live]
        return rows, values, None if data.variance is None else data.variance[rows]
    values, variance = (matrix[np.ix_(rows, data.live)] for matrix in data.shared(first_guess))
    return rows, values, variance.mean(axis=1)


def reliable_rows(data: Observations) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn settings from, and their live columns: the whole ones, unless they are too few."""
    rows = np.flatnonzero(data.complete)
    if data.has_holes and len(rows) >= max(min(0.2 * np.count_nonzero(data.coverage), 200), 8):
        return rows, data.values[np.ix_(rows, data.live)]
    rows, values, variance = completed_rows(data)
    kept = slice(None) if variance is None else variance <= 3 * np.median(variance)
    return rows[kept], values[kept]


def as_states(data: Observations, centred: bool = True, unbroken: bool = False) -> States:
    """The reliable rows, as the Koopman methods take them. `unbroken` ones lack only the very uncertain."""
    rows, values, variance = completed_rows(data) if unbroken else (*reliable_rows(data), None)
    values = values if centred else values + np.broadcast_to(data.offset, data.counts.shape)[data.live]
    states = States(
        sensor_columns(values, data.is_complex),
        data.steps[rows],
        data.run[rows],
        1.0,
        data.on_grid,
        data.resolution,
    )
    return states.reliable(variance)


def unit_scores(values: np.ndarray) -> np.ndarray:
    """Principal components of the fluctuation, with a total energy of 1."""
    centred = values - values.mean(axis=0)
    return centred @ principal_axes(centred) / max(float(np.linalg.norm(centred)), 1e-300)
