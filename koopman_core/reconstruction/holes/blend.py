"""Weights for the estimators, from their errors on hidden entries. They differ by the kind of hole."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from koopman_core.reconstruction.holes.estimators import Workspace

# Steps to the sensor's nearest observation that separate the kinds. A last kind is for nearly empty times.
DISTANCES = (1.5, 3.5, 12)
KINDS = len(DISTANCES) + 2
PRIOR_ENTRIES = 150


def kinds_of(work: Workspace) -> np.ndarray:
    seen = work.sheet.observed.sum(axis=1)
    thin = seen < 0.25 * np.median(seen)
    kinds = np.searchsorted(DISTANCES, np.minimum(*work.brackets.distances()))
    return np.where(thin[work.entries.rows], KINDS - 1, kinds)


@dataclass(frozen=True)
class Blend:
    """`weights` is (kind of hole, estimator), and each of its rows sums to one."""

    names: tuple[str, ...]
    weights: np.ndarray

    @classmethod
    def fit(cls, errors: dict[str, np.ndarray], kinds: np.ndarray, least_gain: float) -> "Blend":
        """Take estimators one by one, while each cuts the error by the share `least_gain`."""
        names = list(errors)
        matrix = np.column_stack(list(errors.values()))
        # Triangular factors keep the small differences between errors that a Gram matrix would lose.
        factors = [np.linalg.qr(matrix[kinds == kind], mode="r") for kind in range(KINDS)]
        pooled = np.vstack(factors) * np.sqrt(PRIOR_ENTRIES / len(kinds))

        def weigh(chosen: list[int]) -> tuple[float, list[int], np.ndarray]:
            weights = np.array([_convex(np.vstack([own, pooled])[:, chosen]) for own in factors])
            loss = sum(np.sum((own[:, chosen] @ row) ** 2) for own, row in zip(factors, weights, strict=True))
            return float(np.sqrt(loss)), chosen, weights

        best: tuple[float, list[int], np.ndarray] = (np.inf, [], np.zeros(0))
        while len(best[1]) < len(names):
            trials = [weigh([*best[1], new]) for new in range(len(names)) if new not in best[1]]
            trial = min(trials, key=lambda trial: trial[0])
            if trial[0] >= (1 - least_gain) * best[0]:
                break
            best = trial
        return cls(tuple(names[index] for index in best[1]), best[2])

    def combine(self, values: dict[str, np.ndarray], kinds: np.ndarray) -> np.ndarray:
        return np.sum(
            [self.weights[kinds, index] * values[name] for index, name in enumerate(self.names)], axis=0
        )


def _convex(errors: np.ndarray) -> np.ndarray:
    """Weights >= 0 with sum 1 that minimise |errors @ weights|. The penalty on the sum only scales them."""
    sizes = np.maximum(np.linalg.norm(errors, axis=0), 1e-100)
    system = np.vstack([errors / sizes, sizes.min() / sizes])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=1000)[0] / sizes
    return weights / weights.sum()
