"""Orthonormal functions on a delay window [-τ, τ], and their generators (Kamb et al. 2020).

The coordinates w_j(t) = ∫ conj(φ_j(s)) x(t + s) ds of any signal obey dw/dt = A w, A_jk = ∫ conj(φ_j) φ_k'.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

SPLINE_DEGREE = 7
NODES_PER_STEP = 8


def legendre_functions(offsets: np.ndarray, terms: int, half_width: float) -> np.ndarray:
    """(offset, term) values."""
    scales = np.sqrt((2 * np.arange(terms) + 1) / (2 * half_width))
    return np.polynomial.legendre.legvander(offsets / half_width, terms - 1) * scales


def legendre_generator(terms: int, half_width: float) -> np.ndarray:
    """A_jk = √((2j + 1)(2k + 1)) / τ where k > j and j + k is odd. Every truncation is nilpotent."""
    j, k = np.indices((terms, terms))
    return np.sqrt((2 * j + 1) * (2 * k + 1)) / half_width * ((k > j) & ((j + k) % 2 == 1))


def fourier_orders(terms: int) -> np.ndarray:
    """k = 0, 1, -1, 2, -2, ..."""
    index = np.arange(terms)
    return (index + 1) // 2 * np.where(index % 2, 1, -1)


def fourier_functions(offsets: np.ndarray, terms: int, half_width: float) -> np.ndarray:
    """(offset, term) values of exp(iπks / τ) / √(2τ)."""
    return np.exp(1j * np.pi * np.outer(offsets / half_width, fourier_orders(terms))) / np.sqrt(
        2 * half_width
    )


def fourier_generator(terms: int, half_width: float) -> np.ndarray:
    """diag(iπk / τ). Unless the signal has period 2τ, `fourier_boundary` must be added."""
    return np.diag(1j * np.pi * fourier_orders(terms) / half_width)


def fourier_boundary(terms: int, half_width: float) -> np.ndarray:
    """The factors of x(t + τ) - x(t - τ) in dw/dt."""
    return (-1.0) ** fourier_orders(terms) / np.sqrt(2 * half_width)


def projection_filters(
    functions: Callable[[np.ndarray, int, float], np.ndarray], delays: int, terms: int, dt: float
) -> np.ndarray:
    """(delays, term) weights with w = window @ weights: the integral of conj(φ) times the window's spline."""
    half_width = (delays - 1) * dt / 2
    nodes, weights = np.polynomial.legendre.leggauss(NODES_PER_STEP)
    offsets = (np.arange(delays - 1)[:, None] + (nodes + 1) / 2).ravel()
    weighted = functions(offsets * dt - half_width, terms, half_width).conj()
    weighted *= np.tile(weights * dt / 2, delays - 1)[:, None]
    cardinal = _spline(np.eye(delays))
    return cardinal.c.T @ (BSpline.design_matrix(offsets, cardinal.t, cardinal.k).T @ weighted)


def sampled_generator(functions: np.ndarray, dt: float) -> np.ndarray:
    """A_jk = <u_j, u_k'> for orthonormal (delay, channel, term) samples, differentiated as splines."""
    slopes = _spline(functions)(np.arange(len(functions)), 1) / dt
    return np.tensordot(functions.conj(), slopes, ((0, 1), (0, 1)))


def _spline(samples: np.ndarray) -> BSpline:
    return make_interp_spline(np.arange(len(samples)), samples, k=min(SPLINE_DEGREE, len(samples) - 1))
