"""Numerical integrals, which give each closed form an independent route."""

from collections.abc import Callable
from itertools import product
from math import gamma

import numpy as np
from scipy.integrate import quad
from scipy.special import hyp0f1, roots_genlaguerre, roots_sh_jacobi


def laplacian_rule(
    dimension: int, sigma: float = 1.0, radii: int = 60, angles: int = 12
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes (n, D) in C^D and weights (n,) for (2 pi sigma^2)^-D exp(-|z| / sigma) dV, the paper's (25).

    With z_j = r sqrt(s_j) exp(i a_j) and s on the unit simplex, dV = 2^(1-D) r^(2D-1) dr ds da.
    """
    shares, share_weights = np.ones((1, 1)), np.ones(1)
    for placed in range(1, dimension):
        kept, weights = roots_sh_jacobi(angles // 2, placed, placed)
        shares = np.array([[*(part * row), 1 - part] for row in shares for part in kept])
        share_weights = np.outer(share_weights, weights).ravel()
    circle = np.exp(2j * np.pi * np.arange(angles) / angles)
    phases = np.array(list(product(circle, repeat=dimension)))
    radius, radial_weights = roots_genlaguerre(radii, 2 * dimension - 1)
    nodes = sigma * radius[:, None, None, None] * np.sqrt(shares)[:, None] * phases
    weights = np.outer(radial_weights, share_weights).repeat(len(phases)) / len(phases)
    return nodes.reshape(-1, dimension), 2.0 ** (1 - dimension) * weights


def radial_fourier_transform(profile: Callable[[float], float], frequency: float, dimension: int) -> float:
    """The integral of profile(|x|) exp(-2 pi i s.x) over R^dimension at |s| = frequency; its own inverse."""
    half = dimension / 2

    def shell(r: float) -> float:
        return profile(r) * hyp0f1(half, -((np.pi * frequency * r) ** 2)) * r ** (dimension - 1)

    return 2 * np.pi**half / gamma(half) * quad(shell, 0, np.inf, epsabs=1e-11, epsrel=1e-10, limit=500)[0]
