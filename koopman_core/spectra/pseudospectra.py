"""Pseudospectra: the least residual that any observable in the model's span has at each point z."""

from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.kernel_dynamics import GramDynamics
from koopman_core.methods.model import Model
from koopman_core.methods.operator import OperatorDynamics
from koopman_core.methods.pairs import Pairs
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
        step = orthonormal_step(model)[0]
    shift = np.eye(*step.shape)
    least = [
        np.linalg.svd(step - z * shift, compute_uv=False)[-1] for z in track(points.ravel(), "Pseudospectrum")
    ]
    return np.reshape(least, points.shape)


def step_factor(model: Model) -> np.ndarray:
    """R from [X Y S] = QR: the observables before and after each step, and the state before it.

    The pairs' weights sum to 1. This is all that a model file needs to keep of them.
    """
    if model.step_factor is not None:
        if not model.step_factor.size:
            raise KoopmanError("a model file of version 1 keeps nothing of its record's pairs; fit it again")
        return model.step_factor
    dynamics = koopman_matrix_of(model)
    pairs = Pairs.of(model.states, dynamics.memory)
    factor = dynamics.pair_factor(pairs) / np.linalg.norm(pairs.weighted(np.ones((len(pairs), 1))))
    return np.asarray(np.linalg.qr(factor, mode="r"))


def orthonormal_step(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """C = [R₁₂; R₂₂] R₁₁⁻¹; R₁₁⁻¹, which makes the observables orthonormal; and the state in those.

    The top of C is the Koopman matrix; the rest is what one step carries out of the dictionary's span.
    """
    rank, triangle = len(koopman_matrix_of(model).operator), step_factor(model)
    inverse = np.linalg.inv(triangle[:rank, :rank])
    return triangle[: 2 * rank, rank : 2 * rank] @ inverse, inverse, triangle[:rank, 2 * rank :]
