"""Fitting the step v[n + 1] = [v[n], u[n], u[n + 1]] @ step of linear coordinates v under a forcing u."""

from dataclasses import dataclass

import numpy as np

from koopman_core.methods.delay_dynamics import without_chance_growth
from koopman_core.numerics.recurrence import forced_run


@dataclass(frozen=True)
class StepMoments:
    """The Gram matrix of the rows [v[n], u[n], v[n + 1], u[n + 1]], which is all that a fit needs."""

    gram: np.ndarray
    linear: int  # the number of coordinates in v
    pairs: int

    @classmethod
    def of(cls, before: np.ndarray, after: np.ndarray, linear: int) -> "StepMoments":
        across = before.conj().T @ after
        gram = np.block([[before.conj().T @ before, across], [across.conj().T, after.conj().T @ after]])
        return cls(gram, linear, len(before))

    def midpoint_step(self) -> np.ndarray:
        """Regress changes on midpoints. Neither noise nor the truncation adds false damping to this step."""
        v, u, next_v, next_u = self._columns()
        # The forcing only gets what is left: in a joint fit its likeness to v can make the step unstable.
        half = self._regress(v + next_v, next_v - v)
        gain = self._regress(u + next_u, next_v - v - (v + next_v) @ half)
        identity = np.eye(self.linear)
        return self._bounded(np.vstack([identity + half, gain, gain]) @ np.linalg.pinv(identity - half))

    def direct_step(self) -> np.ndarray:
        """The least one-step error. Its damping lets a replay forget old errors, but noise inflates it."""
        v, u, next_v, next_u = self._columns()
        return self._bounded(self._regress(np.hstack([v, u, next_u]), next_v))

    def _columns(self) -> list[np.ndarray]:
        rank = len(self.gram) // 2
        return np.hsplit(np.eye(2 * rank), [self.linear, rank, rank + self.linear])

    def _regress(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        weighted = inputs.T @ self.gram
        return np.linalg.lstsq(weighted @ inputs, weighted @ outputs, rcond=1e-13)[0]

    def _bounded(self, step: np.ndarray) -> np.ndarray:
        v, u, next_v, next_u = self._columns()
        errors = next_v - np.hstack([v, u, next_u]) @ step
        misfit = errors.conj().T @ self.gram @ errors
        operator = without_chance_growth(step[: self.linear], misfit, v.T @ self.gram @ v, self.pairs)
        return np.vstack([operator, step[self.linear :]])


def replay_error(step: np.ndarray, series: np.ndarray) -> tuple[float, float]:
    """The growth per step, which a short trial could miss, and then the error in the leading coordinate."""
    linear = step.shape[1]
    growth = np.abs(np.linalg.eigvals(step[:linear])).max() - 1
    if growth > 1e-9:
        return float(growth), np.inf
    path = forced_run(series[0, :linear], step, series[:, linear:])
    return 0.0, float(np.linalg.norm(path[:, 0] - series[:, 0]))
