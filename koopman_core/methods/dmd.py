"""Exact dynamic mode decomposition (Tu et al. 2014)."""

from dataclasses import dataclass
from typing import ClassVar

from koopman_core.methods.base import Method
from koopman_core.methods.linear import LinearMap, fit_linear
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.states import States


@dataclass(frozen=True)
class DMD(Method):
    """The best linear map from each snapshot to the next, on the `rank` leading singular vectors.

    By default the rank comes from the singular values, and delays are used only for a single sensor or
    a standing wave. `model.notes` says what was chosen.
    """

    name: ClassVar[str] = "dmd"
    rank: int | None = None
    delays: int | None = None
    lag: int = 1

    def __post_init__(self) -> None:
        check_counts(rank=self.rank, delays=self.delays, lag=self.lag)

    def resolved_rank(self) -> int | None:
        return self.rank

    def learn(self, states: States) -> LinearMap:
        return fit_linear(states, self.delays, self.rank)
