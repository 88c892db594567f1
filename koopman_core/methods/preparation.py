"""From a record to the states that a method is fitted on, and the frame that leads back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.states import States
from koopman_core.series.basis import Basis
from koopman_core.series.build import as_series
from koopman_core.series.clock import Clock
from koopman_core.series.layout import Layout
from koopman_core.series.reduction import reduce_snapshots
from koopman_core.series.series import Series

FEWEST_SNAPSHOTS = 3


@dataclass(frozen=True)
class Frame:
    """What turns coordinates and steps back into the user's sensors, times and labels."""

    basis: Basis
    clock: Clock
    layout: Layout


def prepare(
    series: Series, resolved_rank: int | None = None, keep_sensors: bool = False
) -> tuple[States, Frame]:
    coverage = series.coverage
    if coverage.holes:
        raise KoopmanError(
            f"{coverage.holes} entries are missing from otherwise observed snapshots; "
            "fill them first with kc.reconstruct"
        )
    series = series.subset(coverage.rows)
    if len(series.times) < FEWEST_SNAPSHOTS:
        raise KoopmanError(
            f"at least {FEWEST_SNAPSHOTS} snapshots are needed, and there are {len(series.times)}"
        )
    reduction = reduce_snapshots(
        series.snapshots, coverage.sensors, series.factors, resolved_rank, keep_sensors
    )
    first = series.steps[0]
    clock = replace(series.clock, start=series.clock.start + first * series.clock.dt)
    run = np.concatenate([[0], np.cumsum(np.diff(series.run) > 0)])
    states = States(
        reduction.coordinates, series.steps - first, run, clock.dt, series.on_grid, reduction.resolution
    )
    return states, Frame(reduction.basis, clock, series.layout)


def prepare_pairs(
    x: Any, y: Any, weights: Any, dt: float, resolved_rank: int | None, keep_sensors: bool
) -> tuple[States, Frame]:
    """Each pair becomes a run of two snapshots."""
    x, y = np.asarray(x), np.asarray(y)
    if x.shape != y.shape or not x.ndim:
        raise KoopmanError(f"x and y must have the same shape, pairs first, not {x.shape} and {y.shape}")
    series = as_series(np.stack([x, y], axis=1).reshape(-1, *x.shape[1:]), dt=dt, scale="none")
    if not series.coverage.rows.all():
        raise KoopmanError("some pairs have missing values; leave them out")
    states, frame = prepare(series, resolved_rank, keep_sensors)
    if weights is not None:
        weights = np.asarray(weights, float)
        if weights.shape != (len(x),) or not (weights >= 0).all():
            raise KoopmanError(
                f"the weights must be {len(x)} numbers that are not negative, one for each pair"
            )
        weights = np.repeat(weights, 2)
    run, steps = np.divmod(np.arange(2 * len(x)), 2)
    return replace(states, steps=steps.astype(float), run=run, weights=weights), frame
