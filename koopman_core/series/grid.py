"""Finding the regular grid that sample times lie on."""

import numpy as np

JITTER = 0.01  # of a step
SPARSEST_MEDIAN_GAP = 25  # steps; any rounded times lie on some grid, but such a fine one is not the record's


def find_step(times: np.ndarray, run: np.ndarray, rounding: float) -> tuple[float, bool]:
    """The step of `times` (ascending in each run), and whether all of them lie on its grid.

    `rounding` is how far storage may have moved a time. Off any grid, the step is the median gap.
    """
    within_run = np.diff(run) == 0
    gaps = np.diff(times)[within_run]
    if not len(gaps):
        return 1.0, True
    for divisor in range(1, 9):
        step = _refined(gaps, gaps.min() / divisor)
        counts = np.rint(gaps / step)
        # A handful of arbitrary times fits some grid loosely by chance.
        tolerance = max(JITTER, min(rounding / step, 0.2)) if len(gaps) >= 8 else 1e-4
        drift = np.concatenate([[0], np.cumsum(gaps / step - counts)])
        plausible = np.median(counts) <= SPARSEST_MEDIAN_GAP and counts.mean() <= 1000
        if plausible and np.ptp(drift) <= 2.2 * tolerance:
            return _tidy(step, np.ptp(drift) / counts.sum()), True
    return float(np.median(gaps)), False


def _refined(gaps: np.ndarray, step: float) -> float:
    # Short gaps first: a rough step would miscount the long ones.
    for longest in (1.5, 4, 16, 128, 2048, np.inf):
        short = gaps[gaps <= longest * gaps.min()]
        step = short.sum() / np.rint(short / step).sum()
    return float(step)


def _tidy(step: float, uncertainty: float) -> float:
    """0.001 for 0.0010000000475, where the times cannot tell the two apart."""
    short = float(f"{step:.4g}")
    return short if abs(short / step - 1) <= max(uncertainty, 1e-12) else step


def storage_rounding(labels: np.ndarray) -> float:
    """How far numeric times may be from their true values: their precision, or half their last decimal."""
    if labels.dtype.kind != "f":
        return 0.0
    precision = float(np.spacing(np.abs(labels).max()))
    sample = labels[:200].astype(float)
    for decimals in range(1, 7):
        if np.abs(sample - sample.round(decimals)).max() <= precision:
            return max(precision, 0.5 * 10.0**-decimals)
    return precision


def steps_of(times: np.ndarray, run: np.ndarray, start: float, dt: float, on_grid: bool) -> np.ndarray:
    """Times in steps from `start`. On a grid they are whole steps from the first of their run."""
    steps = (times - start) / dt
    if not on_grid:
        return steps
    first = steps[np.searchsorted(run, run)]
    first = np.where(np.abs(first - np.rint(first)) <= JITTER, np.rint(first), first)
    return first + np.rint(steps - first)
