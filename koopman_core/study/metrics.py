"""Errors of an estimate F against the actual values A."""

from collections.abc import Callable

import numpy as np

ROUNDING = 1e-8  # relative errors below this count as exact


def relative_error(estimate: np.ndarray, actual: np.ndarray, origin: np.ndarray | float = 0.0) -> float:
    """‖F − A‖ / ‖A − origin‖, or infinity for an estimate that has diverged past the range of floats."""
    with np.errstate(all="ignore"):
        error = np.linalg.norm(estimate - actual) / np.linalg.norm(actual - origin)
    return float(error) if np.isfinite(error) else np.inf


def elementwise_error(estimate: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The paper's EWE, |1 − F/A| / N for each of N entries; NaN where A is exactly zero."""
    with np.errstate(all="ignore"):
        error = np.abs(1 - estimate / actual) / actual.size
    return np.where(actual == 0, np.nan, np.where(np.isnan(error), np.inf, error))


def score(estimate: np.ndarray, actual: np.ndarray) -> dict[str, float]:
    """The relative error, and the EWE's sum, median and maximum over the entries where it is defined."""
    defined = elementwise_error(estimate, actual)[actual != 0]
    summaries: dict[str, Callable] = {"ewe_sum": np.sum, "ewe_median": np.median, "ewe_max": np.max}
    return {
        "relative_l2": relative_error(estimate, actual),
        **{name: float(summary(defined)) if defined.size else np.nan for name, summary in summaries.items()},
        "zeros_left_out": actual.size - defined.size,
    }
