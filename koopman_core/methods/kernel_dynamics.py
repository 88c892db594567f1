"""Dynamics whose observables are a kernel's values at centres. Forecasts lift the state anew at each step."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np

from koopman_core.methods.operator import LiftedDynamics
from koopman_core.methods.states import States
from koopman_core.numerics.kernels import kernel_matrix, radial_kernel, with_state


@dataclass(frozen=True, eq=False)
class KernelDynamics(LiftedDynamics):
    kernel: str
    bandwidth: float
    centers: np.ndarray  # (centre, delays * coordinate)
    gram_condition: float  # before any eigenvalue is dropped
    same_point: float  # a state this near a centre is that centre

    def features(self, windows: np.ndarray) -> np.ndarray:
        if len(windows) > 1 or self.kernel == "polynomial":
            return kernel_matrix(self.kernel, windows, self.centers, self.bandwidth)
        return self._kernel_row(windows)

    def onward(self, histories: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        if not self.relift:
            yield from super().onward(histories, steps)
        for _ in range(steps * self.relift):
            newest = self.next_snapshots(histories.reshape(len(histories), -1))
            histories = np.concatenate([histories[:, 1:], newest[:, None]], axis=1)
            yield newest

    def first_terms(self) -> np.ndarray:
        """Interpolating the record's start can take huge terms that cancel. A ridge then keeps them small."""
        terms = super().first_terms()
        if not self.relift:  # a filtered model's modes are fitted already
            return terms
        fluctuation = (self.centers - self.centers.mean(axis=0))[:, : terms.shape[1]]
        oscillating = np.abs(self.eigenpairs[0] - 1) > 1e-3
        if np.linalg.norm(terms[oscillating]) < np.linalg.norm(fluctuation, axis=1).max():
            return terms
        observables, states, count = self._decoding()
        values, first = observables @ self.eigenpairs[1], self.start @ self.eigenpairs[1]
        # Relative to its first value, an eigenfunction's coefficient is its term in the first snapshot.
        sizes = np.maximum(np.abs(first), 1e-4 * np.abs(values).max(axis=0))
        values /= sizes
        ridge = max(count / 200, 1) * np.eye(len(terms))
        solve = np.linalg.solve(values.conj().T @ values + ridge, values.conj().T)
        modes = solve @ states
        for _ in range(2):  # gives persistent modes back what the ridge took
            modes += solve @ (states - values @ modes)
        return (first / sizes)[:, None] * modes

    def _decoding(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Observables and states with the inner products of the fitted ones, and about their number."""
        rank = len(self.operator)
        return np.eye(rank), self.decoder, rank / float(np.linalg.norm(self.start)) ** 2

    def _kernel_row(self, window: np.ndarray) -> np.ndarray:
        differences = self.centers - window
        squares = np.einsum("ij,ij->i", differences, differences.conj()).real
        # Without this, each step of a replay would magnify the rounding of the one before.
        nearest = squares.argmin()
        if squares[nearest] < self.same_point**2:
            differences = self.centers - self.centers[nearest]
            squares = np.einsum("ij,ij->i", differences, differences.conj()).real
        return radial_kernel(self.kernel, squares[None], self.bandwidth)


@dataclass(frozen=True, eq=False)
class GramDynamics(KernelDynamics):
    """Every pair's first state is a centre. With G = QΣ²Q*, the basis is Z = QΣ⁻¹ and the operator Z*AZ."""

    kind: ClassVar[str] = "kernel-gram"
    successors: np.ndarray  # (centre, delays * coordinate): each centre one step on
    level: np.ndarray | float = 0.0  # (coordinate,) added to the readout; a model file may leave it out

    def next_snapshots(self, windows: np.ndarray) -> np.ndarray:
        return super().next_snapshots(windows) + self.level

    @cached_property
    def successor_gram(self) -> np.ndarray:
        """Z*LZ, with L the kernel between successors."""
        gram = kernel_matrix(self.kernel, self.successors, self.successors, self.bandwidth)
        return self.basis.conj().T @ gram @ self.basis

    @cached_property
    def left_residuals(self) -> np.ndarray:
        """√(w*Z*LZw / w*w − |λ|²) for left eigenvectors w: the adjoint's residual in the kernel's norm."""
        rows = self.left_vectors / np.linalg.norm(self.left_vectors, axis=1, keepdims=True)
        energies = np.einsum("ij,ij->i", rows @ self.successor_gram, rows.conj()).real
        return np.sqrt(np.maximum(energies - np.abs(self.eigenpairs[0]) ** 2, 0))

    def on_centers(self) -> "CenterDynamics":
        """The same dynamics, without the residual formulas that hold only in the basis of the Gram matrix."""
        shared = {field.name: getattr(self, field.name) for field in fields(KernelDynamics)}
        padding = ((1 + self.centers.shape[1], 0), (0, 0))  # the rows of the constant and the state
        shared.update(basis=np.pad(self.basis, padding), readout=np.pad(self.readout, padding))
        shared["readout"][0] = self.level
        return CenterDynamics(**shared)

    def _decoding(self) -> tuple[np.ndarray, np.ndarray, float]:
        return self.observables(self.centers), self.centers[:, : self.decoder.shape[1]], len(self.centers)

    def training_residuals(self, states: States) -> np.ndarray:
        """The left residuals: the ordinary ones vanish at full rank, whatever the data."""
        return self.left_residuals


@dataclass(frozen=True, eq=False)
class CenterDynamics(KernelDynamics):
    """A few centres. The features also hold the state and a constant, so that small steps stay accurate."""

    kind: ClassVar[str] = "kernel-centers"

    def features(self, windows: np.ndarray) -> np.ndarray:
        return with_state(windows, super().features(windows))
