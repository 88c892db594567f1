"""Forecasts with error bars: the engine's forecaster, the end of its record, and the way back to sensors."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.selection.engine import Choice, Forecaster
from koopman_core.selection.folds import recent
from koopman_core.series.basis import SensorBasis
from koopman_core.series.coordinates import Coordinates
from koopman_core.series.observations import Moments, Observations, Query
from koopman_core.series.snapshots import Snapshots
from koopman_core.series.standardising import amount_sensors

MOST_STEPS = 10_000_000


def check_steps(steps: int) -> None:
    if not isinstance(steps, int | np.integer) or not 1 <= steps <= MOST_STEPS:
        raise KoopmanError(
            f"the number of steps must be a whole number from 1 to {MOST_STEPS:,}, not {steps}"
        )


@dataclass(frozen=True, eq=False)
class Outlook:
    forecaster: Forecaster
    coordinates: Coordinates  # whose data is only what a forecast is given
    amounts: np.ndarray  # the sensors that cannot be negative

    @classmethod
    def learn(cls, coordinates: Coordinates, choice: Choice) -> "Outlook":
        data, amounts = coordinates.data, np.zeros(0, int)
        if data.fields:
            amounts = amount_sensors(coordinates.scaling.values(data.values).round(12))
        return cls(Forecaster.learn(data, choice), replace(coordinates, data=recent(data)), amounts)

    def band_only(self) -> "Outlook":
        """For a model that makes its own forecasts. Its band needs nothing of the record but its end."""
        data = self.coordinates.data.subset(slice(-1, None))
        return replace(
            self, forecaster=self.forecaster.band_only(), coordinates=replace(self.coordinates, data=data)
        )

    def past(self) -> tuple[Snapshots, np.ndarray]:
        """The end of the record that forecasts start from, and its steps."""
        coordinates = self.coordinates
        return coordinates.basis.lift(
            coordinates.scaling.values(coordinates.data.values)
        ), coordinates.data.steps

    def given(self, sensors: np.ndarray, steps: np.ndarray) -> Observations:
        """Another stretch of record, (row, sensor), as this one's columns."""
        coordinates = self.coordinates
        if np.isinf(sensors).any():
            raise KoopmanError("the start state has infinite values")
        values = coordinates.basis.project(sensors)
        values = coordinates.scaling.standardised(values + 0j if coordinates.scaling.is_complex else values)
        data = replace(
            coordinates.data, values=values, steps=steps, run=np.zeros(len(steps), int), variance=None
        )
        if len(data.live) < coordinates.scaling.varies.sum() or (data.has_holes and not data.fields):
            raise KoopmanError("the start state has missing values; give each sensor at least one")
        return data

    def forecast(self, steps: np.ndarray, given: Observations | None = None) -> tuple[Snapshots, Snapshots]:
        """The values and standard deviations at later `steps` of the record, or of `given`."""
        coordinates = self.coordinates
        past = coordinates.data if given is None else given
        extended, rows = past.including(Moments(steps, np.full(len(steps), past.run[-1])))
        live = np.flatnonzero(coordinates.scaling.varies)
        query = Query(np.repeat(rows, len(live)), np.tile(live, len(rows)))
        mean, variance = np.zeros((2, len(rows), len(coordinates.scaling.varies)))
        found = self.forecaster.predict(extended, query)
        mean[:, live], variance[:, live] = np.reshape(np.array(found), (2, len(rows), -1))
        if not np.isfinite(mean).all():
            raise KoopmanError("the forecast diverges; ask for fewer steps")
        basis, values, std = (
            coordinates.basis,
            coordinates.scaling.values(mean),
            coordinates.scaling.std(np.sqrt(variance)),
        )
        values[:, self.amounts] = np.maximum(values[:, self.amounts], 0)
        if isinstance(basis, SensorBasis):
            return basis.lift(values), basis.lift(np.where(np.isnan(values), np.nan, std))
        stored, spread = basis.snapshots, basis.spreader(std)
        dtype = np.finfo(stored.dtype).dtype
        return basis.lift(values), stored.derived(
            len(rows), dtype, lambda part: spread(stored.read(part), part)
        )
