"""Dynamics with a Koopman matrix: a row of observables ψ advances as ψ(next) ≈ ψ(now) @ operator."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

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
        values, vectors = self.eigenpairs
        # A record may open with lone snapshots. Fast-decaying modes cannot be traced back through them.
        traceable = np.abs(values) > 0.1 ** (1 / max(self.start_step, 1))
        amplitudes = self.start @ vectors * np.where(traceable, values, 1) ** -self.start_step
        return values, amplitudes[:, None] * self.koopman_modes

    def eigenfunctions(self, windows: np.ndarray) -> np.ndarray:
        return self.observables(windows.reshape(len(windows), -1)) @ self.eigenpairs[1]

    def replay_by_powers(self, count: int) -> np.ndarray:
        """(count, coordinate): the first snapshot and those after it, from powers of the operator."""
        return orbit(self.start, self.operator, count) @ self.decoder

    def replay_by_eigenvectors(self, count: int) -> np.ndarray:
        """The same as Σ λⁿ φ(x₀) mode. For study only: it fails where the eigenvectors are defective."""
        values, vectors = self.eigenpairs
        path = (values ** np.arange(count)[:, None] * (self.start @ vectors)) @ self.koopman_modes
        return path if np.iscomplexobj(self.decoder) else path.real

    def pair_factor(self, states: States) -> tuple[np.ndarray, np.ndarray]:
        """Short matrices with the inner products of the weighted observables before and after each step."""
        rank = len(self.operator)
        factor = stacked_factor(
            block.weighted(np.hstack([self.observables(block.before), self.observables(block.after)]))
            for block in Pairs.of(states, self.memory).blocks(max(8 * rank, 4096))
        )
        return factor[:, :rank], factor[:, rank:]

    def training_residuals(self, states: States) -> np.ndarray:
        """‖φ(y) − λφ(x)‖ / ‖φ(x)‖ on the pairs of `states`. On the fitted pairs it can flatter."""
        values, vectors = self.eigenpairs
        before, after = (side @ vectors for side in self.pair_factor(states))
        return np.linalg.norm(after - values * before, axis=0) / np.linalg.norm(before, axis=0)
