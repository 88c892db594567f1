"""Residuals of eigenvalues on snapshots that the fit never saw."""

from collections.abc import Callable

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.states import States

MOST_TEST_WINDOWS = 4000


def heldout_residuals(learn: Callable[[States], Dynamics], dynamics: Dynamics, states: States) -> np.ndarray:
    """|phi(y) - lambda^L phi(x)| / |phi(x)| on the record's last third, for phi learned from the rest.

    Each eigenvalue is paired with the eigenfunction of the nearest one in that second fit. x and y are
    L = `memory` steps apart: overlapping delay windows would make even noise look predictable.
    NaN means that the record is too short to hold anything out.
    """
    multipliers = dynamics.spectrum()[0]
    split = 2 * len(states) // 3
    try:
        trained = learn(states.subset(slice(split)))
    except KoopmanError:
        return np.full(len(multipliers), np.nan)
    lag = trained.memory
    starts = states.window_starts(2 * lag)
    starts = starts[starts + lag >= split]
    if len(starts) < 2:
        return np.full(len(multipliers), np.nan)
    starts = starts[:: -(-len(starts) // MOST_TEST_WINDOWS)]
    nearest = np.abs(multipliers[:, None] - trained.spectrum()[0]).argmin(axis=1)
    before, after = (
        trained.eigenfunctions(states.windows(starts + shift, lag))[:, nearest] for shift in (0, lag)
    )
    weights = np.ones(len(starts)) if states.weights is None else states.weights[starts]

    def size(values: np.ndarray) -> np.ndarray:
        return np.sqrt(weights @ np.abs(values) ** 2)

    with np.errstate(all="ignore"):
        mismatch = after - multipliers**lag * before
        plain = size(mismatch) / size(before)
        # A nearly constant function passes for an eigenfunction of any eigenvalue near 1; its variation does not.
        varying = size(mismatch - mismatch.mean(axis=0)) / size(before - before.mean(axis=0))
    oscillates = np.abs(np.angle(multipliers)) > 1e-8
    return np.nan_to_num(np.where(oscillates, np.fmax(plain, varying), plain), nan=np.inf, posinf=np.inf)
