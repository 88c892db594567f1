"""Section 3: equations 17 to 19, to the letter, and what their results can show."""

import numpy as np

from koopman_core.numerics.kernels import kernel_matrix, median_bandwidth


def edmd_matrix(features: np.ndarray, *, as_printed: bool = False) -> np.ndarray:
    """G^+ A from features (time, functions). The paper prints a transpose with no conjugate."""
    left = features[:-1].T if as_printed else features[:-1].conj().T
    return np.linalg.pinv(left @ features[:-1]) @ (left @ features[1:])


def shuffled_modulus(features: np.ndarray, shuffles: int) -> float:
    """The median modulus of EDMD's eigenvalues, over seeded shuffles of the rows."""
    rng = np.random.default_rng(0)
    matrices = [edmd_matrix(rng.permutation(features)) for _ in range(shuffles)]
    return float(np.median(np.abs(np.linalg.eigvals(matrices))))


def replay_error(snapshots: np.ndarray) -> float:
    """The relative error of snapshots (time, sensors) replayed from the first, with Laplacian features."""
    centers = snapshots[:-1]
    features = kernel_matrix("laplacian", snapshots, centers, median_bandwidth("laplacian", centers))
    operator = edmd_matrix(features)
    readout = np.linalg.solve(features[:-1], snapshots[1:])
    replay = [features[0] @ np.linalg.matrix_power(operator, m) @ readout for m in range(len(centers))]
    return float(np.linalg.norm(replay - snapshots[1:]) / np.linalg.norm(snapshots[1:]))
