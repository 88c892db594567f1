"""A stationary covariance in time and space: Matérn terms, each with its own metric, and a nugget."""

from collections.abc import Callable

import numpy as np

from koopman_core.numerics.gaussian import correlation, correlation_slope

# Each term's shape, and its starting variance and lengths in time and space.
TERMS = (
    ("matern 7/2", 0.5, 1.5, 2.0),
    ("matern 3/2", 0.1, 0.7, 8.0),
    ("matern 3/2", 0.03, 8.0, 0.7),
    ("matern 1/2", 0.03, 1.0, 2.0),
)


def starting_parameters(axes: int, variance: float) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Parameters and their bounds: the log nugget, then each term's log variance, log rates and shears."""
    shears = axes * (axes - 1) // 2
    level = np.log(variance)
    start, bounds = [level - 4], [(level - 20, level + 2)]
    for _, share, time, space in TERMS:
        start += [level + np.log(share), -np.log(time), *[-np.log(space)] * (axes - 1), *[0.0] * shears]
        bounds += [(level - 22, level + 4), *[(-7.0, 3.0)] * axes, *[(-5.0, 5.0)] * shears]
    return np.array(start), bounds


def covariance(
    parameters: np.ndarray, lags: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The covariance at (lag, axis) lags, and the map from a gradient in it to one in the parameters.

    A term is variance * k(|rates * (lag @ shear)|). Shear lets it follow drifting or slanted features.
    """
    axes = lags.shape[1]
    upper = np.triu_indices(axes, 1)
    nugget = np.exp(parameters[0]) * ~lags.any(axis=1)
    terms = []
    for (shape, *_), own in zip(TERMS, parameters[1:].reshape(len(TERMS), -1), strict=True):
        shear, rates = np.eye(axes), np.exp(own[1 : 1 + axes])
        shear[upper] = own[1 + axes :]
        scaled = lags @ (shear * rates)
        distance = np.sqrt(np.einsum("la,la->l", scaled, scaled))
        value, slope = correlation(shape, distance), correlation_slope(shape, distance)
        terms.append((np.exp(own[0]) * value, np.exp(own[0]) * slope, scaled, rates))

    def pull_back(gradient: np.ndarray) -> np.ndarray:
        pieces = [[gradient @ nugget]]
        for value, slope, scaled, rates in terms:
            pull = (gradient * slope)[:, None] * scaled
            pieces += [
                [gradient @ value],
                np.einsum("la,la->a", pull, scaled),
                (lags.T @ pull * rates)[upper],
            ]
        return np.concatenate(pieces)

    return nugget + sum(term[0] for term in terms), pull_back
