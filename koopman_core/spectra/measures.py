"""Spectral measures of isometries, smoothed by rational kernels (Colbrook and Townsend 2024)."""

from typing import Any

import numpy as np
from scipy.linalg import schur

from koopman_core.errors import KoopmanError
from koopman_core.methods.model import Model
from koopman_core.methods.pairs import Pairs
from koopman_core.spectra.pseudospectra import koopman_matrix_of, orthonormal_step


def spectral_measure(
    model: Model, angles: Any, observable: Any = None, smoothing: float = 0.1, order: int = 2
) -> np.ndarray:
    """The density at `angles`, in radians per step, of an observable's mean square.

    `observable` has a value for each snapshot, or for each pair's first. By default the densities of all
    the state's coordinates are summed. Only the part in the dictionary's span is measured.
    """
    dynamics = koopman_matrix_of(model)
    step, whiten, coefficients = orthonormal_step(model)
    if observable is not None:
        if model.step_factor is not None:
            raise KoopmanError(
                "a saved model does not hold its record; fit it again to measure an observable"
            )
        pairs = Pairs.of(model.states, dynamics.memory)
        values, products, done = pairs.weighted(_on_pairs(np.asarray(observable), pairs)), 0, 0
        for block in pairs.blocks(4096):
            lifted = block.weighted(dynamics.observables(block.before))
            products = products + lifted.conj().T @ values[done : done + len(block)]
            done += len(block)
        coefficients = whiten.conj().T @ products / np.sum(pairs.weighted(np.ones((len(pairs), 1))) ** 2)
    return smoothed_measure(step[: len(whiten)], coefficients, angles, smoothing, order)


def smoothed_measure(
    operator: np.ndarray, coefficients: np.ndarray, angles: Any, smoothing: float, order: int
) -> np.ndarray:
    """ν(θ) = −(1/2π) Σ_j Re[c_j λ̄_j u_j*g + d_j g*K u_j], with u_j = (K − λ_j)⁻¹g and λ_j = e^{iθ}(1 + εz_j).

    K and g are in an orthonormal basis; the columns of a matrix g are summed over. The error falls as
    ε^order where the density is smooth. Orders above 2 can dip below zero.
    """
    if order not in range(1, 7):
        raise KoopmanError(f"order must be a whole number from 1 to 6, not {order!r}")
    if not 0 < smoothing < 1:
        raise KoopmanError(f"smoothing must lie between 0 and 1 radian per step, not {smoothing!r}")
    angles = np.asarray(angles, float)
    poles = 1 + 1j * (2 * np.arange(1, order + 1) / (order + 1) - 1)
    inner, outer = _residues(-poles.conj() / (1 + smoothing * poles.conj())), _residues(poles)
    points = np.exp(1j * angles.reshape(-1, 1)) * (1 + smoothing * poles)
    triangle, vectors = schur(operator, output="complex")
    rotated = vectors.conj().T @ coefficients.reshape(len(operator), -1)
    resolvent = np.zeros(points.size, complex)  # Σ g*(K − λ)⁻¹g at every point
    for column in rotated.T:
        solution = np.empty((len(column), points.size), complex)
        for row in reversed(range(len(column))):
            known = triangle[row, row + 1 :] @ solution[row + 1 :]
            solution[row] = (column[row] - known) / (triangle[row, row] - points.ravel())
        resolvent += column.conj() @ solution
    # K u = g + λu, so one number for each point gives both terms.
    scaled = points * resolvent.reshape(points.shape)
    total = scaled.conj() @ inner + (np.linalg.norm(rotated) ** 2 + scaled) @ outer
    return (-total.real / (2 * np.pi)).reshape(angles.shape)


def _residues(nodes: np.ndarray) -> np.ndarray:
    """The weights w with Σ w_j node_j^k = 1 for k = 0, and 0 for the other k below their number."""
    return np.linalg.solve(np.vander(nodes, increasing=True).T, np.eye(len(nodes))[0])


def _on_pairs(values: np.ndarray, pairs: Pairs) -> np.ndarray:
    if (
        values.ndim == 0
        or len(values) not in (len(pairs.states), len(pairs))
        or not np.isfinite(values).all()
    ):
        raise KoopmanError(
            f"an observable has a finite value for each of {len(pairs.states)} snapshots or {len(pairs)} "
            "pairs"
        )
    return (values if len(values) == len(pairs) else values[pairs.starts]).reshape(len(pairs), -1)
