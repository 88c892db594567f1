"""The network that the learned methods share: one tanh layer beside a linear path, and a linear readout.

`xp` is NumPy when predicting and `jax.numpy` when training, so the forward pass is written once.
"""

from typing import Any

import numpy as np

Array = Any  # NumPy's or JAX's


def features(inputs: Array, layer: Array, xp: Any = np) -> Array:
    """[1, z, tanh([1, z] @ layer)] for inputs z (row, input) and a layer (1 + input, unit)."""
    affine = with_constant(inputs, xp)
    return xp.concatenate([affine, xp.tanh(affine @ layer)], axis=1)


def outputs(inputs: np.ndarray, layer: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """features @ readout, in blocks of rows so that a long record's features are never all in memory."""
    blocks = range(0, max(len(inputs), 1), 4096)
    return np.concatenate([features(inputs[first : first + 4096], layer) @ readout for first in blocks])


def with_constant(columns: Array, xp: Any = np) -> Array:
    return xp.concatenate([xp.ones((len(columns), 1)), columns], axis=1)


def random_layer(rng: np.random.Generator, inputs: np.ndarray, units: int, gains: Array) -> np.ndarray:
    """Units that each bend at one row of `inputs`, and whose arguments have standard deviation `gains`."""
    weights = rng.standard_normal((inputs.shape[1], units))
    weights *= gains / np.maximum((inputs @ weights).std(axis=0), 1e-12)
    bends = inputs[rng.integers(len(inputs), size=units)]
    return np.vstack([-(bends * weights.T).sum(axis=1), weights])


def least_squares(design: Array, targets: Array, ridge: Array, xp: Any = np) -> Array:
    """The C that minimises mean‖targets − design C‖² + Σ ridge C², with one ridge or one per column."""
    gram = design.T @ design / len(design) + ridge * xp.eye(design.shape[1])
    return xp.linalg.solve(gram, design.T @ targets / len(design))


def mean_square(errors: Array) -> Array:
    """The squared length of a typical row."""
    return (errors**2).sum() / len(errors)


def at_most(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`rows`, thinned at random if there are more than `count`; a fixed stride could alias with a period."""
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))
