"""The contract between a method and the model that wraps it: dynamics in coordinates, counted in steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.states import States


class Dynamics(ABC):
    """What a fit learned. Subclasses are frozen dataclasses (`eq=False`) of arrays and scalars.

    Their field names are the model file's variable names, so they cannot change without a new file version.
    Anything that only the spectrum needs is a `cached_property`, computed when first asked for.
    """

    kind: ClassVar[str]  # names the class in a model file

    @property
    def memory(self) -> int:
        """How many consecutive states are needed to go on."""
        return 1

    @abstractmethod
    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        """The (steps, coordinate) states after `history`, which is (memory, coordinate), oldest first."""

    def onward(self, histories: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        """For each step, the (history, coordinate) states that follow (history, memory, coordinate)."""
        yield from np.stack([self.advance(history, steps) for history in histories], axis=1)

    def forecast(self, states: States, steps: int) -> np.ndarray:
        """The states after the record `states`, of which a saved model keeps only the two ends."""
        start = self._anchors(states)[-1]
        behind = round(states.steps[-1] - states.steps[start + self.memory - 1])
        if states.run[start] != states.run[-1]:
            raise KoopmanError(f"the last run has no {self.memory} consecutive snapshots to forecast from")
        return self.advance(states.values[start : start + self.memory], behind + steps)[behind:]

    def continued(self, past: States, steps: np.ndarray) -> np.ndarray:
        """The states at later `steps` of the last run of `past`, which may go beyond what was fitted."""
        ahead = steps - past.steps[-1]
        whole = np.rint(ahead).astype(int)
        if np.abs(ahead - whole).max() > 1e-6:
            raise KoopmanError(f"a {self.kind} model only moves in whole steps")
        return Dynamics.forecast(self, past, int(whole.max()))[whole - 1]

    def trajectory(self, states: States, steps: np.ndarray) -> np.ndarray:
        """The fitted trajectory of the first run at any `steps`: a free run, interpolated between steps."""
        start = self._anchors(states)[0]
        history = states.values[start : start + self.memory]
        offsets = steps - states.steps[start]
        if offsets.min() < -1e-6:
            raise KoopmanError("this model only runs forward: ask for times from its first snapshot on")
        whole = np.rint(offsets).astype(int)
        on_steps = np.abs(offsets - whole).max() < 1e-6
        length = whole.max() + (1 if on_steps else 6)
        path = np.concatenate([history, self.advance(history, max(length - self.memory, 1))])
        if on_steps:
            return path[whole]
        from scipy.interpolate import make_interp_spline

        return make_interp_spline(np.arange(len(path)), path, k=5)(offsets)

    def _anchors(self, states: States) -> np.ndarray:
        starts = states.window_starts(self.memory)
        if not len(starts):
            raise KoopmanError(f"this model needs {self.memory} consecutive snapshots to start from")
        return starts

    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Multipliers per step (k,) and modes (k, coordinate), in any order.

        A mode includes its amplitude: the state n steps into the record is about sum(multiplier**n * mode).
        """
        raise KoopmanError(f"a {self.kind} model has no eigenvalues; use it with fit and forecast")

    def eigenfunctions(self, windows: np.ndarray) -> np.ndarray:
        """(window, k) values on (window, memory, coordinate) histories, in the order of `spectrum`."""
        raise KoopmanError(f"a {self.kind} model has no eigenfunctions")

    def notes(self) -> list[str]:
        """Sentences for the user on what was chosen, such as a rank and why."""
        return []

    def to_arrays(self) -> dict[str, Any]:
        """Arrays, numbers and strings by name, for the model file."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        return cls(**arrays)
