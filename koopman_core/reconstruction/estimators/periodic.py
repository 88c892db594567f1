"""Kriging on a cycle: all harmonics of one frequency, even more of them than there are snapshots."""

import numpy as np

from koopman_core.methods.states import States
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments
from koopman_core.reconstruction.estimators.kriging import as_real, unit_scores

ORDERS = np.arange(49)
STARTS = 3


def _features(steps: np.ndarray, angle: float, decay: float, bend: float) -> np.ndarray:
    """Rows whose inner products are the covariance. Harmonic k has the amplitude exp(-decay (k - 1)^bend)."""
    amplitudes = np.exp(-np.minimum(decay * np.maximum(ORDERS - 1, 0) ** bend, 60))
    return as_real(amplitudes * np.exp(1j * angle * np.outer(steps, ORDERS)))


def periodic_estimator(states: States) -> Estimator:
    """For one short run. The frequency, the decay of the harmonics and the noise maximise the likelihood."""
    from scipy.optimize import minimize

    scores = unit_scores(states)
    steps, count = states.steps - states.steps.mean(), len(states)
    span = np.ptp(steps)

    def unpacked(parameters: np.ndarray) -> tuple[float, float, float, float]:
        turn, log_decay, bend, log_noise = parameters
        return turn / span, np.exp(log_decay), bend, np.exp(log_noise)

    def cost(parameters: np.ndarray) -> float:
        *shape, noise = unpacked(parameters)
        features = _features(steps, *shape)
        factor = np.linalg.cholesky(features @ features.T + noise * np.eye(count))
        return (
            count * np.log(np.sum(np.linalg.solve(factor, scores) ** 2)) + 2 * np.log(factor.diagonal()).sum()
        )

    # The strongest tone may be an overtone, and with few snapshots the second strongest may be the true one.
    turns = np.arange(2 * np.pi, np.pi * span / min(np.diff(steps).min(), 1), max(0.5, span / 1000))[:4000]
    power = np.linalg.norm(np.exp(-1j * np.outer(turns / span, steps)) @ scores[:, :8], axis=1)
    peaks = np.flatnonzero((power >= np.roll(power, 1)) & (power >= np.roll(power, -1)))
    strongest = turns[peaks[np.argsort(-power[peaks])[:STARTS]]]
    starts = [np.array([turn / divisor, -0.5, 1, -4]) for turn in strongest for divisor in (1, 2)]
    start = min((start for start in starts if start[0] >= 2 * np.pi), key=cost)
    bounds = [(start[0] - 2, start[0] + 2), (-3, 2), (0.4, 2), (-25, 3)]
    found = minimize(cost, start, method="L-BFGS-B", bounds=bounds, options={"maxfun": 200, "eps": 1e-5})
    *shape, noise = unpacked(found.x)

    def predict(known: States, wanted: Moments) -> Estimate:
        given, asked = (_features(at - states.steps.mean(), *shape) for at in (known.steps, wanted.steps))
        mean, cross = known.values.mean(axis=0), given @ asked.T
        weights = np.linalg.solve(given @ given.T + noise * np.eye(len(given)), cross)
        variance = np.maximum((asked**2).sum(axis=1) - (weights * cross).sum(axis=0), 0) + noise
        return Estimate(mean + weights.T @ (known.values - mean), variance)

    return Estimator("periodic kriging", predict, search_again=periodic_estimator)
