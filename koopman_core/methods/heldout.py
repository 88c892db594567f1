"""Residuals of eigenvalues on snapshots that the fit never saw."""

from collections.abc import Callable

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.states import States
from koopman_core.selection.folds import held_out_blocks

MOST_TEST_WINDOWS = 4000
VERIFIED, CHANCE = 0.3, 1e-4  # noise may get a residual below the first no more often than the second


def heldout_residuals(learn: Callable[[States], Dynamics], dynamics: Dynamics, states: States) -> np.ndarray:
    """|phi(y) - lambda^L phi(x)| / |phi(x)| on a third of the record, for phi learned from the rest.

    Each eigenvalue is paired with the eigenfunction of the nearest one in that second fit. The worse of
    L = 1 and L = `memory` counts: overlapping delay windows would make even noise look predictable.
    A residual that rests on few values is raised. NaN means that nothing can be held out.
    """
    multipliers = dynamics.spectrum()[0]
    hidden = hidden_rows(states, dynamics.memory)
    try:
        trained = learn(states.subset(~hidden))
    except KoopmanError:
        return np.full(len(multipliers), np.nan)
    lag = trained.memory
    starts = states.window_starts(2 * lag)
    starts = starts[hidden[starts + lag] & hidden[starts + 2 * lag - 1]]
    if len(starts) < 2:
        return np.full(len(multipliers), np.nan)
    stride = -(-len(starts) // MOST_TEST_WINDOWS)
    starts = starts[::stride]
    nearest = np.abs(multipliers[:, None] - trained.spectrum()[0]).argmin(axis=1)
    weights = np.ones(len(starts)) if states.weights is None else states.weights[starts]
    before = trained.eigenfunctions(states.windows(starts, lag))[:, nearest]
    # A nearly constant function passes for an eigenfunction of any eigenvalue near 1; its variation does not.
    oscillates = np.abs(np.angle(multipliers)) > 1e-8
    residuals = np.zeros(len(multipliers))
    with np.errstate(all="ignore"):
        for shift in {1, lag}:
            after = trained.eigenfunctions(states.windows(starts + shift, lag))[:, nearest]
            mismatch = after - multipliers**shift * before
            plain = _ratio(mismatch, before, weights, max(lag / stride, 1))
            varying = _ratio(_centred(mismatch), _centred(before), weights, max(lag / stride, 1))
            residuals = np.maximum(residuals, np.where(oscillates, np.fmax(plain, varying), plain))
        # Near zero the angle means nothing: a function that vanishes after one step fits any frequency.
        unresolved = np.minimum(residuals * VERIFIED / np.abs(multipliers), 1)
    residuals = np.where(oscillates, np.maximum(residuals, unresolved), residuals)
    return np.nan_to_num(residuals, nan=np.inf, posinf=np.inf)


def hidden_rows(states: States, memory: int) -> np.ndarray:
    """Every third of many short stretches; else an early and the last sixth, or the last third if short."""
    stretch = states.stretch_ids()
    if np.bincount(stretch).max() <= len(states) // 9:
        return stretch % 3 == 1
    # The early block lets a transient be checked before it has died away.
    return held_out_blocks(
        np.arange(len(states)), len(states), 6, (1, 5) if len(states) >= 48 * memory else (4, 5)
    )


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def _ratio(mismatch: np.ndarray, values: np.ndarray, weights: np.ndarray, overlap: float) -> np.ndarray:
    """|mismatch| / |values| by column, raised towards 1 where luck could have made it small.

    On k independent numbers, noise gives a ratio below t with a probability of about t^k. k is counted by
    participation, since one outlier can outweigh all the rest, and `overlap` rows count as one.
    """
    energy = weights[:, None] * np.abs(values) ** 2
    ratio = np.sqrt(weights @ np.abs(mismatch) ** 2 / energy.sum(axis=0))
    rows = 1 / np.sum((energy / energy.sum(axis=0)) ** 2, axis=0)
    count = rows if overlap == 1 else np.minimum(rows, 2 + 2 * (rows - 1) / overlap)
    caution = VERIFIED * CHANCE ** (-1 / np.maximum(count - 1, 1))
    return np.maximum(ratio, np.minimum(ratio * caution, 1))
