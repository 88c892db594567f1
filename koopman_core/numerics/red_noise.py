"""Whitening at any times, under an Ornstein-Uhlenbeck process that is seen through white noise."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs

from koopman_core.numerics.exponentials import Run

FITTED_ROWS, FITTED_COLUMNS = 4000, 6
WHITE_VARIANCES = (0.0, 0.3, 3.0, 30.0, 300.0, 3000.0)


@dataclass(frozen=True)
class Whitener:
    """W = taper L⁻¹B, with B the process's bidiagonal filter and LLᵀ = I + white BBᵀ."""

    diagonal: np.ndarray  # (time, 1) of B
    below: np.ndarray  # (time - 1, 1)
    factor: np.ndarray  # L, in LAPACK's band storage
    taper: np.ndarray  # (time, 1)
    has_white: bool  # without it, L is the identity

    def __call__(self, values: np.ndarray) -> np.ndarray:
        filtered = self.diagonal * values
        filtered[1:] += self.below * values[:-1]
        return self.taper * self._solved(filtered, "N")

    def _solved(self, values: np.ndarray, transpose: str) -> np.ndarray:
        return dtbtrs(self.factor, values, uplo="L", trans=transpose)[0] if self.has_white else values

    def transposed(self, whitened: np.ndarray) -> np.ndarray:
        solved = self._solved(self.taper * whitened, "T")
        result = self.diagonal * solved
        result[:-1] += self.below * solved[1:]
        return result


@dataclass(frozen=True)
class RedNoise:
    """The shape need only be roughly right: it stops leakage, and tests then use the local level."""

    memory: float  # in steps
    white: float  # in units of the variance that the process gains in a step
    tapered: bool = False

    @classmethod
    def fitted(cls, runs: list[Run]) -> "RedNoise":
        """By maximum likelihood on a grid. Noise that is steeper than any of these gets a taper too."""
        times, values = runs[0][0][:FITTED_ROWS], runs[0][1][:FITTED_ROWS]
        if values.shape[1] > FITTED_COLUMNS:
            values = values @ np.random.default_rng(0).standard_normal((values.shape[1], FITTED_COLUMNS))
        values = values - values.mean(axis=0)

        def deviance(noise: RedNoise) -> float:
            whitener = noise.at(times)
            volume = np.log(whitener.factor[0] / whitener.diagonal[:, 0]).mean()
            return np.log(np.mean(whitener(values) ** 2) + 1e-300) + 2 * volume

        grid = product(np.geomspace(0.2, 2 * runs[0][0][-1], 8), WHITE_VARIANCES)
        best = min((cls(float(memory), white) for memory, white in grid), key=deviance)
        return replace(best, tapered=lag_correlation(best.at(times)(values)) > 0.4)

    def at(self, times: np.ndarray) -> Whitener:
        gaps = np.diff(times, prepend=-np.inf).clip(min=1e-3) / self.memory
        diagonal = (-np.expm1(-2 * gaps) * self.memory / 2) ** -0.5
        below = -np.exp(-gaps[1:]) * diagonal[1:]
        bands = np.zeros((2, len(times)))
        bands[0] = 1 + self.white * (diagonal**2 + np.append(0, below**2))
        bands[1, :-1] = self.white * below * diagonal[:-1]
        taper = np.ones(len(times))
        if self.tapered:
            from_end = np.minimum(times - times[0], times[-1] - times) + 0.5
            taper = np.sin(np.pi / 2 * np.minimum(8 * from_end / np.ptp(times), 1)) ** 2
        factor = np.asfortranarray(cholesky_banded(bands, lower=True))
        return Whitener(diagonal[:, None], below[:, None], factor, taper[:, None], self.white > 0)

    def density(self, angles: np.ndarray, spacing: float | None) -> np.ndarray:
        """On a grid of whole steps, or at uneven times with this mean `spacing`."""
        if spacing is not None:
            return 1 / (self.memory**-2 + angles**2) + self.white * spacing
        kept = np.exp(-1 / self.memory)
        return (1 - kept**2) * self.memory / 2 / np.abs(1 - kept * np.exp(1j * angles)) ** 2 + self.white


def lag_correlation(values: np.ndarray) -> float:
    """Between successive rows, about zero."""
    return float(np.vdot(values[:-1], values[1:]).real / max(np.vdot(values, values).real, 1e-300))


def is_white(values: np.ndarray) -> bool:
    """Whether successive rows are unrelated, to within three standard errors."""
    return bool(abs(lag_correlation(values)) < 3 / np.sqrt(len(values)))
