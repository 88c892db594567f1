"""Columns of a table that have nothing to do with each other. Modelled apart, they cannot harm each other."""

import numpy as np

from koopman_core.series.observations import Observations

MOST_COLUMNS, MOST_ROWS = 300, 4000  # among more columns, a few unrelated ones weigh nothing
MOST_BLOCKS = 8
LAGS, MEMORY = 12, 60
SIGNIFICANT = 4.6  # standard errors; chance passes it about once in a thousand pairs, over all lags and tests
STRONG = 0.6  # a correlation that counts even where smoothness leaves too few independent values to prove it
SMOOTH = 3.0  # two series whose changes are this much less than independent cannot be shown to be unrelated
FEWEST_ROWS = 150  # on fewer, only white noise is set apart, since a useful link could go unnoticed


def lagged_correlations(
    values: np.ndarray, lags: int, targets: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """(lag, target, column): the size of each correlation, with the column from `lags` later to earlier."""
    unit, seen = _unit(values), np.isfinite(values).astype(np.float32)
    fewest, tables = 0.2 * seen.sum(axis=0).min() + 1, []
    for lag in range(-lags, lags + 1):
        now, then = (slice(max(shift, 0), len(values) + min(shift, 0)) for shift in (lag, -lag))
        pairs = np.maximum(seen[now, targets].T @ seen[then], fewest)
        tables.append(np.abs(unit[now, targets].T @ unit[then]) / pairs)
    return np.array(tables)


def _unit(values: np.ndarray) -> np.ndarray:
    """Mean 0 and variance 1, with 0 where a value is missing."""
    seen = np.isfinite(values)
    counts = np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, values - np.nansum(values, axis=0) / counts, 0)
    return (centred / np.sqrt((centred**2).sum(axis=0) / counts + 1e-100)).astype(np.float32)


def _autocorrelations(values: np.ndarray) -> np.ndarray:
    """(lag, column), for lags from 1."""
    unit = _unit(values)
    products = [(unit[lag:] * unit[:-lag]).sum(axis=0) for lag in range(1, min(MEMORY, len(unit) // 4) + 1)]
    return np.array(products) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def independent_blocks(data: Observations) -> list[np.ndarray]:
    """Sets apart each column with no sign of a link to another, at any short lag, in value or activity."""
    everything, live = [np.arange(data.values.shape[1])], data.live
    rows = np.flatnonzero(data.coverage)[:MOST_ROWS]
    values = data.values[np.ix_(rows, live)] if data.is_table else np.zeros((0, 0))
    if data.is_complex or not 1 < len(live) <= MOST_COLUMNS or len(values) < 20:
        return everything
    changes, linked = np.diff(values, axis=0), np.zeros((len(live),) * 2, bool)
    gaps = np.where(np.diff(data.run[rows]) == 0, np.diff(data.steps[rows]), np.inf)
    changes[gaps > 1.2 * np.median(gaps)] = np.nan  # everything changes more over a gap
    for series in (values, changes, np.abs(changes)):
        seen, memory = np.isfinite(series).astype(np.float32), _autocorrelations(series)
        overlap = seen.T @ seen
        redundancy = np.maximum(1 + 2 * memory.T @ memory, 1)  # Bartlett's factor on the variance
        strongest = lagged_correlations(series, min(LAGS, len(series) // 4)).max(axis=0)
        linked |= (strongest * np.sqrt(overlap / redundancy) > SIGNIFICANT) | (
            strongest > np.clip(4 / np.sqrt(overlap + 1), STRONG, 0.9)
        )
        if series is values:
            is_white = (np.abs(memory[:LAGS]) * np.sqrt(overlap.diagonal()) < 3.5).all(axis=0) & (
                memory[0] < 0.4
            )
            linked |= (overlap < 20) | (overlap < FEWEST_ROWS) & ~is_white & ~is_white[:, None]
        elif series is changes:
            linked |= redundancy > SMOOTH
    is_lone = ~((linked | linked.T) & ~np.eye(len(live), dtype=bool)).any(axis=1)
    # Many of them beside many others are the quiet part of a field, which its geometry says more about.
    if is_lone.sum() > MOST_BLOCKS and (~is_lone).sum() > 8 * MOST_BLOCKS:
        return everything
    # White noise has nothing to lose by other white noise, and past a few blocks the rest must share too.
    labels = np.where(is_white, 1, 1 + np.cumsum(is_lone & ~is_white)).clip(max=MOST_BLOCKS - 1) * is_lone
    return [live[labels == label] for label in np.unique(labels)] if np.ptp(labels) else everything
