"""Taking sensor noise out of filled snapshots of a field that is smooth in space."""

from collections.abc import Callable

import numpy as np

SHORTEST_SIDE = 16
BANDS = 24


def spatial_filter(
    estimated: np.ndarray, truth: np.ndarray, shape: tuple[int, ...]
) -> Callable[[np.ndarray], np.ndarray]:
    """Wiener's filter in the cosine basis: each band of wavenumbers keeps the share that validation confirms.

    An estimate made from noisy snapshots carries some of their noise, which the hidden ones do not share.
    """
    if max(shape, default=0) < SHORTEST_SIDE:
        return lambda values: values
    from scipy.fft import dctn, idctn

    axes = tuple(range(1, len(shape) + 1))

    def spectrum(values: np.ndarray) -> np.ndarray:
        return dctn(values.reshape(-1, *shape), axes=axes, norm="ortho")

    radius = np.sqrt(sum((index / side) ** 2 for index, side in zip(np.indices(shape), shape, strict=True)))
    band = (BANDS * np.sqrt(radius / radius.max())).astype(int)
    ours, theirs = spectrum(estimated), spectrum(truth)
    shared = np.bincount(band.ravel(), (ours * theirs.conj()).real.sum(axis=0).ravel())
    power = np.bincount(band.ravel(), (np.abs(ours) ** 2).sum(axis=0).ravel())
    gains = np.clip(shared / np.maximum(power, np.finfo(float).tiny), 0, 1)
    gains = np.where(gains < 0.9, gains, 1)[band]
    if np.linalg.norm(ours * gains - theirs) > 0.995 * np.linalg.norm(ours - theirs):
        return lambda values: values
    return lambda values: idctn(spectrum(values) * gains, axes=axes, norm="ortho").reshape(values.shape)
