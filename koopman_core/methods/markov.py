"""The transfer operator of a random process whose snapshots are complete states."""

import numpy as np

from koopman_core.methods.edmd import EDMD
from koopman_core.methods.pairs import Pairs
from koopman_core.methods.states import States
from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.kernels import as_real, squared_distances

MOST_CENTERS, MOST_VARIABLES, PAIRS_PER_CENTER = 120, 4, 150


def transfer_operator(states: States, seed: int) -> EDMD:
    """Gaussians about as wide as their centres are apart, which can follow the step between two wells."""
    pairs = Pairs.of(states)
    points = as_real(pairs.sample(10_000, seed).before)
    points = (points - points.mean(axis=0)) @ principal_axes(points - points.mean(axis=0))[:, :MOST_VARIABLES]
    count = int(np.clip(len(pairs) / PAIRS_PER_CENTER, 4, min(20 * points.shape[1] ** 2, MOST_CENTERS)))
    centers = points[farthest_points(points, count, seed)]
    apart = np.sort(squared_distances(centers, centers), axis=1)[:, min(1, len(centers) - 1)]
    return EDMD("rbf", centers=count, bandwidth=float(4 * np.median(apart)) or None, delays=1, seed=seed)
