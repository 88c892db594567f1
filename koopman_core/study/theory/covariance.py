"""Section 4.1: the Matérn covariance and the two kernels' spectral densities."""

from math import exp, gamma, pi, sqrt

from scipy.special import kv


def matern(r: float, nu: float, sigma: float = 1.0, *, as_printed: bool = False) -> float:
    """2^(1-nu) u^nu K_nu(u) / Gamma(nu) at u = sqrt(2 nu) r / sigma > 0. Equation 21 prints sqrt(2) nu."""
    u = (sqrt(2) * nu if as_printed else sqrt(2 * nu)) * r / sigma
    return 2 ** (1 - nu) / gamma(nu) * u**nu * kv(nu, u)


def gaussian_density(s: float, dimension: int, sigma: float = 1.0, *, as_printed: bool = False) -> float:
    """The Fourier transform of exp(-r^2 / sigma). The paper prints sigma^2 for sigma s^2."""
    return (pi * sigma) ** (dimension / 2) * exp(-(pi**2) * (sigma**2 if as_printed else sigma * s**2))


def laplacian_density(s: float, dimension: int, sigma: float = 1.0) -> float:
    """The Fourier transform of exp(-r / sigma), as the paper prints it."""
    power = (dimension + 1) / 2
    scale = 2**dimension * pi ** (dimension / 2) * gamma(power) / (gamma(0.5) * sigma)
    return scale * (sigma**-2 + 4 * pi**2 * s**2) ** -power
