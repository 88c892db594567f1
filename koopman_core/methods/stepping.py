"""Any Koopman method as an estimator: its free runs from the observed snapshots beside each gap."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.snapshots import as_states
from koopman_core.methods.states import States
from koopman_core.numerics.kernels import as_real
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.series.observations import Moments, Observations, Query

if TYPE_CHECKING:
    from koopman_core.methods.base import Method


@dataclass(frozen=True, eq=False)
class FreeRuns(Fitted):
    """A run counts less the further it has come, and the more it misses the far end of its gap by.

    Without `backward`, only forecasts are asked for.
    """

    forward: Dynamics
    backward: Dynamics | None

    @property
    def memory(self) -> int:
        return self.forward.memory

    def predict(self, given: Observations, query: Query) -> Prediction:
        rows, compact = query.by_row()
        known, wanted = _states(given), given.moments(rows)
        if self.backward is None:
            values = self.forward.continued(known, wanted.steps)
        else:
            ahead, forward_error = _run_forward(self.forward, known, wanted)
            reverse = Moments(-wanted.steps, given.run[-1] - wanted.run)
            behind, backward_error = _run_forward(self.backward, _states(given.reversed()), reverse)
            if np.isinf(np.minimum(forward_error, backward_error)).any():
                raise KoopmanError(
                    "this method has no stretch of snapshots to start from in some run; use auto"
                )
            values = ahead + (behind - ahead) * (1 / (1 + (backward_error / forward_error) ** 2))[:, None]
        mean = np.zeros((len(rows), given.values.shape[1]))
        mean[:, given.live] = as_real(values + 0j if given.is_complex else values.real)
        return Prediction((mean - given.offset)[compact])


def _states(data: Observations) -> States:
    return as_states(data, centred=False, unbroken=True)


def _run_forward(dynamics: Dynamics, known: States, wanted: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Forecasts from the latest full history, and the size of their errors (infinite: there is none)."""
    starts, memory = known.window_starts(dynamics.memory), dynamics.memory
    values = np.zeros((len(wanted.steps), known.values.shape[1]), known.values.dtype)
    errors, mean = np.full(len(values), np.inf), known.values.mean(axis=0)
    radius = np.linalg.norm(known.values - mean, axis=1).max() + 1e-100
    for rows, asked in Moments(known.steps, known.run).by_run(wanted):
        own = starts[(starts >= rows.start) & (starts < rows.stop)]
        ends = known.steps[own + memory - 1]
        latest = np.searchsorted(ends, wanted.steps[asked]) - 1
        for index in np.unique(latest[latest >= 0]):
            served = asked[latest == index]
            steps = np.rint(wanted.steps[served] - ends[index]).astype(int)
            far = rows.start + np.searchsorted(known.steps[rows], wanted.steps[served].max())
            span = round(known.steps[far] - ends[index]) if far < rows.stop else int(steps.max())
            path = dynamics.advance(known.values[own[index] : own[index] + memory], span)
            miss = np.linalg.norm(path[-1] - known.values[far]) if far < rows.stop else radius
            values[served] = (path if np.iscomplexobj(values) else path.real)[steps - 1]
            errors[served] = steps / span * (np.fmin(miss / radius, 10) + 1e-16)
    # A run that has left the range of the data is no estimate: the mean stands in, with hardly any weight.
    lost = ~(np.linalg.norm(values - mean, axis=1) <= 10 * radius)
    values[lost], errors[lost] = mean, 1e6 * errors[lost]
    return values, errors


@dataclass(frozen=True)
class Stepping(Estimator):
    has_settings = False

    method: "Method"
    both_ways: bool = False

    @property
    def name(self) -> str:
        return self.method.name

    def cost(self, given: Observations, query: Query) -> float:
        return 0.1 + 1e-6 * given.values.size if given.on_grid else np.inf

    def learn(self, data: Observations, like: Any = None) -> FreeRuns:
        backward = self.method.learn(_states(data.reversed())) if self.both_ways else None
        return FreeRuns(self.method.learn(_states(data)), backward)
