"""Dynamics whose observables span an explicit dictionary."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dictionaries import Dictionary
from koopman_core.methods.operator import LiftedDynamics

REACH = 1.5  # polynomials explode outside the fitted range, so a forecast evaluates them no farther out


@dataclass(frozen=True, eq=False)
class DictionaryDynamics(LiftedDynamics):
    """The observables are orthonormal on the fitted pairs' first states, or in a subclass's own metric."""

    kind: ClassVar[str] = "dictionary"
    dictionary: Callable[[np.ndarray], np.ndarray]

    def features(self, windows: np.ndarray) -> np.ndarray:
        return self.dictionary(windows)

    def next_snapshots(self, windows: np.ndarray) -> np.ndarray:
        if isinstance(self.dictionary, Dictionary):
            return self.dictionary(windows, REACH) @ self.readout
        return super().next_snapshots(windows)

    def to_arrays(self) -> dict[str, Any]:
        arrays = super().to_arrays()
        dictionary = arrays.pop("dictionary")
        if not isinstance(dictionary, Dictionary):
            raise KoopmanError(
                "a model file holds no code, so it cannot hold your function; use a named dictionary"
            )
        return arrays | vars(dictionary)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        arrays = dict(arrays)
        dictionary = Dictionary(**{field.name: arrays.pop(field.name) for field in fields(Dictionary)})
        return cls(**arrays, dictionary=dictionary)
