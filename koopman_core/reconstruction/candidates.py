"""Which estimators are tried on a record."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods import METHODS, method_class
from koopman_core.methods.states import States
from koopman_core.reconstruction.estimators.base import Estimator, Moments
from koopman_core.reconstruction.estimators.equation import equation_estimator
from koopman_core.reconstruction.estimators.interpolation import SPLINE_DEGREES, interpolant
from koopman_core.reconstruction.estimators.kriging import WHOLE_RUN, kriging_estimator
from koopman_core.reconstruction.estimators.modes import mode_estimator
from koopman_core.reconstruction.estimators.periodic import periodic_estimator
from koopman_core.reconstruction.estimators.stepping import flow_estimator, lies_on_grid, method_estimator

BASELINES = ("mean", "linear", "pchip", *SPLINE_DEGREES, "kriging")
FEWEST_FOR_MODELS, FEWEST_FOR_FLOW = 8, 150
LONGEST_CYCLE_RECORD = 130  # longer records determine every harmonic by least squares
FLOW_SETTINGS = {"kernel", "bandwidth", "delays"}

Maker = Callable[[], list[Estimator]]


def automatic(
    states: States, wanted: Moments, seed: int, are_sensors: bool, is_line: bool, cycles: tuple[float, ...]
) -> Iterator[Maker]:
    """In the order in which they are worth trying. `is_line`: the coordinates are a field on a line."""
    longest = np.bincount(states.run).max()
    if longest >= FEWEST_FOR_MODELS:
        yield lambda: [mode_estimator(states)]
    if FEWEST_FOR_MODELS <= longest == len(states) <= LONGEST_CYCLE_RECORD:
        yield lambda: [periodic_estimator(states)]
    if is_line and lies_on_grid(states, wanted):
        yield lambda: _listed(equation_estimator(states))
    if len(states) >= FEWEST_FOR_FLOW and lies_on_grid(states, wanted):
        yield lambda: _listed(flow_estimator(states, wanted, seed=seed))
    # PCHIP is the one interpolant that a rotation of the sensors changes.
    yield lambda: [interpolant(name) for name in (*(["pchip"] if are_sensors else []), *SPLINE_DEGREES)]
    if longest >= 5:
        yield lambda: [kriging_estimator(states, False, cycles)]
    if longest >= FEWEST_FOR_MODELS and states.values.shape[1] > 1:
        yield lambda: [kriging_estimator(states, True, cycles)]
    if 2 * FEWEST_FOR_MODELS <= longest == len(states) <= WHOLE_RUN:
        yield lambda: _warped(states)


def _listed(estimator: Estimator | None) -> list[Estimator]:
    return [] if estimator is None else [estimator]


def _warped(states: States) -> list[Estimator]:
    from koopman_core.reconstruction.estimators.warping import warped_estimators

    return warped_estimators(states)


def check_method(method: str, settings: dict[str, Any]) -> None:
    if method not in METHODS and method not in BASELINES:
        raise KoopmanError(f"there is no method {method!r}; choose from {', '.join([*METHODS, *BASELINES])}")
    takes = (
        set() if method in ("auto", *BASELINES) else {field.name for field in fields(method_class(method))}
    )
    for name in settings.keys() - takes - (FLOW_SETTINGS if method == "kedmd" else set()):
        raise KoopmanError(
            f"the method {method} has no setting {name}; leave it out, or choose another method"
        )


def named(method: str, states: States, wanted: Moments, seed: int, settings: dict[str, Any]) -> Estimator:
    """The one estimator that the user asked for."""
    if method == "kriging":
        return kriging_estimator(states)
    if method in BASELINES:
        return interpolant(method)
    kind = method_class(method)
    if method in ("optdmd", "fourier"):
        return mode_estimator(states, kind(**settings).rank, kind.damped)
    if not lies_on_grid(states, wanted):
        raise KoopmanError(
            f"{method} moves in whole steps, and these times lie between them; use auto or optdmd"
        )
    if method == "kedmd" and settings.keys() <= FLOW_SETTINGS and len(states) >= FEWEST_FOR_FLOW:
        flow = flow_estimator(states, wanted, seed=seed, **{"kernel": "laplacian", **settings})
        if flow is not None:
            return flow
    seeded = {"seed": seed} if "seed" in {field.name for field in fields(kind)} else {}
    return method_estimator(kind(**settings, **seeded))
