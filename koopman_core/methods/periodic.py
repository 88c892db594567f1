"""Kriging on a cycle: all harmonics of one frequency, even more of them than there are snapshots."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.kriging import GaussianProcess
from koopman_core.methods.snapshots import reliable_rows, snapshot_cost, unit_scores
from koopman_core.numerics.mixtures import Mixture, Term
from koopman_core.selection.estimator import Estimator
from koopman_core.series.observations import Observations, Query

ORDERS = np.arange(49)
STARTS = 3
SEARCHED_ROWS = 130  # so many pin the frequency down, since they outnumber the harmonics' amplitudes


def _amplitudes(decay: float, bend: float) -> np.ndarray:
    return np.exp(-np.minimum(decay * np.maximum(ORDERS - 1, 0) ** bend, 60))


@dataclass(frozen=True)
class Periodic(Estimator):
    """The frequency, the decay of the harmonics and the noise maximise the likelihood."""

    name = "periodic kriging"
    searches = True

    def cost(self, given: Observations, query: Query) -> float:
        return snapshot_cost(given, query, 0.1 + len(given.patterns) * (0.03 + 3e-6 * len(given)))

    def learn(self, data: Observations, like: GaussianProcess | None = None) -> GaussianProcess:
        if like is not None:
            return replace(like, mean=data.mean)
        from scipy.optimize import minimize

        rows, values = reliable_rows(data)
        own = np.flatnonzero(data.run[rows] == np.bincount(data.run[rows]).argmax())[-SEARCHED_ROWS:]
        if len(own) < 8:
            raise KoopmanError("a cycle needs a run of at least 8 snapshots")
        steps, scores, count = data.steps[rows[own]], unit_scores(values[own]), len(own)
        steps, span = steps - steps.mean(), np.ptp(steps)

        def cost(parameters: np.ndarray) -> float:
            turn, log_decay, bend, log_noise = parameters
            waves = _amplitudes(np.exp(log_decay), bend) * np.exp(1j * turn / span * np.outer(steps, ORDERS))
            features = waves.view(float)
            factor = np.linalg.cholesky(features @ features.T + np.exp(log_noise) * np.eye(count))
            misfit = np.sum(np.linalg.solve(factor, scores) ** 2) + 1e-300
            return count * np.log(misfit) + 2 * np.log(factor.diagonal()).sum()

        # The strongest tone may be an overtone, and with few snapshots a weaker one may be the true one.
        turns = np.arange(2 * np.pi, np.pi * span / min(np.diff(steps).min(), 1), max(0.5, span / 1000))[
            :4000
        ]
        power = np.linalg.norm(np.exp(-1j * np.outer(turns / span, steps)) @ scores[:, :8], axis=1)
        peaks = np.flatnonzero((power >= np.roll(power, 1)) & (power >= np.roll(power, -1)))
        strongest = turns[peaks[np.argsort(-power[peaks])[:STARTS]]]
        starts = [np.array([turn / divisor, -0.5, 1, -4]) for turn in strongest for divisor in (1, 2)]
        start = min((start for start in starts if start[0] >= 2 * np.pi), key=cost)
        bounds = [(start[0] - 2, start[0] + 2), (-3, 2), (0.4, 2), (-25, 3)]
        found = minimize(cost, start, method="L-BFGS-B", bounds=bounds, options={"maxfun": 200, "eps": 1e-5})
        turn, log_decay, bend, log_noise = found.x
        terms = (Term("noise"), *(Term("gaussian", np.inf, order * turn / span) for order in ORDERS))
        weights = np.append(np.exp(log_noise), _amplitudes(np.exp(log_decay), bend) ** 2)
        return GaussianProcess.pooled(Mixture(terms, weights[None]).pruned(), data)
