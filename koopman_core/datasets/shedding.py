"""Measure the frequency of a record, and how far it is from periodic."""

import numpy as np
from scipy.optimize import minimize_scalar

HARMONICS = 12


def measure_shedding(snapshots: np.ndarray, interval: float) -> tuple[float, float]:
    """The fundamental frequency of (time, ...) snapshots, and their relative distance from periodic.

    The distance is |X - P| / |X - mean X| in the Frobenius norm, where P is the best fit by a constant and
    12 harmonics of one frequency. That frequency is sought near the strongest peak of the spectrum.
    """
    count = len(snapshots)
    fluctuation = snapshots.reshape(count, -1).astype(float)
    fluctuation -= fluctuation.mean(axis=0)
    gram = fluctuation @ fluctuation.T
    if not gram.any():
        return 0.0, 0.0
    gram /= np.trace(gram)
    time = interval * np.arange(count)

    def unexplained(frequency: float, harmonics: int) -> float:
        phase = 2 * np.pi * frequency * np.outer(time, np.arange(1, harmonics + 1))
        basis, _ = np.linalg.qr(np.column_stack([np.ones(count), np.cos(phase), np.sin(phase)]))
        return float(1 - np.sum(basis * (gram @ basis)))

    step = 1 / (8 * time[-1])
    peak = min(np.arange(8 * step, 0.5 / interval, step), key=lambda frequency: unexplained(frequency, 1))
    best = minimize_scalar(
        unexplained, bounds=(peak - step, peak + step), args=(HARMONICS,), options={"xatol": 1e-10}
    )
    return float(best.x), float(np.sqrt(max(best.fun, 0)))
