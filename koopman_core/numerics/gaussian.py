"""Gaussian conditioning, and the shapes that every covariance here is built from."""

import numpy as np


def condition(
    among: np.ndarray, cross: np.ndarray, prior: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """(..., known, wanted) weights of the known values, and (..., wanted) variances that remain.

    `among` is the covariance of the known values, `cross` theirs with the wanted ones, and `prior` the
    variance of those. Leading axes are separate problems.
    """
    weights = np.linalg.solve(among, cross)
    return weights, np.maximum(prior - (weights * cross).sum(axis=-2), 1e-13 * np.asarray(prior))


def correlation(shape: str, r: np.ndarray) -> np.ndarray:
    """At distances r in lengths. The Matérn shapes are named by their order."""
    if shape == "cauchy":
        return 1 / (1 + 0.5 * r**2)
    # The cap keeps subnormal numbers, which are slow, out of the matrices.
    decay = np.exp(-np.minimum(0.5 * r**2 if shape == "gaussian" else r, 200))
    if shape == "matern 3/2":
        return (1 + r) * decay
    return (1 + r + 0.4 * r**2 + r**3 / 15) * decay if shape == "matern 7/2" else decay


def correlation_slope(shape: str, r: np.ndarray) -> np.ndarray:
    """k'(r) / r of a Matérn shape."""
    if shape == "matern 1/2":
        return -np.exp(-r) / np.maximum(r, 1e-9)
    return -np.exp(-r) * (1 if shape == "matern 3/2" else (3 + 3 * r + r**2) / 15)
