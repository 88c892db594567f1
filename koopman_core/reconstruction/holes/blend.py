"""Weights for the estimators, from their errors on hidden entries. They differ by the kind of hole."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from koopman_core.reconstruction.holes.estimators import Workspace
from koopman_core.reconstruction.holes.interpolation import Brackets
from koopman_core.reconstruction.holes.sheet import Sheet

# Steps to the sensor's nearest observation that separate the kinds. A last kind is for nearly empty times.
DISTANCES = (1.5, 3.5, 12)
KINDS = len(DISTANCES) + 2
# Each kind's weights lean on the pooled errors as if on this many further entries.
PRIOR_ENTRIES = 150
ROUNDING = 1e-12


def kinds_of(sheet: Sheet, brackets: Brackets) -> np.ndarray:
    kinds = np.searchsorted(DISTANCES, np.minimum(*brackets.distances))
    return np.where(sheet.thin_times[brackets.entries.rows], KINDS - 1, kinds)


@dataclass(frozen=True)
class Blend:
    """`weights` is (kind of hole, estimator), and each of its rows sums to one."""

    names: tuple[str, ...]
    weights: np.ndarray

    @classmethod
    def fit(cls, errors: dict[str, np.ndarray], kinds: np.ndarray, tolls: dict[str, float]) -> "Blend":
        """Take estimators one by one, while each cuts the error by more than its share in `tolls`."""
        names = list(errors)
        matrix = np.column_stack(list(errors.values()))
        # Triangular factors keep the small differences between errors that a Gram matrix would lose.
        factors = [np.asarray(np.linalg.qr(matrix[kinds == kind], mode="r")) for kind in range(KINDS)]
        pooled = np.vstack(factors) * np.sqrt(PRIOR_ENTRIES / len(kinds))

        def weigh(chosen: list[int]) -> tuple[float, list[int], np.ndarray]:
            weights = np.array([_convex(np.vstack([own, pooled])[:, chosen]) for own in factors])
            loss = sum(np.sum((own[:, chosen] @ row) ** 2) for own, row in zip(factors, weights, strict=True))
            return (
                float(
                    np.sqrt(loss + len(kinds) * ROUNDING**2) * np.prod([1 + tolls[names[i]] for i in chosen])
                ),
                chosen,
                weights,
            )

        best: tuple[float, list[int], np.ndarray] = (np.inf, [], np.zeros(0))
        while len(best[1]) < len(names):
            trials = [weigh([*best[1], new]) for new in range(len(names)) if new not in best[1]]
            trial = min(trials, key=lambda trial: trial[0])
            if trial[0] >= best[0]:
                break
            best = trial
        return cls(tuple(names[index] for index in best[1]), best[2])

    def apply(self, work: Workspace) -> np.ndarray:
        values = {name: work.estimate(name).values for name in self.names}
        return (
            self.combine(values, kinds_of(work.sheet, work.brackets))
            if len(values) > 1
            else values[self.names[0]]
        )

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
