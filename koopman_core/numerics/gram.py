"""Coordinates of snapshots from their Gram matrix."""

from collections.abc import Callable

import numpy as np

# Singular values from a Gram matrix, over the largest: rounding below the first, blurred below the second.
GRAM_NOISE, GRAM_BLUR = 1e-7, 1e-5


def adjoint(matrix: np.ndarray) -> np.ndarray:
    """The conjugate transpose; if real a view, so that `a @ adjoint(a)` takes BLAS's symmetric path."""
    return matrix.conj().T if np.iscomplexobj(matrix) else matrix.T


def factor_gram(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left singular vectors Q and singular values s, descending, of X, given X X*.

    s is raised to the rounding level, so that X = (Q s) (Q* X / s) holds exactly even where s is unknown.
    """
    squares, vectors = np.linalg.eigh(gram)
    floor = max(squares[-1] * np.finfo(float).eps, np.finfo(float).tiny)
    return vectors[:, ::-1], np.sqrt(np.maximum(squares[::-1], floor))


def principal_axes(values: np.ndarray) -> np.ndarray:
    """Orthonormal columns, strongest first, that span the rows of `values`: scores are their product."""
    if len(values) < values.shape[1]:
        return adjoint(np.linalg.svd(values, full_matrices=False)[2])
    return factor_gram(adjoint(values) @ values)[0]


def leading_span(times_gram: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """Orthonormal columns near the leading eigenvectors of a Gram matrix, by subspace iteration."""
    for _ in range(2):
        start = np.linalg.qr(times_gram(start))[0]
    return start
