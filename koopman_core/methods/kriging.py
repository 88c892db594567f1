"""Kriging in time: a Gaussian process for each band of principal components, or for each sensor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.snapshots import completed_rows, reliable_rows, snapshot_cost
from koopman_core.numerics.gaussian import condition
from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.mixtures import Mixture, Window, fit_mixture
from koopman_core.numerics.windows import run_edges
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.series.observations import Moments, Observations, Query

BAND_EDGES = (0, 1, 2, 4, 6, 10, 16, 32)
MOST_COVARIANCES = 4  # for single sensors; beyond that, sensors of like roughness share one
# Snapshots in one linear system. A longer record has more systems, and can afford only smaller ones.
LARGEST_SYSTEM, SMALLEST_SYSTEM, SOLVING_WORK = 320, 128, 2.7e8
TRAINING_WINDOW, TRAINING_WINDOWS = 200, 3
SERVED = 2000  # wanted times in one solve


@dataclass(frozen=True, eq=False)
class GaussianProcess(Fitted):
    """Series k has the covariance `variances[k]` times that of the mixture's band `bands[k]`.

    The series are the live columns times `axes` or, without those, the columns themselves.
    """

    is_posterior = True

    mixture: Mixture
    mean: np.ndarray  # (column,)
    bands: np.ndarray
    variances: np.ndarray
    axes: np.ndarray | None = None
    clock: np.ndarray | None = None  # (2, knot) steps, and their readings on a warped clock

    @classmethod
    def pooled(
        cls, mixture: Mixture, data: Observations, clock: np.ndarray | None = None
    ) -> "GaussianProcess":
        """One covariance for all the columns."""
        return cls(mixture, data.mean, np.zeros(len(data.mean), int), data.spread**2 + 1e-100, clock=clock)

    @property
    def memory(self) -> int:
        return 16

    def readings(self, steps: np.ndarray) -> np.ndarray:
        if self.clock is None:
            return steps
        from scipy.interpolate import CubicSpline

        curve, inside = CubicSpline(*self.clock), steps.clip(*self.clock[0, [0, -1]])
        return curve(inside) + (steps - inside) * curve(inside, 1)

    def predict(self, given: Observations, query: Query) -> Prediction:
        rows, compact = query.by_row()
        times = Moments(self.readings(given.steps), given.run)
        mean, variance = np.zeros((2, len(rows), len(self.mean)))
        if self.axes is not None:
            known, values, noise = completed_rows(given)
            scores = (values - self.mean[given.live]) @ self.axes
            found = self._kriged(times.subset(known), scores, slice(None), noise, times.subset(rows))
            mean[:, given.live], variance[:, given.live] = found[0] @ self.axes.T, found[1] @ self.axes.T**2
        for known, columns in given.patterns if self.axes is None else ():
            asked = np.flatnonzero(~given.observed[rows, columns[0]])
            values = given.values[np.ix_(known, columns)] - self.mean[columns]
            noise = None if given.variance is None else given.variance[known]
            place = np.ix_(asked, columns)
            mean[place], variance[place] = self._kriged(
                times.subset(known), values, columns, noise, times.subset(rows[asked])
            )
        return Prediction(mean[compact] + self.mean[query.columns], variance[compact])

    def _kriged(
        self,
        known: Moments,
        values: np.ndarray,
        series: np.ndarray | slice,
        noise: np.ndarray | None,
        wanted: Moments,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`noise` is the variance of each known row beyond what a reading has."""
        used, band = np.unique(self.bands[series], return_inverse=True)
        mixture, sizes = self.mixture.of_bands(used), self.variances[series]
        prior, typical = mixture.weights.sum(axis=1)[:, None], np.bincount(band, sizes) / np.bincount(band)
        mean, variance = np.zeros((len(wanted.steps), len(band))), np.tile(prior.T, (len(wanted.steps), 1))
        for rows, asked in _neighbourhoods(known, wanted, len(used)):
            times = known.steps[rows]
            among = mixture.with_jitter(mixture.matrices(times, times))
            if noise is not None:
                np.einsum("bii->bi", among)[:] += noise[rows] / typical[:, None]
            weights, remaining = condition(among, mixture.matrices(times, wanted.steps[asked]), prior)
            variance[asked] = remaining.T
            for number, own in enumerate(weights):
                mean[np.ix_(asked, band == number)] = own.T @ values[rows, band == number]
        return mean, variance[:, band] * sizes


def _neighbourhoods(known: Moments, wanted: Moments, bands: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Known rows, and the wanted moments that they serve, in pieces small enough to solve."""
    for rows, asked in known.by_run(wanted):
        position, count = np.searchsorted(known.steps[rows], wanted.steps[asked]), rows.stop - rows.start
        busy = min(count, SMALLEST_SYSTEM * (1 + np.count_nonzero(np.diff(position))))
        size = min(
            int(np.clip(np.sqrt(SOLVING_WORK / (busy * bands)), SMALLEST_SYSTEM, LARGEST_SYSTEM)), count
        )
        stride = max(3 * size // 8, 1)
        starts = rows.start + ((position - size // 2 + stride // 2) // stride * stride).clip(0, count - size)
        edges = np.union1d(run_edges(starts), np.arange(0, len(asked), SERVED))
        for first, last in zip(edges[:-1], edges[1:], strict=True):
            yield slice(starts[first], starts[first] + size), asked[first:last]


@dataclass(frozen=True)
class Kriging(Estimator):
    """Each covariance is a mixture of time scales and tones, by maximum likelihood.

    Principal components fall into `bands` with one each; `pooled` they share one, which a short record
    estimates better; and a few unlike `sensors` each have their own.
    """

    split: Literal["bands", "pooled", "sensors"] = "bands"

    @property
    def name(self) -> str:
        return {"bands": "kriging", "pooled": "pooled kriging", "sensors": "kriging by sensor"}[self.split]

    def cost(self, given: Observations, query: Query) -> float:
        columns = len(given.live)
        if self.split == "bands":
            return snapshot_cost(given, query, 0.3 + 1e-5 * len(given))
        if columns == 1 or (self.split == "sensors" and not given.is_table):
            return np.inf
        solving = len(given.patterns) * (0.03 + 3e-6 * len(given))
        return snapshot_cost(given, query, solving + (0.3 * columns if self.split == "sensors" else 0.1))

    def learn(self, data: Observations, like: GaussianProcess | None = None) -> GaussianProcess:
        if like is not None and like.axes is None:
            return replace(like, mean=data.mean)
        if like is None and np.bincount(data.run).max() < 5:
            raise KoopmanError("kriging needs a run of at least 5 snapshots")
        if self.split == "sensors":
            return _by_sensor(data)
        rows, values = reliable_rows(data)
        mean = np.zeros(len(data.mean))
        mean[data.live] = values.mean(axis=0)
        centred = values - mean[data.live]
        if like is not None and like.axes is not None:
            # Components found with the hidden snapshots would carry a part of them into the estimate.
            turn = principal_axes(centred @ like.axes)
            kept = slice(turn.shape[1])
            return replace(
                like, mean=mean, axes=like.axes @ turn, bands=like.bands[kept], variances=like.variances[kept]
            )
        axes = principal_axes(centred)
        scores = centred @ axes
        variances = (scores**2).mean(axis=0) + 1e-100
        rank = max(int((variances > 1e-26 * variances.max()).sum()), 1)
        bands = np.searchsorted(BAND_EDGES if self.split == "bands" else [0], np.arange(rank), "right") - 1
        energy = np.bincount(bands, variances[:rank])
        counts = 1 / np.bincount(bands, (variances[:rank] / energy[bands]) ** 2)
        windows = _training_windows(data.moments(rows), scores[:, :rank] / np.sqrt(energy[bands]))
        mixture = fit_mixture(windows, run_edges(bands), counts, data.cycles)
        if self.split == "pooled":
            return GaussianProcess.pooled(mixture, data)
        return GaussianProcess(mixture, mean, bands, variances[:rank], axes[:, :rank])


def _by_sensor(data: Observations) -> GaussianProcess:
    columns = data.live[data.counts[data.live] >= 5]
    if not len(columns):
        raise KoopmanError("kriging needs a sensor with at least 5 values")
    rows = [np.flatnonzero(data.observed[:, column]) for column in columns]
    series = [
        (data.values[own, c] - data.mean[c]) / (data.spread[c] + 1e-100)
        for own, c in zip(rows, columns, strict=True)
    ]
    order = np.argsort([np.mean(np.diff(values) ** 2) for values in series])
    bands, mixtures = np.zeros(len(data.mean), int), []
    for band, members in enumerate(np.array_split(order, min(len(order), MOST_COVARIANCES))):
        windows = [w for k in members for w in _training_windows(data.moments(rows[k]), series[k][:, None])]
        if not windows:
            raise KoopmanError("kriging needs two values of each sensor in one run")
        stride = -(-len(windows) // max(TRAINING_WINDOWS, len(windows) // len(members)))
        mixtures.append(fit_mixture(windows[::stride], np.array([0, 1]), np.ones(1), data.cycles))
        bands[columns[members]] = band
    return GaussianProcess(Mixture.side_by_side(mixtures), data.mean, bands, data.spread**2 + 1e-100)


def _training_windows(times: Moments, scores: np.ndarray) -> list[Window]:
    """Whole runs while they are short, then a few stretches that shrink towards TRAINING_WINDOW."""
    edges, pieces = run_edges(times.run), []
    for start, stop in zip(edges[:-1], edges[1:], strict=True):
        count = stop - start
        size = min(count, max(TRAINING_WINDOW, int(LARGEST_SYSTEM**2 / count)))
        firsts = np.linspace(start, stop - size, max(round(count / size), 1)).astype(int)
        pieces += [np.arange(first, first + size) for first in firsts if size > 1]
    size = max(map(len, pieces), default=1)
    wanted = min(len(pieces), int(np.clip(TRAINING_WINDOWS * (TRAINING_WINDOW / size) ** 2, 2, 40)))
    chosen = (pieces[index] for index in np.linspace(0, len(pieces) - 1, wanted).round().astype(int))
    return [(times.steps[rows] - times.steps[rows[0]], scores[rows]) for rows in chosen]
