"""The size of a kernel model, chosen by free runs on pairs that its fit never saw."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.free_runs import free_run_errors
from koopman_core.methods.heldout import hidden_rows
from koopman_core.methods.kernel_dynamics import KernelDynamics
from koopman_core.methods.pairs import Pairs
from koopman_core.selection.backtest import CLEAR_WIN

HORIZONS = np.array([1, 2, 4, 8, 16, 32])
ORIGINS, MOST_TRAINING_PAIRS = 64, 5000
ACCURATE = 1e-3  # of the record's spread; such a model is not worth replacing
TIED = 1e-5  # of the spread too; below it models tie and the earlier wins, with fewer spurious eigenvalues
RIVAL = 5  # times the least error
LONG_RUN, REACH = 1000, 3  # steps for which a model must stay within so many radii of the record


def best_forecaster(fits: Sequence[Callable[[Pairs], KernelDynamics]], pairs: Pairs) -> KernelDynamics:
    """The first of `fits` on all pairs, unless another forecasts a held-out third clearly better."""
    training, runs = _split(pairs)
    if len(fits) == 1 or len(training) < 2 or len(runs) < 2:
        return fits[0](pairs)
    first = _forecast_error(fits[0](training), runs)
    spread = np.linalg.norm(pairs.states.values.std(axis=0))
    if first < ACCURATE * spread:
        return fits[0](pairs)
    errors = np.array([CLEAR_WIN * first, *(_forecast_error(fit(training), runs) for fit in fits[1:])])
    errors = np.maximum(errors, TIED * spread)
    # A record that really grows leaves only poor models bounded, so only near rivals may step in.
    rivals = [index for index in errors.argsort(kind="stable") if errors[index] <= RIVAL * errors.min()]
    fitted = {}
    for index in rivals:
        fitted[index] = fits[index](pairs)
        if _stays_near(fitted[index], pairs):
            break
    else:
        index = rivals[0]
    remark = "\nThat size was chosen by forecasts of held-out pairs." if index else ""
    return replace(fitted[index], remarks=fitted[index].remarks + remark)


def _split(pairs: Pairs) -> tuple[Pairs, np.ndarray]:
    """Pairs to fit, and (run, snapshot, coordinate) stretches whose snapshots after the window are hidden."""
    states, delays = pairs.states, pairs.delays
    hidden = hidden_rows(states, delays)
    before = np.concatenate([[0], np.cumsum(hidden)])
    training = pairs.take(before[pairs.starts + delays + 1] == before[pairs.starts])
    for horizon in HORIZONS[::-1]:
        starts = states.window_starts(delays + horizon)
        starts = starts[before[starts + delays + horizon] - before[starts + delays] == horizon]
        if len(starts) >= 3:
            break
    starts = replace(pairs, starts=starts).sample(ORIGINS, 0).starts
    return training.sample(MOST_TRAINING_PAIRS, 0), states.windows(starts, delays + horizon)


def _forecast_error(dynamics: KernelDynamics, runs: np.ndarray) -> float:
    """The geometric mean over HORIZONS of the RMS error, so that chaos does not drown the first steps."""
    errors = free_run_errors(dynamics, runs)
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.mean(errors[HORIZONS[len(errors) >= HORIZONS] - 1] ** 2, axis=1))
        return float(np.exp(np.log(sizes).mean()))


def _stays_near(dynamics: KernelDynamics, pairs: Pairs) -> bool:
    values = pairs.states.values
    mean, last = values.mean(axis=0), pairs.starts[-1] + 1
    try:
        path = dynamics.advance(values[last : last + pairs.delays], LONG_RUN)
    except KoopmanError:
        return False
    return bool(np.abs(path - mean).max() <= REACH * np.abs(values - mean).max())
