"""Training by L-BFGS, stopped on validation error. The only module that needs the extra `learned`."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.learned.network import features, least_squares, mean_square
from koopman_core.progress import track

try:
    import equinox as eqx
    import jax
    import optax
except ImportError as error:
    raise KoopmanError(
        'this method needs JAX, equinox and optax: run pip install ".[learned]" in a clone of koopman-core'
    ) from error

Parameters = tuple[np.ndarray, ...]
Loss = Callable[[Any, Any, Any], Any]  # (parameters, data, array module) to a positive number

STEPS_PER_ROUND = 20
PATIENCE = 3  # rounds without progress
PROGRESS = 0.99  # the share of the best validation error that a round must get below

_LBFGS = optax.scale_by_lbfgs(memory_size=20)
_lbfgs_direction = jax.jit(_LBFGS.update)


def train(
    loss: Loss, start: Parameters, data: Any, validate: Callable[[Parameters], float], rounds: int
) -> Parameters:
    """Minimise `loss` from `start`, and return the parameters that had the least validation error."""
    best, least, stale = start, validate(start), 0
    with jax.enable_x64(True):
        descent = _descend(loss, start, jax.device_put(data))
        for _ in track(range(rounds), "Training the network"):
            steps = list(islice(descent, STEPS_PER_ROUND))
            if not steps:
                break
            error = validate(steps[-1])
            stale = 0 if error < PROGRESS * least else stale + 1
            if error < least:
                best, least = steps[-1], error
            if stale == PATIENCE:
                break
    return best


def _descend(loss: Loss, start: Parameters, data: Any) -> Iterator[Parameters]:
    """L-BFGS iterates, until no step lowers the loss.

    The backtracking is done here because optax's own line searches triple the time spent compiling.
    """
    ends = np.cumsum([part.size for part in start])[:-1]

    def unflatten(flat: np.ndarray) -> Parameters:
        return tuple(
            piece.reshape(part.shape) for piece, part in zip(np.split(flat, ends), start, strict=True)
        )

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _log_loss_and_gradient(unflatten(flat), loss, data)
        return float(value), np.concatenate([np.ravel(np.asarray(part)) for part in gradient])

    point = np.concatenate([part.ravel() for part in start])
    value, gradient = evaluate(point)
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_LBFGS.init, point))
    state = blank
    while True:
        if not np.isfinite(value + gradient.sum()):
            raise KoopmanError("training diverged; try another seed, a lower rank or the method auto")
        uphill, state = _lbfgs_direction(gradient, state, point)
        if not np.asarray(uphill) @ gradient > 0:  # the last step met negative curvature
            uphill, state = _lbfgs_direction(gradient, blank, point)
        for size in 0.3 ** np.arange(25):
            trial = point - size * np.asarray(uphill)
            new_value, new_gradient = evaluate(trial)
            if new_value < value - 1e-4 * gradient @ (point - trial):
                break
        else:
            return
        point, value, gradient = trial, new_value, new_gradient
        yield unflatten(point)


@eqx.filter_jit
@eqx.filter_value_and_grad
def _log_loss_and_gradient(parameters: Any, loss: Loss, data: Any) -> Any:
    # The logarithm makes the steps independent of the loss's scale.
    return jax.numpy.log(loss(parameters, data, jax.numpy) + 1e-24)


def regression_loss(parameters: Any, data: Any, xp: Any) -> Any:
    """The error of the best readout for a layer (variable projection). Data: inputs, targets, ridge."""
    inputs, targets, ridge = data
    design = features(inputs, parameters[0], xp)
    # The readout is at its optimum, so the gradient need not pass through the solve.
    readout = least_squares(jax.lax.stop_gradient(design), targets, ridge, xp)
    return mean_square(targets - design @ readout) + (ridge * (readout**2).sum(axis=1)).sum()
