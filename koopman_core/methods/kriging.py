"""Kriging in time: a Gaussian process for each band of principal components."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
# Snapshots in one linear system. A longer record has more systems, and can afford only smaller ones.
LARGEST_SYSTEM, SMALLEST_SYSTEM, SOLVING_WORK = 320, 128, 2.7e8
TRAINING_WINDOW, TRAINING_WINDOWS = 200, 3
SERVED = 2000  # wanted times in one solve


def read_clock(clock: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The readings at `steps` of a clock that is given as (2, knot) steps and readings."""
    from scipy.interpolate import CubicSpline

    curve, inside = CubicSpline(*clock), steps.clip(*clock[0, [0, -1]])
    return curve(inside) + (steps - inside) * curve(inside, 1)


@dataclass(frozen=True, eq=False)
class GaussianProcess(Fitted):
    """Series k has the covariance `variances[k]` times that of the mixture's band `bands[k]`.

    The series are the live columns times `axes` or, without those, the columns themselves.
    """

    mixture: Mixture
    mean: np.ndarray  # (column,)
    bands: np.ndarray
    variances: np.ndarray
    axes: np.ndarray | None = None
    clock: np.ndarray | None = None  # a warped one; see `read_clock`

    @classmethod
    def pooled(cls, mixture: Mixture, data: Observations) -> "GaussianProcess":
        """One covariance for all the columns."""
        return cls(mixture, data.mean, np.zeros(len(data.mean), int), data.spread**2 + 1e-100)

    @property
    def memory(self) -> int:
        return 16

    def predict(self, given: Observations, query: Query) -> Prediction:
        rows, compact = query.by_row()
        times = Moments(given.steps if self.clock is None else read_clock(self.clock, given.steps), given.run)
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
        mixture, band, sizes = self.mixture, self.bands[series], self.variances[series]
        prior, typical = (
            mixture.weights.sum(axis=1)[:, None],
            np.bincount(band, sizes, len(mixture.weights))
            / np.bincount(band, None, len(mixture.weights)).clip(1)
            + 1e-100,
        )
        mean, variance = np.zeros((len(wanted.steps), len(band))), np.tile(prior.T, (len(wanted.steps), 1))
        for rows, asked in _neighbourhoods(known, wanted, len(prior)):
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
    """Each band's covariance is a mixture of time scales and tones, by maximum likelihood.

    If `pooled`, all components share one, which a short record estimates better.
    """

    pooled: bool = False

    @property
    def name(self) -> str:
        return "pooled " * self.pooled + "kriging"

    def cost(self, given: Observations, query: Query) -> float:
        if self.pooled and len(given.live) == 1:
            return np.inf
        # Pooled, each pattern of holes is kriged by itself, and nothing needs guessing.
        return snapshot_cost(
            given, query, 0.3 + (len(given.patterns) if self.pooled else 1) * (0.03 + 3e-6 * len(given))
        )

    def learn(self, data: Observations, like: GaussianProcess | None = None) -> GaussianProcess:
        if like is not None and like.axes is None:
            return replace(like, mean=data.mean)
        if like is None and np.bincount(data.run).max() < 5:
            raise KoopmanError("kriging needs a run of at least 5 snapshots")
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
        bands = np.searchsorted([0] if self.pooled else BAND_EDGES, np.arange(rank), "right") - 1
        energy = np.bincount(bands, variances[:rank])
        counts = 1 / np.bincount(bands, (variances[:rank] / energy[bands]) ** 2)
        windows = _training_windows(data.moments(rows), scores[:, :rank] / np.sqrt(energy[bands]))
        mixture = fit_mixture(windows, run_edges(bands), counts, data.cycles)
        if self.pooled:
            return GaussianProcess.pooled(mixture, data)
        return GaussianProcess(mixture, mean, bands, variances[:rank], axes[:, :rank])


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
