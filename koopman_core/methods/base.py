"""The base of every method: a frozen record of settings whose `fit` returns a separate model."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.heldout import heldout_residuals
from koopman_core.methods.model import Model
from koopman_core.methods.preparation import Prepared, prepare, prepare_pairs
from koopman_core.methods.states import States
from koopman_core.methods.survey import Survey
from koopman_core.series.build import as_series


class Method(ABC):
    """Subclasses are frozen dataclasses that check their settings in `__post_init__` and give `learn`."""

    name: ClassVar[str]  # as in --method
    model_class: ClassVar[type[Model]] = Model  # a subclass adds calls of its own, such as `replay`

    @property
    def blends(self) -> bool:
        """Whether forecasts come from the engine's ensemble, and not from the dynamics alone."""
        return False

    @abstractmethod
    def learn(self, states: States) -> Dynamics:
        """Fit in coordinates. Labels, units, scaling and wide data are dealt with around this call."""

    def resolved_rank(self) -> int | None:
        """How many leading directions of wide data must be exact to rounding; None for all, 0 for none.

        One Gram product blurs directions below 1e-5 of the largest; resolving them costs a second pass.
        """
        return None

    def needs_sensors(self) -> bool:
        """Whether `learn` must see the sensors themselves, unscaled and unrotated."""
        return False

    def residuals(self, dynamics: Dynamics, states: States) -> np.ndarray:
        """A residual for each eigenvalue, in the order of `dynamics.spectrum()`, on held-out snapshots."""
        return heldout_residuals(self.learn, dynamics, states)

    def fit(self, snapshots: Any, times: Any = None, **reading: Any) -> Any:
        """Fit an array with time first, a list of runs, xarray data or a Series. NaN marks what is missing.

        `reading` goes to `as_series`: dt, time, time_axis, run, var, weights and scale.
        """
        if self.needs_sensors():
            reading = {"scale": "none", "weights": "none"} | reading
        series = as_series(snapshots, times, **reading)
        prepared, lag = prepare(series, self), getattr(self, "lag", 1)
        if lag == 1:
            return self._model(prepared)
        clock = replace(prepared.frame.clock, dt=lag * prepared.frame.clock.dt)
        frame = replace(prepared.frame, clock=clock, end=None)
        model = self._model(replace(prepared, states=prepared.states.lagged(lag), frame=frame))
        remark = f"A step of this model, and so each eigenvalue, spans {lag} of the record's steps."
        return replace(model, survey=Survey(prepared.states), remarks=(*model.remarks, remark))

    def fit_pairs(self, x: Any, y: Any, weights: Any = None, dt: float = 1.0) -> Any:
        """Fit snapshot pairs, `y[i]` one step after `x[i]`, with optional quadrature weights."""
        if getattr(self, "lag", 1) > 1:
            raise KoopmanError("pairs have their lag already; leave it out, and give their distance as dt")
        return self._model(prepare_pairs(x, y, weights, dt, self))

    def _model(self, prepared: Prepared) -> Model:
        return self._wrapped(prepared, self.learn(prepared.states))

    def _wrapped(self, prepared: Prepared, dynamics: Dynamics) -> Model:
        residuals, outlook = (
            partial(self.residuals, dynamics, prepared.states),
            partial(prepared.outlook, self),
        )
        return self.model_class(
            self.name,
            dynamics,
            prepared.states,
            prepared.frame,
            residuals,
            outlook,
            prepared.notes,
            survey=Survey(prepared.states),
        )
