"""A record's holes and wanted times, through the engine, as blocks of sensors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.candidates import choice_for, moves_in_steps
from koopman_core.methods.completion import Completion, completed, merged
from koopman_core.methods.interpolation import Spline
from koopman_core.methods.preparation import coordinates_for, works_on_sensors
from koopman_core.selection.engine import answer
from koopman_core.selection.report import Report
from koopman_core.series.basis import Combiner, SensorBasis
from koopman_core.series.coordinates import Coordinates
from koopman_core.series.observations import Moments, Query
from koopman_core.series.reduction import LONGEST_GRAM
from koopman_core.series.series import Series
from koopman_core.series.standardising import amount_sensors, real_columns, sensor_columns

# For some sensors: their values and deviations at the observed times (None: all 0), and at the wanted ones.
Block = tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Filling:
    block: Callable[[slice], Block]
    reports: list[Report]


def fill(series: Series, wanted: Moments, method: Any, seed: int, holes: Completion | None = None) -> Filling:
    """`series` has only observed times, and `wanted` none of them. `holes` is its completion, if known."""
    if len(wanted.steps):
        if (longest := np.bincount(series.run).max()) < 3:
            raise KoopmanError(f"at least 3 observed snapshots are needed, and there are {longest}")
        if not np.isin(wanted.run, series.run).all():
            raise KoopmanError("one of the runs has no observed value at all; leave it out")
        if works_on_sensors(series, method):
            return _together(series, wanted, method, seed)
    holes = holes or completed(series, seed)

    def observed(columns: slice) -> tuple[np.ndarray, Any]:
        values, std = holes.fill(columns) if holes.fill else (series.snapshots.read(columns), None)
        return values, std

    if not len(wanted.steps):
        return Filling(
            lambda columns: (*(own := observed(columns)), own[0][:0], own[0][:0].real), list(holes.reports)
        )
    last = series.steps[np.searchsorted(series.run, wanted.run, side="right") - 1]
    coordinates = coordinates_for(holes, method, forecasts=bool((wanted.steps > last).any()))
    given, rows = coordinates.data.including(wanted)
    if moves_in_steps(method) and not given.on_grid:
        raise KoopmanError(
            f"{method.name} moves in whole steps, and these times lie between them; use auto or optdmd"
        )
    found, reports = answer(given, Query.where(given.missing), choice_for(method), seed)
    if not np.isfinite(found.mean).all():
        raise KoopmanError(f"{method.name} diverges at these times; try the method kriging")
    mean, variance = (np.reshape(part, (len(rows), -1)) for part in np.array(found))
    (values_of, std_of), left_out = coordinates.lifters(mean, np.sqrt(variance)), _truncation(coordinates)
    if method.name == "pchip":  # the one interpolant that a rotation of the sensors would change
        values_of = partial(_by_sensor, method, Moments(series.steps, series.run), wanted)

    def block(columns: slice) -> Block:
        own, own_std = observed(columns)
        values, std = (
            np.array(values_of(own, columns), own.dtype),
            np.array(std_of(own, columns), own.real.dtype),
        )
        if left_out:
            np.hypot(std, left_out(own, columns), out=std)
        constant = np.flatnonzero(own[0] == own[-1])
        constant = constant[(own[:, constant] == own[0, constant]).all(axis=0)]
        values[:, constant], std[:, constant] = own[0, constant], 0
        amounts = amount_sensors(own)
        values[:, amounts] = np.maximum(values[:, amounts], 0)
        return own, own_std, values, std

    return Filling(block, [*holes.reports, *(report.in_sensors(coordinates) for report in reports)])


def _by_sensor(spline: Spline, known: Moments, wanted: Moments, block: np.ndarray, _: slice) -> np.ndarray:
    columns = real_columns(block)
    found = spline.at(known, np.nan_to_num(columns), wanted)
    return sensor_columns(np.where(np.isnan(columns[0]), np.nan, found), np.iscomplexobj(block))


def _together(series: Series, wanted: Moments, method: Any, seed: int) -> Filling:
    """Holes and absent times in one query, so that neither is estimated from guesses at the other."""
    coordinates = Coordinates.of_sensors(series)
    given, rows = coordinates.data.including(wanted)
    query, is_own = Query.where(given.missing), np.ones(len(given), bool)
    found, reports = answer(given, query, choice_for(method), seed)
    if not np.isfinite(found.mean).all():
        raise KoopmanError("the forecast diverges; ask for times nearer to the record")
    is_own[rows] = False
    raw = np.full((len(given), series.layout.sensors), np.nan, series.snapshots.dtype)
    raw[is_own] = series.snapshots.load()
    values, std = merged(raw, coordinates.scaling, query, found)
    return Filling(
        lambda part: (values[is_own, part], std[is_own, part], values[rows, part], std[rows, part]),
        [report.in_sensors(coordinates) for report in reports],
    )


def _truncation(coordinates: Coordinates) -> Combiner | None:
    """For data both long and wide, each sensor's spread in the directions that the reduction left out."""
    data = coordinates.data
    if isinstance(coordinates.basis, SensorBasis) or len(data) <= LONGEST_GRAM:
        return None
    rows = np.linspace(1, len(data) - 1, 100).astype(int)
    kept = coordinates.basis.combiner(coordinates.scaling.values(data.values[rows]))
    return lambda block, columns: np.sqrt(np.mean(np.abs(block[rows] - kept(block, columns)) ** 2, axis=0))
