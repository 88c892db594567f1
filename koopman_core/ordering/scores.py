"""Snapshots as the principal coordinates that stand above their noise."""

from dataclasses import replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.kernels import as_real
from koopman_core.series.reduction import SKETCH_RANK, reduce_snapshots
from koopman_core.series.series import Series

FEWEST_FOR_FLOOR = 17  # among fewer singular values, the median may well be signal
ROUNDING = 1e-6


def principal_scores(series: Series) -> np.ndarray:
    """(snapshot, coordinate): centred, strongest first, of unit total variance. Empty if none varies."""
    stored = series.snapshots
    patched = replace(stored, read=lambda columns: _without_holes(stored.read(columns)))
    reduction = reduce_snapshots(patched, np.ones(stored.shape[1], bool), series.factors, 1)
    centred = as_real(reduction.coordinates - reduction.coordinates.mean(axis=0))
    scores = centred @ principal_axes(centred)
    sizes, radii = np.linalg.norm(scores, axis=0), np.linalg.norm(scores, axis=1)
    # An empty snapshot has become the mean. Only then is a pass in search of one worth its time.
    if radii.min() <= np.sqrt(ROUNDING) * radii.max() and not series.coverage.rows.all():
        raise KoopmanError(f"snapshot {series.coverage.rows.argmin()} has no values at all; leave it out")
    rank = np.sum(sizes > max(ROUNDING * sizes[0], reduction.resolution))
    if len(sizes) >= FEWEST_FOR_FLOOR:
        # Gavish and Donoho's threshold (2014) for white noise of unknown strength.
        aspect = min(stored.shape) / max(stored.shape)
        above = np.sum(sizes > np.polyval([0.56, -0.95, 1.82, 1.43], aspect) * np.median(sizes))
        rank = min(rank, above) if above > 1 else rank
    return scores[:, : min(rank, SKETCH_RANK)] / (np.linalg.norm(sizes) / np.sqrt(len(scores)) or 1)


def _without_holes(block: np.ndarray) -> np.ndarray:
    """Without times a hole cannot be interpolated. Its sensor's mean favours no order."""
    seen = np.isfinite(block)
    if seen.all():
        return block
    if np.isinf(block).any():
        row = np.isinf(block).any(axis=1).argmax()
        raise KoopmanError(f"snapshot {row} has an infinite value; correct it, or mark it as missing (NaN)")
    means = np.where(seen, block, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.where(seen, block, means).astype(block.dtype)
