"""Dynamics with a Koopman matrix: a row of observables ψ advances as ψ(next) ≈ ψ(now) @ operator."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.pairs import Pairs, stacked_factor
from koopman_core.methods.states import States

DEFECTIVE = 1e8  # eigenvectors with a larger condition number carry no prediction


def orbit(start: np.ndarray, operator: np.ndarray, steps: int) -> np.ndarray:
    """(steps, rank): start @ operator**n for n from 0, by powers and never by eigenvectors."""
    rows = np.empty((steps, len(start)), np.result_type(start, operator))
    rows[:1] = start
    # A long run goes in strides, which repay the cost of one matrix power.
    stride = 64 if steps > 64 + 8 * len(start) else steps
    for step in range(1, stride):
        rows[step] = rows[step - 1] @ operator
    if stride < steps:
        leap = np.linalg.matrix_power(operator, stride)
        for first in range(stride, steps, stride):
            rows[first : first + stride] = (rows[first - stride : first] @ leap)[: steps - first]
    return rows


@dataclass(frozen=True, eq=False)
class OperatorDynamics(Dynamics):
    operator: np.ndarray  # (rank, rank)
    decoder: np.ndarray  # (rank, coordinate): observables to the oldest snapshot of their window
    start: np.ndarray  # (rank,) the observables of the first window
    start_step: float  # where that window lies in the record
    delays: int
    remarks: str  # the notes, one to a line

    @abstractmethod
    def observables(self, windows: np.ndarray) -> np.ndarray:
        """(window, rank) values on flat (window, delays * coordinate) histories."""

    @property
    def memory(self) -> int:
        return int(self.delays)

    def notes(self) -> list[str]:
        return self.remarks.splitlines()

    @cached_property
    def eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, and right eigenvectors as columns."""
        values, vectors = np.linalg.eig(self.operator)
        return values.astype(complex), vectors.astype(complex)

    @cached_property
    def left_vectors(self) -> np.ndarray:
        """Rows w with w @ operator = λ w, dual to the right eigenvectors as far as those are independent."""
        vectors = self.eigenpairs[1]
        return np.linalg.inv(vectors) if self.eigenvector_condition < 1e15 else np.linalg.pinv(vectors)

    @cached_property
    def eigenvector_condition(self) -> float:
        return float(np.linalg.cond(self.eigenpairs[1]))

    @cached_property
    def koopman_modes(self) -> np.ndarray:
        """(rank, coordinate) modes without amplitudes: state ≈ eigenfunction values @ modes."""
        return self.left_vectors @ self.decoder

    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        values = self.eigenpairs[0]
        # A record may open with lone snapshots. Fast-decaying modes cannot be traced back through them.
        traceable = np.abs(values) > 0.1 ** (1 / max(self.start_step, 1))
        return values, (np.where(traceable, values, 1) ** -self.start_step)[:, None] * self.first_terms()

    def first_terms(self) -> np.ndarray:
        """(rank, coordinate): each eigenvalue's part of the first snapshot."""
        return (self.start @ self.eigenpairs[1])[:, None] * self.koopman_modes

    def eigenfunctions(self, windows: np.ndarray) -> np.ndarray:
        return self.observables(windows.reshape(len(windows), -1)) @ self.eigenpairs[1]

    def replay_by_powers(self, count: int) -> np.ndarray:
        """(count, coordinate): the first snapshot and those after it, from powers of the operator."""
        return orbit(self.start, self.operator, count) @ self.decoder

    def replay_by_eigenvectors(self, count: int) -> np.ndarray:
        """The same as Σ λⁿ φ(x₀) mode. For study only: it fails where the eigenvectors are defective."""
        return self.sum_of_modes(np.arange(count))

    def sum_of_modes(self, offsets: np.ndarray) -> np.ndarray:
        """(offset, coordinate): Σ λⁿ φ(x₀) mode, at any n `offsets` in steps from the first window."""
        values, vectors = self.eigenpairs
        with np.errstate(over="ignore", invalid="ignore"):
            path = (values ** offsets[:, None] * (self.start @ vectors)) @ self.koopman_modes
        return path if np.iscomplexobj(self.decoder) else path.real

    def reaches(self, offsets: np.ndarray) -> bool:
        """Whether every mode can be traced back to the earliest offset without growing a thousandfold."""
        back = -offsets.min()
        return bool(back < 1e-6 or np.abs(self.eigenpairs[0]).min() >= 1e-3 ** (1 / back))

    def pair_factor(self, pairs: Pairs) -> np.ndarray:
        """A short matrix with the inner products of [observables before, observables after, state before]."""
        return stacked_factor(
            block.weighted(
                np.hstack([self.observables(block.before), self.observables(block.after), block.oldest])
            )
            for block in pairs.blocks(max(8 * len(self.operator), 4096))
        )

    def training_residuals(self, states: States) -> np.ndarray:
        """‖φ(y) − λφ(x)‖ / ‖φ(x)‖ on the pairs of `states`. On the fitted pairs it can flatter."""
        values, vectors = self.eigenpairs
        sides = np.hsplit(self.pair_factor(Pairs.of(states, self.memory)), [len(values), 2 * len(values)])
        before, after = (side @ vectors for side in sides[:2])
        return np.linalg.norm(after - values * before, axis=0) / np.linalg.norm(before, axis=0)


@dataclass(frozen=True, eq=False)
class LiftedDynamics(OperatorDynamics):
    """Observables that are combinations of nonlinear features of the window."""

    basis: np.ndarray  # (feature, rank): features to observables
    readout: np.ndarray  # (feature, coordinate): features to the next snapshot
    relift: bool  # whether a forecast lifts each new state, or takes powers of the operator

    @abstractmethod
    def features(self, windows: np.ndarray) -> np.ndarray:
        """(window, feature) values on flat (window, delays * coordinate) histories."""

    def observables(self, windows: np.ndarray) -> np.ndarray:
        return self.features(windows) @ self.basis

    def next_snapshots(self, windows: np.ndarray) -> np.ndarray:
        return self.features(windows) @ self.readout

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        # Complex observables of real states, such as e^{iθ}, decode to real states only up to the misfit.
        as_state = np.asarray if np.iscomplexobj(history) else np.real
        path = np.empty((self.memory + steps, history.shape[1]), np.result_type(history, float))
        path[: self.memory] = history
        with np.errstate(over="ignore", invalid="ignore"):
            if self.relift:
                for step in range(steps):
                    window = path[step : step + self.memory].reshape(1, -1)
                    path[step + self.memory] = as_state(self.next_snapshots(window))
            else:
                lifted = orbit(self.observables(history.reshape(1, -1))[0], self.operator, len(path))
                path[:] = as_state(lifted @ self.decoder)
        if not np.isfinite(path).all():
            raise KoopmanError("the forecast diverges; ask for fewer steps, or use the method auto")
        return path[self.memory :]
