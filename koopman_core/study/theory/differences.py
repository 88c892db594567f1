"""Sections 2.2 and 7: how far a flow's Koopman operator is from that of an affine map."""

from collections.abc import Callable

import numpy as np

from koopman_core.study.theory.composition import AffineMap
from koopman_core.study.theory.space import monomial_squared_norm


def spectral_difference(coefficients: np.ndarray, angle: float, factor: complex, sigma: float = 1.0) -> float:
    """|K_F g - K_phi g| / |g| in H_L, for F(z) = exp(i angle) z, phi(z) = factor z and g = sum c_n z^n.

    F keeps the Laplacian measure, so K_F is unitary. The spectral measure of g has an atom of mass
    |c_n z^n|^2 at exp(i n angle), where K_phi acts as factor^n.
    """
    degrees = np.arange(len(coefficients))
    atoms = np.abs(coefficients) ** 2 * [monomial_squared_norm([n], sigma) for n in degrees.tolist()]
    gaps = np.abs(np.exp(1j * angle * degrees) - factor**degrees)
    return float(np.sqrt(np.average(gaps**2, weights=atoms)))


def printed_difference_bounds(matrix: np.ndarray) -> tuple[float, float]:
    """Equation 40's bounds on that ratio, for a real A. The spectrum has full spectral measure."""
    dimension = len(matrix)
    return float(np.sqrt(dimension + 1 - 2 * np.trace(matrix))), float(np.sqrt(dimension + 1))


def mode_differences(
    modes: np.ndarray,
    eigenvalues: np.ndarray,
    eigenfunctions: Callable[[np.ndarray], np.ndarray],
    symbol: AffineMap,
    start: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Equation 9's partial sums (N, outputs) of c_n [lambda_n^m zeta_n(x) - zeta_n(phi^m(x))].

    `modes` is (N, outputs), and `eigenfunctions` maps a state (D,) to (N,). The last row is equation 8.
    """
    gaps = eigenvalues**steps * eigenfunctions(start) - eigenfunctions(symbol.iterate(start, steps))
    return np.cumsum(gaps[:, None] * modes, axis=0)
