"""The default method: the simplest model that forecasts the record's own end best."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.dmd import DMD
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.fourier import Fourier
from koopman_core.methods.hankel import HankelDMD
from koopman_core.methods.kedmd import KernelEDMD
from koopman_core.methods.model import Model
from koopman_core.methods.optdmd import OptDMD
from koopman_core.methods.states import States
from koopman_core.progress import track

EXACT = 1e-7
CLEAR_WIN = 0.8  # of the simpler model's error
TRUSTED, NO_SKILL = 0.3, 0.95  # of the mean's error
HORIZON, ORIGINS = 50, 8
FEWEST_TO_HOLD_OUT, FEWEST_FOR_KERNEL, MOST_KERNEL_COORDINATES = 12, 200, 16


@dataclass(frozen=True)
class Auto(Method):
    """Optimised DMD, unless a few tones, DMD, Hankel DMD or kernel EDMD forecast clearly better."""

    name: ClassVar[str] = "auto"

    rank: int | None = None
    delays: int | None = None

    def learn(self, states: States) -> Dynamics:
        return self._choose(states)[1]

    def _model(self, states: States, frame: Any, dynamics: Dynamics | None = None) -> Model:
        method, dynamics, remarks = self._choose(states)
        return replace(method._model(states, frame, dynamics), remarks=remarks)

    def _candidates(self, states: States) -> list[Method]:
        hankel = HankelDMD(delays=self.delays, rank=self.rank)
        if self.delays is not None:
            return [hankel]
        # Each run has amplitudes of its own, so short ones say nothing about exponents.
        methods: list[Method] = (
            [OptDMD(self.rank)] if np.bincount(states.run).max() >= 6 or not states.run.any() else []
        )
        if methods and self.rank is None:
            # On measured records a few undamped tones often outlast a closer fit.
            methods += [Fourier(2 * tones) for tones in (1, 2, 4) if 16 * tones <= len(states)]
        if len(states.window_starts(2)) >= 2:
            methods += [DMD(rank=self.rank), hankel]
            if len(states) >= FEWEST_FOR_KERNEL and states.values.shape[1] <= MOST_KERNEL_COORDINATES:
                methods.append(KernelEDMD(kernel="gaussian", rank=self.rank))
        return methods or [OptDMD(self.rank)]

    def _choose(self, states: States) -> tuple[Method, Dynamics, tuple[str, ...]]:
        candidates = self._candidates(states)
        if len(candidates) == 1 or len(states) < FEWEST_TO_HOLD_OUT:
            best = candidates[0]
            dynamics = best.learn(states)
            if (
                isinstance(best, OptDMD)
                and not _stays_in_range(dynamics, states)
                and not _is_exact(dynamics, states)
            ):
                best, dynamics = Fourier(self.rank), Fourier(self.rank).learn(states)
            return best, dynamics, (f"Chose {best.name}.",)
        split, errors = len(states) - max(len(states) // 5, 3), {}
        for method in track(candidates, "Choosing a method"):
            errors[method] = _forecast_error(method, states, split)
            if errors[method] < EXACT:
                break
        while True:
            # Among models without skill the first stays, which on noise is the mean.
            best = reduce(lambda held, new: new if errors[new] < CLEAR_WIN * errors[held] else held, errors)
            dynamics, error = best.learn(states), errors.pop(best)
            # The fit to the whole record is not the one that was validated, and may have found new growth.
            if error < TRUSTED or not errors or _stays_in_range(dynamics, states):
                break
        chosen = f"Chose {best.name}. Its forecasts of the held-out end had {error:.2g} of the mean's error."
        return (
            best,
            dynamics,
            (chosen, *(["It has no skill over the mean there."] if error >= NO_SKILL else [])),
        )


def _is_exact(dynamics: Dynamics, states: States) -> bool:
    """With nothing to hold out, only an exact fit is reason enough to forecast growth."""
    first = states.subset(states.run == 0)
    miss = np.linalg.norm(dynamics.trajectory(states, first.steps) - first.values)
    return bool(miss <= 1e-5 * np.linalg.norm(first.values - first.values.mean(axis=0)))


def _stays_in_range(dynamics: Dynamics, states: States) -> bool:
    mean = states.values.mean(axis=0)
    try:
        with np.errstate(all="ignore"):
            reach = np.linalg.norm(dynamics.forecast(states, HORIZON) - mean, axis=1).max()
    except KoopmanError:
        return True  # the record ends too raggedly for a forecast, which is no fault of the fit
    return bool(reach <= 1.5 * np.linalg.norm(states.values - mean, axis=1).max())


def _forecast_error(method: Method, states: States, split: int) -> float:
    """The error on the rows from `split` on, over the mean's, of a model that was fitted on those before."""
    training = states.subset(slice(split))
    mean, missed, spread = training.values.mean(axis=0), 0.0, 0.0
    try:
        dynamics = method.learn(training)
        for origin in np.unique(np.linspace(split, max(len(states) - HORIZON, split), ORIGINS).astype(int)):
            origin += states.run[origin] != states.run[origin - 1] and origin + 1 < len(states)
            rows = np.arange(origin, min(origin + HORIZON, len(states)))
            rows = rows[states.run[rows] == states.run[origin - 1]]
            if len(rows):
                with np.errstate(all="ignore"):
                    missed += np.sum(
                        np.abs(
                            dynamics.continued(states.subset(slice(origin)), states.steps[rows])
                            - states.values[rows]
                        )
                        ** 2
                    )
                spread += np.sum(np.abs(mean - states.values[rows]) ** 2)
    except KoopmanError:
        return np.inf
    error = float(np.sqrt(missed / max(spread, states.resolution**2, 1e-300)))
    return error if np.isfinite(error) else np.inf
