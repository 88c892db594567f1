"""A Gaussian over each sensor and the few values, at nearby times, that tell most about it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from koopman_core.methods.low_rank import first_guess
from koopman_core.numerics.windows import evenly
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.selection.independence import lagged_correlations
from koopman_core.series.observations import Observations, Query

LONGEST_LAG = 24
WIDEST_WINDOW, NARROWEST_WINDOW, ALL_WINDOWS = 40, 8, 160  # values in one sensor's window, and in all
MOST_WINDOWS, CORRELATED_ROWS, CHUNK = 1500, 4000, 4096
MOST_PAIRS = 50_000  # of sensors that are correlated; beyond that, those with most holes come first


@dataclass(frozen=True, eq=False)
class Window:
    """The values of `columns`, each `lags` slots earlier. The first is the sensor's own, at lag 0."""

    columns: np.ndarray
    lags: np.ndarray
    mean: np.ndarray
    precision: np.ndarray


def _gathered(
    data: Observations, matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, lags: np.ndarray
) -> np.ndarray:
    """(row, value); NaN where a slot has no row, or a row of another run."""
    slots = data.slots[rows, None] - lags
    found = np.searchsorted(data.slots, slots).clip(max=len(data) - 1)
    is_there = (data.slots[found] == slots) & (data.run[found] == data.run[rows, None])
    return np.where(is_there, matrix[found, columns], np.nan)


@dataclass(frozen=True, eq=False)
class Windows(Fitted):
    """Sensors without a window get their means."""

    windows: tuple[Window, ...]

    def predict(self, given: Observations, query: Query) -> Prediction:
        mean, variance = given.mean[query.columns], np.ones(len(query.rows))
        for window in self.windows:
            own = np.flatnonzero(query.columns == window.columns[0])
            for part in np.array_split(own, len(own) // CHUNK + 1):
                values = _gathered(given, given.values, query.rows[part], window.columns, window.lags)
                filled, spread, _ = _condition(values - window.mean, window.precision)
                mean[part], variance[part] = window.mean[0] + filled[:, 0], spread[:, 0]
        return Prediction(mean, variance)


@dataclass(frozen=True)
class Lagged(Estimator):
    """It knows leads, lags and tones. Among many sensors, it serves those that lead or lag another most."""

    name = "lagged regression"
    has_settings = False  # the best of many correlations would vouch for itself

    def cost(self, given: Observations, query: Query) -> float:
        applies = given.is_table and len(given) >= 24 and given.coverage[query.rows[0]]
        return 0.5 + 1e-5 * len(query.rows) * min(20 / len(given.live), 1) if applies else np.inf

    def learn(self, data: Observations, like: Any = None) -> Windows:
        guess, windows = data.shared(first_guess)[0], []
        for columns, lags in _most_telling(data):
            rows = evenly(np.flatnonzero(data.observed[:, columns[0]]), MOST_WINDOWS)
            values, start = (_gathered(data, matrix, rows, columns, lags) for matrix in (data.values, guess))
            windows.append(Window(columns, lags, *_fit(values, np.nan_to_num(start))))
        return Windows(tuple(windows))


def _most_telling(data: Observations) -> list[tuple[np.ndarray, np.ndarray]]:
    """The columns and lags of each window: the sensor's own neighbours, and what correlates with it most."""
    live = data.live
    even = data.on_slots(data.values[:, live], np.nan)[:CORRELATED_ROWS]
    reach, counts = max(min(LONGEST_LAG, len(even) // 12), 1), data.counts[live]
    holed = np.flatnonzero((counts < np.count_nonzero(data.coverage)) & (counts >= 12))
    holed = holed[np.argsort(counts[holed], kind="stable")[: max(MOST_PAIRS // len(live), 1)]]
    by_value, by_change = (
        lagged_correlations(series, reach, holed) for series in (even, np.diff(even, axis=0))
    )
    itself = np.arange(len(holed)), holed
    by_value[reach][itself] = by_change[reach][itself] = 0
    strongest = by_change.max(axis=0)
    strongest[itself] = 0
    gains = strongest.max(axis=1) ** 2 - by_change[reach].max(axis=1) ** 2
    served = np.argsort(-gains, kind="stable")[: ALL_WINDOWS // NARROWEST_WINDOW]
    chosen = []
    for index, target in zip(served, holed[served], strict=True):
        size = min(ALL_WINDOWS // len(served), WIDEST_WINDOW, data.counts[live[target]] // 6)
        near = np.arange(-min(size // 6, reach), min(size // 6, reach) + 1)
        own = (near[np.argsort(np.abs(near), kind="stable")] + reach) * len(live) + target
        ranked = np.column_stack(
            [np.argsort(-table[:, index].ravel())[:size] for table in (by_change, by_value)]
        )
        places = np.array(list(dict.fromkeys([*own, *ranked.ravel()]))[: max(size, 2)])
        chosen.append((live[places % len(live)], places // len(live) - reach))
    return chosen


def _fit(windows: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and precision of windows with missing values, by EM from a complete `guess`."""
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
