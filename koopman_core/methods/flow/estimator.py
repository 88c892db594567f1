"""The flow as an estimator: from Observations to a few coordinates on an even grid, and back."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.flow.choice import choose_flow
from koopman_core.methods.flow.fill import Maps, fill_with_flow, learn_maps
from koopman_core.methods.flow.settings import FlowSettings
from koopman_core.methods.snapshots import completed_rows, snapshot_cost
from koopman_core.numerics.gram import principal_axes
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.series.observations import Observations, Query

MOST_COORDINATES = 12
CONTEXT_PACES = 20  # before a forecast's origin; older rows no longer sharpen its start


@dataclass(frozen=True, eq=False)
class Chart:
    """The coordinates are some columns themselves, holes and all, or the live ones times `axes`."""

    columns: np.ndarray
    mean: np.ndarray
    axes: np.ndarray | None

    @classmethod
    def of(cls, data: Observations, like: "Chart | None") -> "Chart":
        """With the coordinates of `like`, but new axes: those would carry a part of the hidden snapshots."""
        if like is not None and like.axes is None:
            return replace(like, mean=data.mean)
        # A column with few values would leave few whole rows to learn from.
        dense = np.flatnonzero(data.counts >= data.counts.max() / 2)
        if like is None and len(dense) <= MOST_COORDINATES:
            return cls(dense, data.mean, None)
        centred = completed_rows(data)[1] - data.mean[data.live]
        axes = principal_axes(centred)[:, :MOST_COORDINATES]
        sizes = np.linalg.norm(centred @ axes, axis=0)
        count = (
            np.count_nonzero(sizes >= 1e-7 * sizes[0])
            if like is None or like.axes is None
            else like.axes.shape[1]
        )
        return cls(data.live, data.mean, np.pad(axes, ((0, 0), (0, MOST_COORDINATES)))[:, :count])

    def gridded(self, data: Observations, spare: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coordinates at every step, with `spare` more after a run; their runs; and the data's rows."""
        firsts = np.array([rows.start for rows in data.runs()])
        run = np.searchsorted(firsts, np.arange(len(data)), side="right") - 1
        elapsed = np.rint(data.steps - data.steps[firsts[run]]).astype(int)
        lengths = np.maximum.reduceat(elapsed, firsts) + 1 + spare
        places = (np.cumsum(lengths) - lengths)[run] + elapsed
        rows, values, variance = np.arange(len(data)), data.values[:, self.columns], data.variance
        if self.axes is not None:
            rows, values, variance = completed_rows(data)
            values = (values - self.mean[data.live]) @ self.axes[np.isin(self.columns, data.live)]
        grid = np.full((lengths.sum(), values.shape[1]), np.nan)
        grid[places[rows]] = values
        if variance is not None:  # what was guessed does not pass for an observation
            grid[places[rows[variance > max(2 * np.median(variance), 1e-14)]]] = np.nan
        return grid, np.repeat(np.arange(len(lengths)), lengths), places


@dataclass(frozen=True, eq=False)
class FittedFlow(Fitted):
    is_posterior = True

    chart: Chart
    settings: FlowSettings
    maps: Maps

    @property
    def memory(self) -> int:
        return (self.settings.form.reach + 1) * self.settings.thinning

    def predict(self, given: Observations, query: Query) -> Prediction:
        (rows, compact), chart, settings = query.by_row(), self.chart, self.settings
        if settings.forecasts:
            context = self.memory + CONTEXT_PACES * settings.pace * settings.thinning
            last = np.flatnonzero(given.coverage)[-1]
            first = int(np.searchsorted(given.steps, given.steps[last] - context))
            given, rows = given.subset(slice(first, None)), rows - first
        values, run, places = chart.gridded(given, 4 * (settings.thinning - 1) * settings.forecasts)
        filled, std = (matrix[places[rows]] for matrix in fill_with_flow(settings, self.maps, values, run))
        mean, variance = np.tile(chart.mean, (len(rows), 1)), np.ones((len(rows), len(chart.mean)))
        if chart.axes is None:
            mean[:, chart.columns], variance[:, chart.columns] = filled, std**2
        else:
            mean[:, chart.columns] += filled @ chart.axes.T
            variance[:, chart.columns] = std**2 @ chart.axes.T**2
        return Prediction(mean[compact], variance[compact])


@dataclass(frozen=True)
class Flow(Estimator):
    """Settings that are not given are searched for. Without a `kernel`, it needs signs of a nonlinear law."""

    name = "flow"

    kernel: str | None = None
    bandwidth: float | None = None
    delays: int | None = None
    seed: int = 0
    forecasts: bool = False

    def cost(self, given: Observations, query: Query) -> float:
        return snapshot_cost(given, query, 1.1 + 5e-6 * len(query.rows)) if given.on_grid else np.inf

    def learn(self, data: Observations, like: FittedFlow | None = None) -> FittedFlow:
        chart = Chart.of(data, like.chart if like else None)
        values, run, _ = chart.gridded(data)
        settings = (
            like.settings
            if like
            else choose_flow(
                values,
                run,
                seed=self.seed,
                kernel=self.kernel,
                bandwidth=self.bandwidth,
                delays=self.delays,
                forecasts=self.forecasts,
            )
        )
        maps = settings and learn_maps(settings, values, run)
        if not settings or not maps:
            raise KoopmanError(
                "the record shows no nonlinear law, or too few whole rows to learn one; use auto"
            )
        return FittedFlow(chart, settings, maps)
