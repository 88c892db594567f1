"""Filling gaps by running a model of the dynamics from their ends."""

from dataclasses import replace
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.states import States
from koopman_core.numerics.gram import principal_axes
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments, by_run
from koopman_core.reconstruction.estimators.kriging import as_real

MOST_FLOW_COORDINATES = 12


def lies_on_grid(known: States, wanted: Moments) -> bool:
    first = known.steps[np.searchsorted(known.run, wanted.run)]
    return known.on_grid and bool(np.abs((wanted.steps - first + 0.5) % 1 - 0.5).max() < 1e-6)


def _gridded(known: States, wanted: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The record on its grid with rows of NaN, the run of each row, and the row of each wanted moment."""
    steps, run = np.concatenate([known.steps, wanted.steps]), np.concatenate([known.run, wanted.run])
    first, last = np.full(run.max() + 1, np.inf), np.full(run.max() + 1, -np.inf)
    np.minimum.at(first, run, steps)
    np.maximum.at(last, run, steps)
    lengths = np.rint(np.maximum(last - first + 1, 0)).astype(int)
    rows = (np.cumsum(lengths) - lengths)[run] + np.rint(steps - first[run]).astype(int)
    values = np.full((lengths.sum(), known.values.shape[1]), np.nan)
    values[rows[: len(known)]] = known.values
    return values, np.repeat(np.arange(len(lengths)), lengths), rows[len(known) :]


def flow_estimator(states: States, wanted: Moments, **settings: Any) -> Estimator | None:
    """Kernel EDMD on the leading components, if it forecasts held-out windows."""
    from koopman_core.reconstruction.flow import choose_flow, fill_with_flow

    mean = states.values.mean(axis=0)
    centred = as_real(states.values - mean)
    axes = np.eye(centred.shape[1])
    if centred.shape[1] > MOST_FLOW_COORDINATES:
        axes = principal_axes(centred)[:, :MOST_FLOW_COORDINATES]
        sizes = np.linalg.norm(centred @ axes, axis=0)
        axes = axes[:, sizes >= 1e-7 * sizes[0]]

    def on_grid(known: States, asked: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _gridded(replace(known, values=as_real(known.values - mean) @ axes), asked)

    chosen = choose_flow(*on_grid(states, wanted)[:2], **settings)
    if chosen is None:
        return None

    def predict(known: States, asked: Moments) -> Estimate:
        values, run, rows = on_grid(known, asked)
        filled, std = fill_with_flow(chosen, values, run)
        variance = (std[rows] ** 2).sum(axis=1) + np.finfo(float).tiny
        return Estimate(mean + (filled[rows] @ axes.T).view(known.values.dtype), variance)

    return Estimator(chosen.description, predict)


def method_estimator(method: Method) -> Estimator:
    """Any method, fitted forward and backward in time; each run counts less the further it has come."""

    def predict(known: States, wanted: Moments) -> Estimate:
        reverse = replace(known.subset(slice(None, None, -1)), steps=-known.steps[::-1], run=-known.run[::-1])
        ahead, since = _run_forward(method, known, wanted)
        behind, until = _run_forward(method, reverse, Moments(-wanted.steps, -wanted.run))
        if np.isinf(np.minimum(since, until)).any():
            raise KoopmanError(
                f"{method.name} has no stretch of snapshots to start from in some run; use auto"
            )
        total = since**-2.0 + until**-2.0
        return Estimate(
            (ahead / since[:, None] ** 2 + behind / until[:, None] ** 2) / total[:, None], 1 / total
        )

    return Estimator(method.name, predict)


def _run_forward(method: Method, known: States, wanted: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Forecasts from the latest full history, and how many steps each has run (infinite: there is none)."""
    dynamics = method.learn(known)
    starts = known.window_starts(dynamics.memory)
    values = np.zeros((len(wanted.steps), known.values.shape[1]), known.values.dtype)
    elapsed = np.full(len(values), np.inf)
    for rows, asked in by_run(known, wanted):
        own = starts[(starts >= rows.start) & (starts < rows.stop)]
        ends = known.steps[own + dynamics.memory - 1]
        latest = np.searchsorted(ends, wanted.steps[asked]) - 1
        for index in np.unique(latest[latest >= 0]):
            served = asked[latest == index]
            steps = np.rint(wanted.steps[served] - ends[index]).astype(int)
            path = dynamics.advance(known.values[own[index] : own[index] + dynamics.memory], int(steps.max()))
            values[served] = path[steps - 1] if np.iscomplexobj(values) else path[steps - 1].real
            elapsed[served] = steps
    # A run that has left the range of the data is no estimate: the mean stands in, with hardly any weight.
    mean = known.values.mean(axis=0)
    with np.errstate(all="ignore"):
        lost = ~(
            np.linalg.norm(values - mean, axis=1) <= 10 * np.linalg.norm(known.values - mean, axis=1).max()
        )
    values[lost], elapsed[lost] = mean, 1e6 * elapsed[lost]
    return values, elapsed
