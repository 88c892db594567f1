"""For a few sensors: a Gaussian over short windows of all of them, which knows leads, lags and tones."""

import numpy as np

from koopman_core.reconstruction.holes.sheet import Entries, Estimate, Sheet

WINDOW_ENTRIES = 48
MOST_SENSORS = 12
MOST_WINDOWS = 1500
CHUNK = 512


def predict_from_windows(
    sheet: Sheet, start: np.ndarray, entries: Entries, rng: np.random.Generator
) -> Estimate:
    """Learn the windows' covariance by EM from the complete first guess `start`, then condition on it."""
    live = np.flatnonzero(sheet.counts)
    reach = max(min(WINDOW_ENTRIES, len(start) // 6) // (2 * len(live)), 1)
    slots = sheet.timeline.slots

    def windows(matrix: np.ndarray, empty: float, rows: np.ndarray) -> np.ndarray:
        even = np.pad(
            sheet.timeline.spread(matrix[:, live], empty), ((reach, reach), (0, 0)), constant_values=empty
        )
        return even[slots[rows, None] + np.arange(2 * reach + 1)].reshape(len(rows), -1)

    rows = rng.permutation(len(slots))[:MOST_WINDOWS]
    guess = windows(start, 0, rows)
    mean, precision = _fit(windows(sheet.values, np.nan, rows), guess)

    needed, which = np.unique(entries.rows, return_inverse=True)
    centre = slice(reach * len(live), (reach + 1) * len(live))
    values, variance = np.empty((2, len(needed), len(live)))
    for first in range(0, len(needed), 64 * CHUNK):
        block = windows(sheet.values, np.nan, needed[first : first + 64 * CHUNK])
        for offset in range(0, len(block), CHUNK):
            filled, spread, _ = _condition(block[offset : offset + CHUNK] - mean, precision)
            part = slice(first + offset, first + offset + CHUNK)
            values[part], variance[part] = (mean + filled)[:, centre], spread[:, centre]
    place = which, np.searchsorted(live, entries.columns)
    return Estimate(values[place], variance[place])


def _fit(windows: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, size = windows.shape
    filled, extra = guess, 1e-3 * count * np.eye(size)
    volume = np.inf
    for _ in range(40):
        mean = filled.mean(axis=0)
        covariance = ((filled - mean).T @ (filled - mean) + extra) / count
        # A ridge as large as the sampling error of the weakest direction.
        ridge = 2 * size / count * np.linalg.eigvalsh(covariance)[0] + 1e-11 * (np.trace(covariance) + 1)
        precision = np.linalg.inv(covariance + ridge * np.eye(size))
        volume, previous = -np.linalg.slogdet(precision)[1] / size, volume
        if abs(previous - volume) < 0.01:
            break
        filled, _, extra = _condition(windows - mean, precision)
        filled += mean
    return mean, precision


def _condition(windows: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centred windows with NaN replaced by conditional means, their variances, and the summed covariance."""
    count, size = windows.shape
    missing = np.isnan(windows)
    filled, variance, total = np.where(missing, 0, windows), np.zeros((count, size)), np.zeros(size * size)
    pull = filled @ precision
    lacking = missing.sum(axis=1)
    for number in np.unique(lacking[lacking > 0]):
        rows = np.flatnonzero(lacking == number)[:, None]
        places = np.nonzero(missing[rows[:, 0]])[1].reshape(-1, number)
        pairs = places[:, :, None] * size + places[:, None, :]
        covariance = np.linalg.inv(precision.take(pairs))
        filled[rows, places] = -(covariance @ pull[rows, places][..., None])[..., 0]
        variance[rows, places] = np.einsum("wii->wi", covariance)
        total += np.bincount(pairs.ravel(), covariance.ravel(), size * size)
    return filled, np.maximum(variance, 0), total.reshape(size, size)
