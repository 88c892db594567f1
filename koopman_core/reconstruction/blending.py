"""Weighing estimators by their validation errors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from koopman_core.methods.states import States
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments
from koopman_core.reconstruction.validation import GapKind, validate

WITHIN_REACH = 3.0  # times the best error; worse estimators add more risk than skill
SMALLEST_WEIGHT = 0.03
CLEAR_WIN, SMALL_ERROR = 0.85, 0.1  # a search cannot bring noise down to such an error
BEYOND_SEARCH = 1e-5
WILD = 25.0  # variances from the safe estimate


@dataclass
class Contest:
    """The estimators tried on one kind of gap, and how they did on its hidden snapshots."""

    states: States
    kind: GapKind
    estimators: dict[str, Estimator] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)  # relative to the fluctuation
    doubted: list[tuple[Estimator, float]] = field(default_factory=list)

    def enter(self, estimator: Estimator) -> None:
        estimate = validate(estimator, self.states, self.kind)
        error = self.error_of(estimate.values)
        if estimator.is_flexible and not self.kind.hides_singles and error > BEYOND_SEARCH:
            # Many modes can trace a hidden outage that the search has seen, whatever the record is.
            self.doubted.append((estimator, error))
        else:
            self._record(estimator, estimate)

    def close(self, thorough: bool) -> None:
        """Search again in each fold, for the doubted estimators that could still win, or for all."""
        for estimator, hopeful in self.doubted:
            if thorough or hopeful < min(self.errors.values()):
                self._record(estimator, validate(estimator.searching_afresh(), self.states, self.kind))

    def _record(self, estimator: Estimator, estimate: Estimate) -> None:
        name, error = estimator.name, self.error_of(estimate.values)
        if np.isfinite(error) and np.isfinite(estimate.variance).all():
            self.estimators[name], self.estimates[name], self.errors[name] = estimator, estimate, error

    @cached_property
    def truth(self) -> np.ndarray:
        return self.states.values[self.kind.hidden]

    def error_of(self, values: np.ndarray) -> float:
        fluctuation = float(np.linalg.norm(self.truth - self.states.values.mean(axis=0)))
        with np.errstate(all="ignore"):
            return float(
                np.linalg.norm(values - self.truth) / max(fluctuation, self.states.resolution, 1e-300)
            )

    def weights(self) -> dict[str, float]:
        """The mixture of the leading estimators with the least validation error."""
        modest = min(error for name, error in self.errors.items() if not self.estimators[name].is_flexible)
        errors = {
            name: error
            for name, error in self.errors.items()
            if not self.estimators[name].is_flexible or error < CLEAR_WIN * modest or error < SMALL_ERROR
        }
        best = min(errors.values())
        names = [name for name, error in errors.items() if error <= WITHIN_REACH * best]
        if len(names) == 1 or best == 0:
            return {names[0]: 1.0}
        misses = np.array([self.estimates[name].values - self.truth for name in names])
        misses /= np.abs(misses).max()
        # On clean data one long gap holds most of the error, and must not decide alone.
        typical = np.median(np.linalg.norm(misses, axis=2), axis=0)
        misses /= np.sqrt(typical + np.median(typical) + 1e-12)[:, None]
        flat = misses.reshape(len(names), -1)
        products = (flat.conj() @ flat.T).real
        # A little ridge shares the weight among estimators that validation cannot tell apart.
        products += np.diag(products.diagonal()) * 2 / len(typical)
        shares = _least_on_simplex(products / products.diagonal().min())
        shares[shares < SMALLEST_WEIGHT] = 0
        return {names[i]: float(shares[i] / shares.sum()) for i in np.argsort(-shares) if shares[i]}

    def blend(self, weights: dict[str, float], wanted: Moments | None = None) -> Estimate:
        """The mixture at `wanted`, or on the hidden snapshots, with variances on the validated scale."""
        safest = min(
            (name for name in self.errors if not self.estimators[name].can_explode),
            key=self.errors.__getitem__,
        )
        guarded = len(self.errors) > 3 and any(self.estimators[name].can_explode for name in weights)
        parts = {name: self._estimate(name, wanted) for name in {*weights, *([safest] if guarded else [])}}
        values, variance = [], []
        for name, weight in weights.items():
            part = parts[name]
            if (
                guarded
                and self.estimators[name].can_explode
                and self.errors[name] > 0.3 * self.errors[safest]
            ):
                safe = parts[safest]
                wild = np.linalg.norm(part.values - safe.values, axis=1) ** 2 > WILD * safe.variance
                part = Estimate(np.where(wild[:, None], safe.values, part.values), safe.variance)
            values.append(weight * part.values)
            variance.append(weight * part.variance)
        return Estimate(np.sum(values, axis=0), np.sum(variance, axis=0))

    def _estimate(self, name: str, wanted: Moments | None) -> Estimate:
        validated = self.estimates[name]
        squared = np.linalg.norm(validated.values - self.truth, axis=1) ** 2
        estimate = validated if wanted is None else self.estimators[name].predict(self.states, wanted)
        return Estimate(estimate.values, estimate.variance * np.mean(squared / validated.variance))


def _least_on_simplex(products: np.ndarray) -> np.ndarray:
    """The weights w >= 0, of sum 1, that minimise w' P w."""
    from scipy.optimize import nnls

    root = np.linalg.cholesky(products).T
    shares = nnls(root, np.linalg.solve(root.T, np.ones(len(root))))[0]
    return shares / shares.sum()
