"""What an estimator of absent snapshots is asked, and what it answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from koopman_core.methods.states import States


class Moments(NamedTuple):
    """Times in steps, each in a run, ascending within it."""

    steps: np.ndarray
    run: np.ndarray

    def subset(self, rows: np.ndarray) -> "Moments":
        return Moments(self.steps[rows], self.run[rows])


class Estimate(NamedTuple):
    values: np.ndarray  # (moment, coordinate)
    variance: np.ndarray  # (moment,) the expected squared error, up to a factor that validation finds


@dataclass(frozen=True)
class Estimator:
    """Settings are chosen when it is made; `predict(known, wanted)` draws values from `known` alone."""

    name: str
    predict: Callable[[States, Moments], Estimate]
    can_explode: bool = False  # in a gap that is longer than those it was validated on
    # Set where choosing the settings is a search that can fit anything, the hidden snapshots included.
    search_again: Callable[[States], "Estimator"] | None = None

    @property
    def is_flexible(self) -> bool:
        return self.search_again is not None

    def searching_afresh(self) -> "Estimator":
        """The same estimator, with its search repeated on whatever is known."""
        search = self.search_again
        return Estimator(
            self.name, lambda known, wanted: (search(known) if search else self).predict(known, wanted)
        )


def by_run(known: States, wanted: Moments) -> Iterator[tuple[slice, np.ndarray]]:
    """For each run with wanted moments, its rows of `known` and of `wanted`."""
    for run in np.unique(wanted.run):
        yield slice(*np.searchsorted(known.run, [run, run + 1])), np.flatnonzero(wanted.run == run)


def distances_to_known(known: States, wanted: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Steps back and ahead to the nearest known snapshot of the run; infinite where there is none."""
    back, ahead = np.empty((2, len(wanted.steps)))
    for rows, asked in by_run(known, wanted):
        edges = np.concatenate([[-np.inf], known.steps[rows], [np.inf]])
        after = np.searchsorted(edges, wanted.steps[asked])
        back[asked], ahead[asked] = wanted.steps[asked] - edges[after - 1], edges[after] - wanted.steps[asked]
    return back, ahead


def bridge_variance(known: States, wanted: Moments) -> np.ndarray:
    """The variance of a random walk that is pinned at the neighbouring snapshots."""
    back, ahead = distances_to_known(known, wanted)
    return 1 / (1 / np.maximum(back, 1e-9) + 1 / np.maximum(ahead, 1e-9))
