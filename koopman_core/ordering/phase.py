"""Phases around a cycle. Snapshots show its track but not its pace, so take the simplest Fourier series."""

from dataclasses import dataclass

import numpy as np

from koopman_core.ordering.curve import two_nearest
from koopman_core.ordering.tour import unit

MOST_FITTED, HARMONICS, ROUNDS = 400, 24, 25
GRID = np.arange(1024) / 1024
# Free phases let a harmonic fit noise, and a faint one bend them all, so each must be well above both.
NOISE_MARGIN, FAINT = 4.0, 1e-4
LONGEST_MOVE = 0.02
PACE_STD = 1e-3  # the pace is an assumption, so no phase is claimed more finely
UNEVEN_HINT, UNEVEN_PROOF = 0.1, 0.002  # chances that random times would crowd as much


@dataclass(frozen=True)
class Phases:
    values: np.ndarray  # in cycles
    std: np.ndarray
    evened: bool  # whether the pace comes from how the snapshots crowd


def refine_phases(points: np.ndarray, start: np.ndarray) -> Phases:
    """`start` is each point's rough place on the ring, from 0 to 1."""
    fitted = np.argsort(start)[np.linspace(0, len(start) - 1, min(len(start), MOST_FITTED)).astype(int)]
    own, coefficients, inflation = _fit(points[fitted], start[fitted])
    phases = GRID[two_nearest(points, _waves(GRID) @ coefficients)[:, 0]]
    phases[fitted] = own
    for _ in range(2):
        misses, tangents = points - _waves(phases) @ coefficients, _waves(phases, 1) @ coefficients
        speeds = np.sum(tangents**2, axis=1)
        phases += (np.sum(misses * tangents, axis=1) / speeds).clip(-LONGEST_MOVE, LONGEST_MOVE)
    variance = inflation * _noise_along(unit(tangents), misses) / speeds

    # An even speed along the track is as plausible a pace, so its disagreement is part of the error.
    speed = np.linalg.norm(_waves(GRID, 1) @ coefficients, axis=1)
    variance += PACE_STD**2 + np.var(np.cumsum(speed) / speed.sum() - GRID)
    chance, shift = _crowding(phases)
    evened = chance < UNEVEN_PROOF
    if chance < UNEVEN_HINT:
        variance += 1 / (12 * len(phases)) + (0 if evened else np.var(shift))
    return Phases((phases + evened * shift) % 1, np.sqrt(variance), evened)


def _waves(phases: np.ndarray, derivative: int = 0) -> np.ndarray:
    """The cosine and sine of each harmonic, from the constant up."""
    rates = 2j * np.pi * np.arange(HARMONICS + 1)
    return (rates**derivative * np.exp(np.outer(phases, rates))).view(float)


def _fit(points: np.ndarray, phases: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Phases, Fourier coefficients, and the factor by which not knowing the latter raises the variance.

    Each round is a Gauss-Newton step on the evidence (the coefficients are integrated out), and MacKay's
    update of the prior power of each harmonic.
    """
    (count, size), total = points.shape, np.mean(points**2)
    powers, noise = total * 0.3 ** np.maximum(np.arange(HARMONICS + 1) - 1, 0), 0.1 * total
    for _ in range(ROUNDS):
        waves, slopes, scales = _waves(phases), _waves(phases, 1), np.repeat(np.sqrt(powers / noise), 2)
        scaled = waves * scales
        gain = scales[:, None] * np.linalg.solve(scaled.T @ scaled + np.eye(len(scales)), scaled.T)
        coefficients, rest = gain @ points, np.eye(count) - waves @ gain
        misses, tangents = rest @ points, slopes @ coefficients
        curvature = rest * (tangents @ tangents.T) + np.eye(count) * noise / (5 * LONGEST_MOVE) ** 2
        # The second term is the slope of the evidence's determinant, without which few phases drift.
        pull = np.sum(misses * tangents, axis=1) - size * noise * np.sum(gain.T * slopes, axis=1)
        step = np.linalg.solve(curvature, pull)
        phases = phases + step * LONGEST_MOVE / max(np.abs(step).max(), LONGEST_MOVE)

        used = np.sum(gain.T * waves, axis=0).reshape(-1, 2).sum(axis=1)
        energy = np.sum(coefficients**2, axis=1).reshape(-1, 2).sum(axis=1)
        powers[1:] = (energy / (size * used + 1e-12))[1:]
        scatter = np.sum(misses**2) / (np.trace(rest) * (size - 1))
        noise = max(NOISE_MARGIN * scatter, FAINT * total * size)
    return phases, coefficients, (count / np.trace(rest)) ** 2


def _noise_along(ways: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """The noise's variance along each tangent. A phase absorbs its own, so ask the rest of the cycle."""
    seen, absorbed = (np.sum(ways @ (each.T @ each) * ways, axis=1) for each in (misses, ways))
    return seen / np.maximum(len(ways) - absorbed, 1)


def _crowding(phases: np.ndarray) -> tuple[float, np.ndarray]:
    """Random times crowd where a cycle is slow: Watson's test of that, and the shift that evens them out."""
    harmonics = np.arange(1, 7)
    waves = np.exp(2j * np.pi * np.outer(phases, harmonics))
    moments = waves.mean(axis=0).conj() / harmonics
    chance = 2 * np.exp(-len(phases) * np.sum(np.abs(moments) ** 2))
    return float(chance), (waves @ moments).imag / np.pi
