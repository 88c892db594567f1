"""Kriging on a clock that runs fast where the record changes fast, as transients need."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from koopman_core.methods.states import States
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments
from koopman_core.reconstruction.estimators.kriging import kriging_estimator, unit_scores

KNOTS = 10
CELLS = 400
CLEAR_GAIN = 0.15  # of twice the log-likelihood, per snapshot


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cauchy's: analytic, with the exponentially falling spectrum of smooth nonlinear flows."""
    return 1 / (1 + 0.5 * (first[:, None] - second) ** 2)


def warped_estimators(states: States) -> list[Estimator]:
    """For one short run: kriging under Cauchy's kernel and, if the warp matters, banded kriging on it."""
    from scipy.interpolate import CubicSpline

    grid = np.linspace(states.steps[0], states.steps[-1], CELLS)
    share = np.linspace(0, KNOTS - 1, CELLS)
    # The clock's speed is the exponential of a spline, and its reading is the integral of that.
    basis = CubicSpline(np.arange(KNOTS), np.eye(KNOTS))(share)
    integral = CubicSpline(grid, np.eye(CELLS)).antiderivative()
    scores = unit_scores(states)
    spacing = np.ptp(states.steps) / len(states)
    to_readings = integral(states.steps) / spacing
    even, even_cost = _fit(scores, to_readings, np.ones((CELLS, 1)), np.array([-12.0, -1.5]))
    best, cost = _fit(scores, to_readings, basis, np.concatenate([even[:1], np.full(KNOTS, even[1])]))
    speed, noise = np.exp(basis @ best[1:]) / spacing, np.exp(best[0])
    reading = CubicSpline(grid, speed).antiderivative()

    def warp(steps: np.ndarray) -> np.ndarray:
        inside = steps.clip(grid[0], grid[-1])
        return reading(inside) + (steps - inside) * np.where(steps < inside, speed[0], speed[-1])

    def predict(known: States, wanted: Moments) -> Estimate:
        times, mean = warp(known.steps), known.values.mean(axis=0)
        cross = _kernel(times, warp(wanted.steps)) + 1
        weights = np.linalg.solve(_kernel(times, times) + 1 + noise * np.eye(len(times)), cross)
        variance = np.maximum(2 + noise - (weights * cross).sum(axis=0), noise)
        return Estimate(mean + weights.T @ (known.values - mean), variance)

    estimators = [Estimator("warped kriging", predict)]
    if even_cost - cost > CLEAR_GAIN * len(states) + KNOTS:
        unit = np.ptp(warp(states.steps)) / np.ptp(states.steps)
        estimators.append(_on_clock(states, lambda steps: warp(steps) / unit))
    return estimators


def _on_clock(states: States, warp: Callable[[np.ndarray], np.ndarray]) -> Estimator:
    inner = kriging_estimator(replace(states, steps=warp(states.steps)))

    def predict(known: States, wanted: Moments) -> Estimate:
        return inner.predict(replace(known, steps=warp(known.steps)), Moments(warp(wanted.steps), wanted.run))

    return Estimator("warped banded kriging", predict)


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
