"""Poles of a linear system that is driven by noise and seen through noise, by canonical variate analysis."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.windows import window_ends, windows

MOST_CHANNELS, MOST_PAST_VALUES, MOST_DELAYS, MOST_WINDOWS = 12, 96, 40, 200_000
JACKKNIFE_BLOCKS = 24


@dataclass(frozen=True)
class Pole:
    """Of a real record, so it stands for its conjugate too."""

    exponent: complex
    deviation: complex  # of its real and imaginary part
    mode: np.ndarray  # (channel,) of unit length
    variance: float


def find_poles(values: np.ndarray, stretch: np.ndarray) -> list[Pole]:
    """Noise on the sensors is not correlated from past to future, so it does not bias the poles.

    `values` are centred, and rows of one `stretch` are a step apart.
    """
    axes = principal_axes(values)[:, : int(np.clip(len(values) // 60, 1, MOST_CHANNELS))]
    sizes = np.linalg.norm(values @ axes, axis=0)
    axes = axes[:, sizes > 1e-5 * sizes[0]]
    values, width = values @ axes, axes.shape[1]
    longest = min(MOST_DELAYS, MOST_PAST_VALUES // max(width, 1), len(values) // (20 * max(width, 1)))
    while longest >= 2 and len(window_ends(stretch, np.arange(2 * longest))) < 0.6 * len(values):
        longest = 2 * longest // 3
    if longest < 2 or not width:
        return []
    delays = max(_autoregressive_order(values, stretch, longest), 2)
    ends = window_ends(stretch, np.arange(2 * delays))[:MOST_WINDOWS]
    grams = [_gram(values, part, 2 * delays) for part in np.array_split(ends, JACKKNIFE_BLOCKS)]
    whole, size = np.sum(grams, axis=0), delays * width
    correlations = _canonical(whole, size)[0]
    order = int(np.sum(len(ends) * correlations**2 > 5 * size + 20))
    if not order:
        return []
    multipliers, modes, energies = _realised(whole, size, width, order)
    others = np.array([_realised(whole - gram, size, width, order)[0] for gram in grams])
    poles = []
    for multiplier, mode, energy in zip(multipliers, modes, energies, strict=True):
        if multiplier.imag >= 0 and 0.05 < abs(multiplier) < 1:
            nearest = others[np.arange(len(others)), np.abs(others - multiplier).argmin(axis=1)]
            shifts, length = np.log(nearest / multiplier), np.linalg.norm(mode)
            deviation = complex(shifts.real.std(), shifts.imag.std() * (multiplier.imag > 0)) * np.sqrt(
                JACKKNIFE_BLOCKS - 1
            )
            variance = (1 + (multiplier.imag > 0)) * energy * length**2 / len(ends)
            poles.append(Pole(complex(np.log(multiplier)), deviation, axes @ mode / length, variance))
    return poles


def _gram(values: np.ndarray, ends: np.ndarray, length: int) -> np.ndarray:
    """Of windows with the oldest row first."""
    rows = windows(values, ends, np.arange(length)[::-1])
    return rows.T @ rows


def _root(gram: np.ndarray) -> np.ndarray:
    return cholesky(gram + np.diag(1e-11 * gram.diagonal() + 1e-300), lower=True)


def _autoregressive_order(values: np.ndarray, stretch: np.ndarray, longest: int) -> int:
    """By Akaike's criterion. One Cholesky factor holds the prediction errors of every order."""
    ends, width = window_ends(stretch, np.arange(longest + 1))[:20_000], values.shape[1]
    volumes = 2 * np.log(_root(_gram(values, ends, longest + 1)).diagonal()).reshape(-1, width).sum(axis=1)
    return int(np.argmin(len(ends) * volumes + 2 * width**2 * np.arange(longest + 1)))


def _canonical(gram: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The correlations between past and future, and the filters of the past that have them."""
    past, future = _root(gram[:size, :size]), _root(gram[size:, size:])
    cross = solve_triangular(future, solve_triangular(past, gram[:size, size:], lower=True).T, lower=True)
    _, correlations, right = np.linalg.svd(cross)
    return correlations, solve_triangular(past.T, right.T)


def _realised(gram: np.ndarray, size: int, width: int, order: int) -> tuple[np.ndarray, ...]:
    """Multipliers, their modes, and the sum of squares of each mode's coefficient."""
    filters = _canonical(gram, size)[1][:, :order]
    multipliers, vectors = np.linalg.eig(filters.T @ gram[:size, width : size + width] @ filters)
    modes = np.linalg.pinv(vectors) @ filters.T @ gram[:size, size - width : size]
    return multipliers.astype(complex), modes.astype(complex), np.linalg.norm(vectors, axis=0) ** 2
