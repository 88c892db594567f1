"""Sections 5 and 6: Koopman operators g -> g(A z + b) on H_L and on the Gaussian kernel's space."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from koopman_core.numerics.kernels import kernel_matrix
from koopman_core.study.theory.space import reproducing_kernel


@dataclass(frozen=True)
class AffineMap:
    """z -> A z + b, on points (..., D)."""

    matrix: np.ndarray
    shift: np.ndarray

    @classmethod
    def scaling(cls, factor: float, dimension: int = 1) -> "AffineMap":
        return cls(factor * np.eye(dimension), np.zeros(dimension))

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return z @ self.matrix.T + self.shift

    def iterate(self, start: np.ndarray, steps: int, *, as_printed: bool = False) -> np.ndarray:
        """A^m x + (sum of A^i for i < m) b. Equation 8 prints b on the left of the sum."""
        powers = np.array([np.linalg.matrix_power(self.matrix, i) for i in range(steps + 1)])
        total = powers[:-1].sum(axis=0)
        return powers[-1] @ start + (self.shift @ total if as_printed else total @ self.shift)


def pi_z(symbol: Callable[[np.ndarray], np.ndarray], z: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """Equation 30 at points (..., D). It is K(phi z, phi z) / K(z, z), as the adjoint moves K_z."""
    image = symbol(z)
    return (reproducing_kernel(image, image, sigma) / reproducing_kernel(z, z, sigma)).real


def gaussian_operator_norm(symbol: AffineMap, centers: np.ndarray) -> float:
    """The norm of composition on the space of exp(-|x - y|^2), from below.

    It is the adjoint's norm on the span of the kernels at `centers` (n, D).
    """
    images = symbol(centers)
    before, after = (kernel_matrix("gaussian", points, points, 1.0) for points in (centers, images))
    return float(np.sqrt(eigh(after, before, eigvals_only=True)[-1]))


def gaussian_squared_norm(function: Callable[[np.ndarray], np.ndarray], exponent: float = -4.0) -> float:
    """(2 / pi) times the integral of |f(z)|^2 exp(exponent (Im z)^2) over |Re z|, |Im z| <= 8.

    The default is the norm for exp(-(x - y)^2). Equation 35 prints the exponent +1.
    """
    line, step = np.linspace(-8, 8, 161, retstep=True)
    z = line + 1j * line[:, None]
    return float(2 / np.pi * step**2 * np.sum(np.abs(function(z)) ** 2 * np.exp(exponent * z.imag**2)))
