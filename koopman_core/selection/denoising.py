"""Taking sensor noise out of filled snapshots of a field that is smooth in space."""

import numpy as np

from koopman_core.selection.backtest import Backtest
from koopman_core.series.observations import Observations, Query

SHORTEST_SIDE = 16
BANDS = 24


def _cosines(entries: np.ndarray, given: Observations) -> np.ndarray:
    from scipy.fft import dctn

    shape = given.fields[0].shape
    return dctn(entries.reshape(-1, *shape), axes=range(1, len(shape) + 1), norm="ortho")


def wiener_gains(backtest: Backtest, misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cosine, the share that the hidden snapshots confirm, or none; and the misses that remain.

    An estimate made from noisy snapshots carries some of their noise, which the hidden ones do not share.
    """
    data = backtest.gaps.data
    is_whole = len(misses) == (backtest.rows[-1] + 1) * data.values.shape[1]
    if len(data.fields) != 1 + data.is_complex or max(data.fields[0].shape) < SHORTEST_SIDE or not is_whole:
        return np.zeros(0), misses
    shape, truth = data.fields[0].shape, backtest.truth + np.asarray(data.offset)[backtest.columns]
    radius = np.sqrt(sum((index / side) ** 2 for index, side in zip(np.indices(shape), shape, strict=True)))
    band = (BANDS * np.sqrt(radius / radius.max())).astype(int)
    ours, theirs = _cosines(truth + misses, data), _cosines(truth, data)
    shared, power = (
        np.bincount(band.ravel(), (ours * other).sum(axis=0).ravel()) for other in (theirs, ours)
    )
    gains = np.clip(shared / np.maximum(power, np.finfo(float).tiny), 0, 1)
    gains = np.where(gains < 0.9, gains, 1)[band]
    if np.linalg.norm(ours * gains - theirs) > 0.995 * np.linalg.norm(misses):
        return np.zeros(0), misses
    return gains, denoised(
        backtest.truth + misses, gains, data, Query(backtest.rows, backtest.columns)
    ) - backtest.truth


def denoised(mean: np.ndarray, gains: np.ndarray, given: Observations, query: Query) -> np.ndarray:
    """`query` holds whole rows, if there are any gains."""
    if not gains.size:
        return mean
    from scipy.fft import idctn

    offset = np.asarray(given.offset)[query.columns]
    return (
        idctn(_cosines(mean + offset, given) * gains, axes=range(1, gains.ndim + 1), norm="ortho").ravel()
        - offset
    )
