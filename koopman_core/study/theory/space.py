"""Section 4.3: H_L, the holomorphic functions on C^D that are square-integrable for the Laplacian measure.

Points are arrays (..., D), and t = <z, w> / sigma^2.
"""

from collections.abc import Sequence
from math import exp, factorial, pi, prod, sqrt

import numpy as np
from scipy.special import hyp0f1

from koopman_core.study.theory.covariance import laplacian_density
from koopman_core.study.theory.quadrature import radial_fourier_transform


def measure_mass(dimension: int) -> int:
    """The total mass of the measure (25), which is (2D - 1)!!."""
    return prod(range(1, 2 * dimension, 2))


def monomial_squared_norm(powers: Sequence[int], sigma: float = 1.0) -> float:
    """|z^a|^2 = 2^(1-D) sigma^(2n) a! (2n + 2D - 1)! / (n + D - 1)!, for powers a of total degree n."""
    dimension, degree = len(powers), sum(powers)
    radial = factorial(2 * (degree + dimension) - 1) / factorial(degree + dimension - 1)
    return 2.0 ** (1 - dimension) * sigma ** (2 * degree) * prod(map(factorial, powers)) * radial


def sinh_kernel(z: np.ndarray, w: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """Theorem 4.2's kernel, sinh(sqrt t) / sqrt t. It reproduces H_L when D = 1."""
    return np.sinc(1j * np.sqrt(np.vecdot(w, z) / sigma**2 + 0j) / pi)


def reproducing_kernel(z: np.ndarray, w: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """The kernel of H_L for any D: 0F1(; D + 1/2; t / 4) / (2D - 1)!!."""
    dimension = z.shape[-1]
    return hyp0f1(dimension + 0.5, np.vecdot(w, z) / (4 * sigma**2)) / measure_mass(dimension)


def laplacian_norm(distance: float, dimension: int, sigma: float = 1.0) -> float:
    """The norm (26) of exp(-|z - x| / sigma) for |x| = distance.

    Its square is a convolution of two Laplacian kernels on R^2D, so a product of their spectral densities.
    """
    real = 2 * dimension
    convolution = radial_fourier_transform(
        lambda s: laplacian_density(s, real, sigma / 2) * laplacian_density(s, real, sigma), distance, real
    )
    return sqrt(convolution / (2 * pi * sigma**2) ** dimension)


def norm_bound(distance: float, dimension: int, sigma: float = 1.0, *, as_printed: bool = False) -> float:
    """sqrt((2D - 1)!!) 3^-D exp(|x| / sigma) bounds `laplacian_norm`. Theorem 4.4 omits the root."""
    return (1 if as_printed else sqrt(measure_mass(dimension))) * 3.0**-dimension * exp(distance / sigma)
