"""Centres that cover a cloud of points evenly."""

import numpy as np

from koopman_core.numerics.kernels import as_real


def farthest_points(points: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Indices of `count` rows, each the farthest from those before it; fewer if the rest are repeats."""
    centred = as_real(points - points.mean(axis=0))
    norms = np.einsum("ij,ij->i", centred, centred)
    columns = np.vstack([-2 * centred.T, norms])
    chosen = [int(np.random.default_rng(seed).integers(len(points)))]
    nearest = np.full(len(points), np.inf)
    rounding = 1e-13 * norms.max()
    while len(chosen) < count:
        squares = np.append(centred[chosen[-1]], 1) @ columns
        squares += norms[chosen[-1]]
        farthest = int(np.minimum(nearest, squares, out=nearest).argmax())
        if nearest[farthest] <= rounding:
            break
        chosen.append(farthest)
    return np.array(chosen)
