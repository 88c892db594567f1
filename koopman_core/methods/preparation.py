"""From a record to the states that a method is fitted on, and the frame that leads back."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.outlook import Outlook
from koopman_core.methods.states import States
from koopman_core.series.basis import Basis
from koopman_core.series.build import as_series
from koopman_core.series.clock import Clock
from koopman_core.series.coordinates import Coordinates, keeps_sensors
from koopman_core.series.layout import Layout
from koopman_core.series.reduction import Reduction, reduce_snapshots
from koopman_core.series.series import Series

if TYPE_CHECKING:
    from koopman_core.methods.base import Method
    from koopman_core.methods.completion import Completion

FEWEST_SNAPSHOTS = 3


@dataclass(frozen=True)
class Frame:
    """What turns coordinates and steps back into the user's sensors, times and labels."""

    basis: Basis
    clock: Clock
    layout: Layout
    end: float | None = None  # the step of the record's last row, if that is later than its last value


@dataclass(frozen=True, eq=False)
class Prepared:
    states: States
    frame: Frame
    coordinates: Coordinates  # the same record for the engine, which validates forecasts
    notes: tuple[str, ...] = ()

    def outlook(self, method: "Method") -> Outlook:
        outlook = outlook_of(self.coordinates, method)
        return outlook if method.blends else outlook.band_only()


def outlook_of(coordinates: Coordinates, method: Any) -> Outlook:
    from koopman_core.methods.candidates import choice_for  # whose estimators include the methods

    return Outlook.learn(coordinates, choice_for(method))


def works_on_sensors(series: Series, method: Any) -> bool:
    """Whether the method takes the record as it is, holes and all."""
    return method.blends and keeps_sensors(series)


def check_length(series: Series) -> None:
    if len(series.times) < FEWEST_SNAPSHOTS:
        raise KoopmanError(
            f"at least {FEWEST_SNAPSHOTS} snapshots are needed, and there are {len(series.times)}"
        )


def last_step(series: Series) -> float:
    """Of the last run that has any value. Empty rows count: a forecast starts after them."""
    return float(series.steps[series.run == series.run[series.coverage.rows][-1]][-1])


def _reduction(series: Series, resolved_rank: int | None, keep_sensors: bool) -> Reduction:
    return reduce_snapshots(
        series.snapshots, series.coverage.sensors, series.factors, resolved_rank, keep_sensors
    )


def coordinates_for(holes: "Completion", method: Any, forecasts: bool) -> Coordinates:
    """Of the complete snapshots. Forecasts need the weak directions that `fit` resolves."""
    series = holes.series
    keep = keeps_sensors(series) and not forecasts
    rank = method.resolved_rank() if forecasts and hasattr(method, "resolved_rank") else 1
    if (rank, keep) not in holes.reductions:
        holes.reductions[rank, keep] = _reduction(series, rank, keep)
    # A method's bandwidth is in the record's own units.
    return Coordinates.reduced(
        series, holes.reductions[rank, keep], holes.variance(), None if method.blends else 1.0
    )


def prepare(series: Series, method: "Method") -> Prepared:
    """Holes are filled first. A snapshot that stays very uncertain is left out of the fit."""
    observed = series.subset(series.coverage.rows)
    check_length(observed)
    first = observed.steps[0]
    clock = series.clock.starting_at(first)
    run = np.concatenate([[0], np.cumsum(np.diff(observed.run) > 0)])
    # A model must not follow later changes to the caller's labels.
    layout = replace(series.layout, static=series.layout.static.copy(deep=True))
    observed = replace(observed, steps=observed.steps - first, run=run, layout=layout).with_snapshots(
        observed.snapshots, observed.coverage
    )
    whole, variance, notes = observed, None, []
    if observed.coverage.holes:
        from koopman_core.methods.completion import completed

        holes = completed(observed, getattr(method, "seed", 0))
        whole, variance = holes.series, holes.variance()
        notes.append(f"Filled {observed.coverage.holes:,} missing values first.")
    reduction = _reduction(whole, method.resolved_rank(), method.needs_sensors())
    states = States(reduction.coordinates, whole.steps, run, clock.dt, whole.on_grid, reduction.resolution)
    states = states.reliable(None if variance is None else variance / states.values.shape[1])
    if works_on_sensors(observed, method):
        coordinates = Coordinates.of_sensors(observed)
    else:
        coordinates = Coordinates.reduced(whole, reduction, variance, None if method.blends else 1.0)
    frame = Frame(reduction.basis, clock, layout, last_step(series) - first)
    return Prepared(states, frame, coordinates, tuple(notes))


def prepare_pairs(x: Any, y: Any, weights: Any, dt: float, method: "Method") -> Prepared:
    """Each pair becomes a run of two snapshots."""
    x, y = np.asarray(x), np.asarray(y)
    if x.shape != y.shape or not x.ndim:
        raise KoopmanError(f"x and y must have the same shape, pairs first, not {x.shape} and {y.shape}")
    series = as_series(np.stack([x, y], axis=1).reshape(-1, *x.shape[1:]), dt=dt, scale="none")
    if not series.coverage.rows.all() or series.coverage.holes:
        raise KoopmanError("some pairs have missing values; leave them out")
    run, steps = np.divmod(np.arange(2 * len(x)), 2)
    pairs = replace(series, steps=steps.astype(float), run=run).with_snapshots(
        series.snapshots, series.coverage
    )
    prepared = prepare(pairs, method)
    if weights is not None:
        weights = np.asarray(weights, float)
        if weights.shape != (len(x),) or not (weights >= 0).all():
            raise KoopmanError(
                f"the weights must be {len(x)} numbers that are not negative, one for each pair"
            )
        weights = np.repeat(weights, 2)
    return replace(prepared, states=replace(prepared.states, weights=weights))
