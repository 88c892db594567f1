"""How good a 95% band is."""

from typing import NamedTuple

import numpy as np

MISS_SHARE = 0.05
STANDARD_DEVIATIONS = 1.959964


class BandScores(NamedTuple):
    """The share covered, and the interval score over those of two bands of constant width."""

    coverage: float
    over_constant: float
    over_best_constant: float


def interval_score(miss: np.ndarray, half_width: np.ndarray | float) -> float:
    """The mean of width + (2 / 0.05) * the distance by which a value lies outside. Less is better."""
    return float(np.mean(2 * half_width + 2 / MISS_SHARE * np.maximum(miss - half_width, 0)))


def score_band(residual: np.ndarray, std: np.ndarray) -> BandScores:
    """One constant band has the RMS of `std`; the best one is sized with hindsight.

    The variance of a complex value is shared equally by its two parts.
    """
    if np.iscomplexobj(residual):
        residual, std = np.concatenate([residual.real, residual.imag]), np.tile(abs(std) / np.sqrt(2), 2)
    miss, half_width = abs(residual), STANDARD_DEVIATIONS * std
    score = interval_score(miss, half_width)
    return BandScores(
        float(np.mean(miss <= half_width)),
        score / interval_score(miss, np.sqrt(np.mean(half_width**2))),
        score / interval_score(miss, np.quantile(miss, 1 - MISS_SHARE)),
    )
