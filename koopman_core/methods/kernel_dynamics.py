"""Dynamics whose observables are a kernel's values at centres. Forecasts lift the state anew at each step."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.operator import OperatorDynamics
from koopman_core.methods.states import States
from koopman_core.numerics.kernels import KERNELS, kernel_matrix, radial_kernel

SAME_POINT = 1e-9  # in bandwidths


@dataclass(frozen=True, eq=False)
class KernelDynamics(OperatorDynamics):
    kernel: str
    bandwidth: float
    centers: np.ndarray  # (centre, delays * coordinate)
    basis: np.ndarray  # (feature, rank): features to observables
    readout: np.ndarray  # (feature, coordinate): features to the next snapshot
    gram_condition: float  # before any eigenvalue is dropped

    def features(self, windows: np.ndarray, kernel_values: np.ndarray) -> np.ndarray:
        return kernel_values

    def observables(self, windows: np.ndarray) -> np.ndarray:
        values = kernel_matrix(self.kernel, windows, self.centers, self.bandwidth)
        return self.features(windows, values) @ self.basis

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        path = np.empty((self.memory + steps, history.shape[1]), np.result_type(history, self.readout))
        path[: self.memory] = history
        with np.errstate(over="ignore", invalid="ignore"):
            for step in range(steps):
                window = path[step : step + self.memory].reshape(1, -1)
                path[step + self.memory] = self.features(window, self._kernel_row(window)) @ self.readout
        if not np.isfinite(path).all():
            raise KoopmanError(f"the forecast with the {self.kernel} kernel diverges; ask for fewer steps")
        return path[self.memory :]

    def _kernel_row(self, window: np.ndarray) -> np.ndarray:
        if self.kernel == "polynomial":
            return kernel_matrix(self.kernel, window, self.centers, self.bandwidth)
        differences = self.centers - window
        squares = np.einsum("ij,ij->i", differences, differences.conj()).real
        # A state within rounding of a centre is that centre, or each step would magnify the rounding.
        nearest = squares.argmin()
        if squares[nearest] < SAME_POINT**2 * self.bandwidth ** (2 / KERNELS[self.kernel]):
            differences = self.centers - self.centers[nearest]
            squares = np.einsum("ij,ij->i", differences, differences.conj()).real
        return radial_kernel(self.kernel, squares[None], self.bandwidth)


@dataclass(frozen=True, eq=False)
class GramDynamics(KernelDynamics):
    """Every pair's first state is a centre. With G = QΣ²Q*, the basis is Z = QΣ⁻¹ and the operator Z*AZ."""

    kind: ClassVar[str] = "kernel-gram"
    successors: np.ndarray  # (centre, delays * coordinate): each centre one step on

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

    def training_residuals(self, states: States) -> np.ndarray:
        """The left residuals: the ordinary ones vanish at full rank, whatever the data."""
        return self.left_residuals


@dataclass(frozen=True, eq=False)
class CenterDynamics(KernelDynamics):
    """A few centres. The features also hold the state and a constant, so that small steps stay accurate."""

    kind: ClassVar[str] = "kernel-centers"

    def features(self, windows: np.ndarray, kernel_values: np.ndarray) -> np.ndarray:
        return with_state(windows, kernel_values)


def with_state(windows: np.ndarray, kernel_values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((len(windows), 1)), windows, kernel_values], axis=1)
