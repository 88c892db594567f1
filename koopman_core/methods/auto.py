"""The default method: the simplest model that forecasts the record's own end best."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.dmd import DMD
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.hankel import HankelDMD
from koopman_core.methods.kedmd import KernelEDMD
from koopman_core.methods.model import Model
from koopman_core.methods.optdmd import OptDMD
from koopman_core.methods.states import States
from koopman_core.progress import track

EXACT = 1e-7
CLEAR_WIN = 0.8  # of the simpler model's error
NO_SKILL = 0.95
HORIZON, ORIGINS = 50, 8
FEWEST_TO_HOLD_OUT, FEWEST_FOR_KERNEL, MOST_KERNEL_COORDINATES = 12, 200, 16


@dataclass(frozen=True)
class Auto(Method):
    """Optimised DMD, unless DMD, Hankel DMD or kernel EDMD forecast held-out snapshots clearly better."""

    name: ClassVar[str] = "auto"

    rank: int | None = None
    delays: int | None = None

    def learn(self, states: States) -> Dynamics:
        return self._choose(states)[0].learn(states)

    def _model(self, states: States, frame: Any) -> Model:
        method, remarks = self._choose(states)
        return replace(method._model(states, frame), remarks=remarks)

    def _candidates(self, states: States) -> list[Method]:
        hankel = HankelDMD(delays=self.delays, rank=self.rank)
        if self.delays is not None:
            return [hankel]
        # Each run has amplitudes of its own, so short ones say nothing about exponents.
        methods: list[Method] = (
            [OptDMD(self.rank)] if np.bincount(states.run).max() >= 6 or not states.run.any() else []
        )
        if len(states.window_starts(2)) >= 2:
            methods += [DMD(rank=self.rank), hankel]
            if len(states) >= FEWEST_FOR_KERNEL and states.values.shape[1] <= MOST_KERNEL_COORDINATES:
                methods.append(KernelEDMD(kernel="gaussian", rank=self.rank))
        return methods or [OptDMD(self.rank)]

    def _choose(self, states: States) -> tuple[Method, tuple[str, ...]]:
        best, *others = candidates = self._candidates(states)
        if not others or len(states) < FEWEST_TO_HOLD_OUT:
            return best, (f"Chose {best.name}.",)
        split, least = len(states) - max(len(states) // 5, 3), np.inf
        for method in track(candidates, "Choosing a method"):
            error = _forecast_error(method, states, split)
            # Among models without skill the first stays, which on noise is the mean.
            if error < CLEAR_WIN * min(least, 1) or (np.isinf(least) and error < least):
                best, least = method, error
            if least < EXACT:
                break
        remarks = [
            f"Chose {best.name}. Its forecasts of the held-out end had {least:.2g} of the mean's error."
        ]
        return best, (*remarks, *(["It has no skill over the mean there."] if least >= NO_SKILL else []))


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
