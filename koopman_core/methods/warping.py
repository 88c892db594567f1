"""Kriging on a clock that runs fast where the record changes fast, as transients need."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.kriging import LARGEST_SYSTEM, GaussianProcess, Kriging, read_clock
from koopman_core.methods.snapshots import reliable_rows, snapshot_cost, unit_scores
from koopman_core.numerics.gaussian import correlation
from koopman_core.numerics.mixtures import Mixture, Term
from koopman_core.selection.estimator import Estimator
from koopman_core.series.observations import Observations, Query

KNOTS = 10
CELLS = 400
WORTHWHILE_WARP = 0.15  # of twice the log-likelihood, per snapshot


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cauchy's: analytic, with the exponentially falling spectrum of smooth nonlinear flows."""
    return correlation("cauchy", first[:, None] - second)


@dataclass(frozen=True)
class WarpedKriging(Estimator):
    """Under the mixtures of `Kriging` if the warp matters, and otherwise under Cauchy's kernel."""

    name = "warped kriging"

    def cost(self, given: Observations, query: Query) -> float:
        # Ten knots say nothing about a record of very many events.
        seconds = 0.3 + len(given.patterns) * (0.03 + 1e-3 * len(given))
        return snapshot_cost(given, query, seconds) if not given.run.any() else np.inf

    def learn(self, data: Observations, like: GaussianProcess | None = None) -> GaussianProcess:
        if like is not None:
            return Kriging().learn(data, like)
        rows, values = reliable_rows(data)
        if len(rows) < 16:
            raise KoopmanError("warping needs at least 16 snapshots")
        from scipy.interpolate import CubicSpline

        count = min(len(rows), max(LARGEST_SYSTEM**2 // len(rows), 100))
        kept = np.linspace(0, len(rows) - 1, count).round().astype(int)
        steps, scores = data.steps[rows[kept]], unit_scores(values[kept])
        grid, spacing = np.linspace(steps[0], steps[-1], CELLS), np.ptp(steps) / count
        # The clock's speed is the exponential of a spline, and its reading is the integral of that.
        basis = CubicSpline(np.arange(KNOTS), np.eye(KNOTS))(np.linspace(0, KNOTS - 1, CELLS))
        to_readings = CubicSpline(grid, np.eye(CELLS)).antiderivative()(steps) / spacing
        even, even_cost = _fit(scores, to_readings, np.ones((CELLS, 1)), np.array([-12.0, -1.5]))
        best, cost = _fit(scores, to_readings, basis, np.concatenate([even[:1], np.full(KNOTS, even[1])]))
        if even_cost - cost <= WORTHWHILE_WARP * count + KNOTS:
            terms = (Term("cauchy", spacing / np.exp(even[1])), Term("gaussian"), Term("noise"))
            return GaussianProcess.pooled(Mixture(terms, np.array([[1, 1, np.exp(even[0])]])), data)
        readings = CubicSpline(grid, np.exp(basis @ best[1:])).antiderivative()(grid)
        clock = np.array([grid, readings * np.ptp(grid) / np.ptp(readings)])
        return replace(
            Kriging().learn(replace(data, steps=read_clock(clock, data.steps), cycles=())), clock=clock
        )


def _fit(
    scores: np.ndarray, to_readings: np.ndarray, basis: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """The log of the noise share and the log speeds that maximise the likelihood, and minus twice its log."""
    from scipy.optimize import minimize

    count = len(scores)
    bends = np.diff(np.eye(basis.shape[1]), 2, axis=0)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        noise, knots = np.exp(parameters[0]), parameters[1:]
        speed = np.exp(basis @ knots)
        times = to_readings @ speed
        kernel = _kernel(times, times)
        factor = np.linalg.inv(np.linalg.cholesky(kernel + 1 + noise * np.eye(count)))
        inverse = factor.T @ factor
        solved = inverse @ scores
        energy = np.vdot(solved, scores)
        by_kernel = inverse - count / energy * solved @ solved.T
        by_time = -2 * (by_kernel * kernel**2 * (times[:, None] - times)).sum(axis=1)
        by_knot = basis.T @ (by_time @ to_readings * speed) + 8 * bends.T @ (bends @ knots)
        value = (
            count * np.log(energy) - 2 * np.log(factor.diagonal()).sum() + 4 * np.sum((bends @ knots) ** 2)
        )
        return value, np.concatenate([[noise * np.trace(by_kernel)], by_knot])

    bounds = [(np.log(count * 4e-15), 3)] + [(-7, 2)] * basis.shape[1]
    found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 40})
    return found.x, found.fun
