"""Pseudospectra: the least residual that any observable in the model's span has at each point z."""

from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.kernel_dynamics import GramDynamics
from koopman_core.methods.model import Model
from koopman_core.methods.operator import OperatorDynamics
from koopman_core.progress import track


def koopman_matrix_of(model: Model) -> OperatorDynamics:
    if not isinstance(model.dynamics, OperatorDynamics):
        raise KoopmanError(
            f"a {model.method} model has no Koopman matrix; fit edmd, resdmd, mpedmd, kedmd or dmd"
        )
    return model.dynamics


def pseudospectrum(model: Model, points: Any) -> np.ndarray:
    """τ(z) = min ‖g(y) − z g(x)‖ / ‖g(x)‖ over the fitted pairs, in the shape of `points`.

    A kernel on all pairs interpolates them, so there τ is that of the adjoint in the kernel's norm.
    """
    dynamics = koopman_matrix_of(model)
    points = np.asarray(points, complex)
    if not np.isfinite(points).all():
        raise KoopmanError("the points of a pseudospectrum must be finite complex numbers")
    if isinstance(dynamics, GramDynamics):
        matrix = dynamics.operator
        values, vectors = np.linalg.eigh(dynamics.successor_gram - matrix @ matrix.conj().T)
        step = np.vstack([matrix.T, (vectors * np.sqrt(np.maximum(values, 0))).T])
    else:
        step = orthonormal_step(dynamics, model)[0]
    shift = np.eye(*step.shape)
    least = [
        np.linalg.svd(step - z * shift, compute_uv=False)[-1] for z in track(points.ravel(), "Pseudospectrum")
    ]
    return np.reshape(least, points.shape)


def orthonormal_step(dynamics: OperatorDynamics, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """C = [R₁₂; R₂₂] R₁₁⁻¹ from [X Y] = QR, and R₁₁⁻¹, which makes the observables orthonormal on the pairs.

    The top of C is the Koopman matrix; the rest is what one step carries out of the dictionary's span.
    """
    rank = len(dynamics.operator)
    triangle = np.asarray(np.linalg.qr(np.hstack(dynamics.pair_factor(model.states)), mode="r"))
    inverse = np.linalg.inv(triangle[:rank, :rank])
    return triangle[:, rank:] @ inverse, inverse
