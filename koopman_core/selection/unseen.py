"""What no backtest can show: how a sensor goes on far from its observations, or between sparse ones."""

import numpy as np

from koopman_core.numerics.windows import evenly
from koopman_core.series.observations import Observations


def drift_beyond(data: Observations, reach: float) -> np.ndarray:
    """(3, column): how far from an observation each sensor was tested, an exponent, and its `_aliasing`.

    Farther off, its values drift on as its variogram did up to there: not at all if that had levelled off,
    and at most as a random walk. A sensor with few values cannot show that it levels off.
    """
    if data.share < 1 or (data.fields and not data.is_table and data.has_holes):
        return np.zeros((3, 0))  # a map's cells are known from their neighbours
    drift = np.tile([[reach], [0.5], [1]], len(data.counts))
    for rows, columns in data.patterns:
        drift[0, columns] = tested = min(reach, len(rows) * data.spacing / 2)
        drift[2, columns] = _aliasing(data, rows)
        if (lag := int(min(tested / data.spacing, len(rows) // 3))) >= 4:
            ends = evenly(np.arange(lag, len(rows)), 2000)
            now, far, near = (data.values[np.ix_(rows[ends - k], columns)] for k in (0, lag, lag // 4))
            rise = (np.sum((now - far) ** 2, axis=0) + 1e-100) / (np.sum((now - near) ** 2, axis=0) + 1e-100)
            drift[1, columns] = np.clip(
                0.5 * np.log(rise) / np.log(lag / (lag // 4)) + 1.5 / np.sqrt(len(rows)), 0, 0.5
            )
    return drift


def _aliasing(data: Observations, rows: np.ndarray) -> float:
    """How much more the other sensors change between these rows than from one of them to the next.

    A sensor that is read at the same hour each day never shows its daily cycle, in a backtest or otherwise.
    """
    dense = np.flatnonzero(data.counts >= 2 * len(rows))[:64]
    if len(rows) < 3 or not len(dense) or np.median(np.diff(rows)) < 2:
        return 1.0
    starts = evenly(np.arange(len(rows) - 1), 500)
    first, last = rows[starts], rows[starts + 1]
    between = first + 1 + (np.random.default_rng(0).random(len(first)) * (last - first - 1)).astype(int)
    within, across = (
        np.nansum((data.values[np.ix_(other, dense)] - data.values[np.ix_(first, dense)]) ** 2, axis=0)
        for other in (between, last)
    )
    return float(np.sqrt(np.clip(np.mean(within / (across + 1e-100)), 1, 100)))
