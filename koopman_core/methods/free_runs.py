"""The errors of a model that runs on its own from many starts, by which methods choose their settings."""

from collections.abc import Iterable

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics


def run_errors(states: Iterable[np.ndarray], truth: np.ndarray, lost: float = np.inf) -> np.ndarray:
    """(step, run) distances of successive (run, coordinate) `states` from (run, step, coordinate) `truth`.

    They are infinite after a divergence, or once nearly every run has been `lost` far off.
    """
    errors, worst = np.full(truth.shape[1::-1], np.inf), np.zeros(len(truth))
    try:
        with np.errstate(all="ignore"):
            for step, state in zip(range(len(errors)), states, strict=False):
                errors[step] = np.linalg.norm(state - truth[:, step], axis=1)
                if np.maximum(worst, errors[step].clip(max=lost), out=worst).mean() > 0.95 * lost:
                    break
    except KoopmanError:
        pass
    return np.where(np.isnan(errors), np.inf, errors)


def free_run_errors(dynamics: Dynamics, runs: np.ndarray) -> np.ndarray:
    """`run_errors` along (run, snapshot, coordinate) stretches, each of which opens with a start."""
    starts, truth = np.split(runs, [dynamics.memory], axis=1)
    return run_errors(dynamics.onward(starts, truth.shape[1]), truth)
