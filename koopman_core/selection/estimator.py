"""The one question that every estimator answers: given these entries, what are those?"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from koopman_core.series.observations import Observations, Query


class Prediction(NamedTuple):
    """One number for each wanted entry. An estimator's variance need only be right up to a factor."""

    mean: np.ndarray
    variance: np.ndarray | None = None


class Fitted(ABC):
    """What was learned: a frozen dataclass of arrays, numbers and its like, which saves and pickles."""

    is_posterior: ClassVar[bool] = False  # whether its variance is right in size too, as far as its model is

    @property
    def memory(self) -> int:
        """How many rows a forecast must be given."""
        return 1

    @abstractmethod
    def predict(self, given: Observations, query: Query) -> Prediction:
        """The wanted entries, which `given` lacks. It need not be the record that was learned from."""


class Estimator(ABC):
    """Subclasses are frozen dataclasses of settings."""

    # Whether learning is a search that can trace anything, so that it must not have seen a hidden outage.
    searches: ClassVar[bool] = False
    has_settings: ClassVar[bool] = True  # whether `like` can save it any work
    is_baseline: ClassVar[bool] = False
    blends: ClassVar[bool] = False  # as for a `Method`, since a name may stand for either

    @property
    @abstractmethod
    def name(self) -> str: ...

    def cost(self, given: Observations, query: Query) -> float:
        """About the seconds of one answer, from sizes alone; infinite if the estimator does not apply."""
        return 0.0

    @abstractmethod
    def learn(self, data: Observations, like: Any = None) -> Fitted:
        """A KoopmanError says that the record offers this estimator nothing.

        `like` is a fit to much the same data, whose costly settings may be kept.
        """


class Formula(Estimator, Fitted):
    """An estimator that takes all that it needs from the given entries."""

    def learn(self, data: Observations, like: Any = None) -> Fitted:
        return self
