"""A record as Observations, and the way from estimates of their columns back to its sensors."""

from dataclasses import dataclass

import numpy as np

from koopman_core.series.basis import Basis, Combiner, SensorBasis
from koopman_core.series.layout import Layout
from koopman_core.series.observations import Field, Observations
from koopman_core.series.reduction import Reduction, is_narrow
from koopman_core.series.series import Series
from koopman_core.series.standardising import Patch, Scaling, groups_of, real_columns, scale_of, standardise

# Beyond these, principal coordinates are quicker to work in than sensors, and fill as well.
MOST_KEPT_SENSORS, MOST_KEPT_ENTRIES = 2048, 2**20
SAMPLED_RANGES, SAMPLED_WIDTH = 8, 128


def keeps_sensors(series: Series) -> bool:
    rows, sensors = series.snapshots.shape
    return is_narrow(series.snapshots) or (
        sensors <= MOST_KEPT_SENSORS and rows * sensors <= MOST_KEPT_ENTRIES
    )


def sampled_ranges(layout: Layout) -> list[slice]:
    """A few ranges of sensors from all over each variable."""
    ranges = []
    for variable in layout.variables:
        start, stop = variable.columns.start, variable.columns.stop
        count = min(SAMPLED_RANGES, -(-(stop - start) // SAMPLED_WIDTH))
        firsts = start + (np.arange(count) * (stop - start)) // count
        ranges += [slice(first, min(first + SAMPLED_WIDTH, stop)) for first in firsts.tolist()]
    return ranges


@dataclass(frozen=True, eq=False)
class Coordinates:
    data: Observations
    scaling: Scaling
    basis: Basis
    layout: Layout

    @classmethod
    def of_sensors(cls, series: Series) -> "Coordinates":
        """The sensors themselves, holes and all, each variable or column in a unit of its own."""
        raw, groups = series.snapshots.load(), groups_of(series.layout)
        patches = [
            Patch(n, raw[:, group.columns].reshape(-1, *group.shape)) for n, group in enumerate(groups)
        ]
        scales = {n: scale_of(group, [patches[n]], series.factors) for n, group in enumerate(groups)}
        values, fields, scaling = standardise(patches, scales, np.dtype(float))
        precision = max(2 * float(np.finfo(raw.dtype).eps), 2e-15)
        level = np.where(scaling.varies, scaling.mean / scaling.unit, 0)
        resolution = precision * np.sqrt(len(values) * np.sum(1 + level**2))
        data = _observations(series, values, scaling, resolution, fields=fields)
        return cls(data, scaling, SensorBasis(np.ones(raw.shape[1], bool), None), series.layout)

    @classmethod
    def reduced(
        cls, series: Series, reduction: Reduction, variance: np.ndarray | None, unit: float | None = None
    ) -> "Coordinates":
        """Of complete snapshots. `variance` is what filling added to each, summed over its sensors."""
        columns = real_columns(reduction.coordinates)
        mean = columns.mean(axis=0)
        unit = unit or float(np.abs(columns - mean).max()) / 3 or 1.0
        is_complex = np.iscomplexobj(reduction.coordinates)
        scaling = Scaling(mean, np.full(len(mean), unit), np.ones(len(mean), bool), is_complex)
        if variance is not None:
            variance = variance / unit**2 / len(mean)
        count = reduction.coordinates.shape[1]
        parts = (Field(0, start, (count,)) for start in range(0, len(mean), count))
        fields = tuple(parts) if isinstance(reduction.basis, SensorBasis) else ()
        data = _observations(
            series,
            (columns - mean) / unit,
            scaling,
            reduction.resolution / unit,
            variance=variance,
            fields=fields,
        )
        return cls(data, scaling, reduction.basis, series.layout)

    def lifters(self, mean: np.ndarray, std: np.ndarray) -> tuple[Combiner, Combiner]:
        """For (row, column) estimates: each takes a block of the snapshots, and gives (row, sensor)."""
        return self.basis.combiner(self.scaling.values(mean)), self.basis.spreader(self.scaling.std(std))

    def sensor_std(self, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the sensors, or of a sample of a wide record's, and (row, column) `std` at them."""
        if isinstance(self.basis, SensorBasis):
            return np.arange(len(self.basis.live)), self.basis.lift(self.scaling.std(std)).load()
        ranges, stored = sampled_ranges(self.layout), self.basis.snapshots
        numbers = np.concatenate([np.arange(columns.start, columns.stop) for columns in ranges])
        sample = np.hstack([stored.read(columns) for columns in ranges])
        return numbers, self.basis.spreader(self.scaling.std(np.nan_to_num(std)))(sample, slice(None))

    def sensor_counts(self, counts: np.ndarray, sensors: np.ndarray) -> np.ndarray:
        """How many values of each of `sensors` the (column,) `counts` stand for."""
        if isinstance(self.basis, SensorBasis):
            live = np.flatnonzero(self.basis.live)
            return np.bincount(live, counts[: len(live)], len(sensors))
        return np.full(len(sensors), counts.max() * self.layout.sensors / len(sensors))


def _observations(
    series: Series, values: np.ndarray, scaling: Scaling, resolution: float, **more: object
) -> Observations:
    return Observations(
        values,
        series.steps.copy(),
        series.run.copy(),
        offset=np.nan_to_num(scaling.mean / scaling.unit),
        cycles=series.clock.natural_cycles(),
        on_grid=series.on_grid,
        is_complex=scaling.is_complex,
        resolution=float(resolution),
        **more,  # type: ignore[arg-type]
    )
