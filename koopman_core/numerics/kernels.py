"""Euclidean distances and kernels between the rows of real or complex matrices."""

import numpy as np

from koopman_core.errors import KoopmanError

# The power of length in which each kernel's bandwidth is measured.
KERNELS = {"laplacian": 1, "gaussian": 2, "grbf": 2, "matern": 1, "polynomial": 2}
MEDIAN_SAMPLE = 500


def check_kernel(kernel: str, bandwidth: float | None = None) -> None:
    if kernel not in KERNELS:
        raise KoopmanError(f"unknown kernel {kernel!r}; choose one of {', '.join(KERNELS)}")
    if bandwidth is not None and not 0 < bandwidth < np.inf:
        raise KoopmanError(
            f"bandwidth must be a positive number, not {bandwidth}; leave it out for the median rule"
        )


def as_real(points: np.ndarray) -> np.ndarray:
    """Complex (n, d) as real (n, 2d), which keeps all distances; real points as they are."""
    return np.concatenate([points.real, points.imag], axis=1) if np.iscomplexobj(points) else points


def squared_distances(x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """(len(x), len(y)) squared distances, accurate also between near-duplicates."""
    y = x if y is None else y
    common = np.result_type(x, y, float)
    x, y = as_real(x.astype(common, copy=False)), as_real(y.astype(common, copy=False))
    middle = y.mean(axis=0)
    left, right = x - middle, y - middle
    left_norms, right_norms = np.einsum("ij,ij->i", left, left), np.einsum("ij,ij->i", right, right)
    # The norms ride in the product, so that the large array is written once.
    squares = (
        np.column_stack([-2 * left, left_norms, np.ones(len(x))])
        @ np.column_stack([right, np.ones(len(y)), right_norms]).T
    )
    # The product cancels for close points: take their differences directly.
    close = np.flatnonzero(squares <= 1e-6 * right_norms.max())
    block = max(2**20 // x.shape[1], 1)
    for first in range(0, len(close), block):
        rows, columns = np.divmod(close[first : first + block], len(y))
        differences = x[rows] - y[columns]
        squares[rows, columns] = np.einsum("ij,ij->i", differences, differences)
    return squares


def distances(x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """(len(x), len(y)) Euclidean distances."""
    return np.sqrt(squared_distances(x, y))


def radial_kernel(kernel: str, squares: np.ndarray, bandwidth: float) -> np.ndarray:
    """The kernel at squared distances d², which it overwrites.

    laplacian: exp(-d/σ). gaussian, grbf: exp(-d²/σ). matern, of order 3/2: (1 + √3 d/σ) exp(-√3 d/σ).
    """
    values = squares if KERNELS[kernel] == 2 else np.sqrt(squares, out=squares)
    values *= -(np.sqrt(3) if kernel == "matern" else 1) / bandwidth
    return (1 - values) * np.exp(values) if kernel == "matern" else np.exp(values, out=values)


def kernel_matrix(kernel: str, x: np.ndarray, y: np.ndarray, bandwidth: float) -> np.ndarray:
    """(len(x), len(y)) values of a radial kernel, or of the polynomial kernel (1 + x·ȳ/σ)²."""
    if kernel == "polynomial":
        return (1 + x @ y.conj().T / bandwidth) ** 2
    return radial_kernel(kernel, squared_distances(x, y), bandwidth)


def with_state(points: np.ndarray, kernel_values: np.ndarray) -> np.ndarray:
    """[1, x, k(x, centres)]: the features of every kernel map. The affine part keeps small steps accurate."""
    return np.concatenate([np.ones((len(points), 1)), points, kernel_values], axis=1)


def median_bandwidth(kernel: str, points: np.ndarray, seed: int = 0) -> float:
    """The median of d^γ between distinct points, with γ as in KERNELS; of |x|² for the polynomial kernel."""
    if len(points) > MEDIAN_SAMPLE:
        points = points[np.random.default_rng(seed).choice(len(points), MEDIAN_SAMPLE, replace=False)]
    if kernel == "polynomial":
        squares = np.linalg.norm(points, axis=1) ** 2
    else:
        squares = squared_distances(points)[np.triu_indices(len(points), 1)]
    distinct = squares[squares > 1e-20 * squares.max(initial=0)]
    return float(np.median(distinct ** (KERNELS[kernel] / 2))) if len(distinct) else 1.0
