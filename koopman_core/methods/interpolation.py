"""The mean and the interpolants, each column alone: the floor that every other estimator must beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from koopman_core.selection.estimator import Estimator, Fitted, Formula, Prediction
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Moments, Observations, Query

SPLINE_DEGREES = {"cubic": 3, "quintic": 5, "septic": 7}
MOST_NODES = 12


@dataclass(frozen=True, eq=False)
class Level(Fitted):
    mean: np.ndarray | None  # None if the columns will be others

    def predict(self, given: Observations, query: Query) -> Prediction:
        mean = given.mean if self.mean is None else self.mean
        return Prediction(mean[query.columns], np.ones(len(query.rows)))


@dataclass(frozen=True)
class Mean(Estimator):
    name = "mean"
    is_baseline = True

    def learn(self, data: Observations, like: Any = None) -> Level:
        return Level(data.mean if data.share == 1 else None)


@dataclass(frozen=True)
class Linear(Formula):
    """Past a column's ends, its nearest value is held: as a forecast, this is persistence."""

    name = "linear"
    is_baseline = True

    def predict(self, given: Observations, query: Query) -> Prediction:
        return Prediction(Brackets.of(given, query).linear(given.values))


@dataclass(frozen=True)
class Spline(Formula):
    kind: str  # "pchip", or one of SPLINE_DEGREES

    @property
    def name(self) -> str:
        return self.kind

    def predict(self, given: Observations, query: Query) -> Prediction:
        wanted, compact = query.by_row()
        mean = np.zeros((len(wanted), given.values.shape[1]))
        for rows, columns in given.patterns:
            mean[:, columns] = self.at(
                given.moments(rows), given.values[np.ix_(rows, columns)], given.moments(wanted)
            )
        return Prediction(
            mean[compact], Brackets.of(given, query).bridge ** min(SPLINE_DEGREES.get(self.kind, 1), 4)
        )

    def at(self, known: Moments, values: np.ndarray, wanted: Moments) -> np.ndarray:
        """From complete, real rows. Past the ends of a run its nearest row is held."""
        from scipy.interpolate import PchipInterpolator, make_interp_spline

        found = np.zeros((len(wanted.steps), values.shape[1]))
        for rows, asked in known.by_run(wanted):
            steps, own = known.steps[rows], values[rows]
            if len(steps) > 1:
                degree = min(SPLINE_DEGREES.get(self.kind, 0), len(steps) - 1)
                with np.errstate(over="ignore"):
                    curve = (
                        make_interp_spline(steps, own, degree, check_finite=False)
                        if degree
                        else PchipInterpolator(steps, own)
                    )
                own = curve(wanted.steps[asked].clip(steps[0], steps[-1]))
            found[asked] = own
        return found


@dataclass(frozen=True)
class Polynomial(Formula):
    """Newton's form through the nearest observations, taken from each side in turn.

    Where the samples do not resolve the signal the series diverges, so each entry's is cut at its
    smallest pair of terms, whose size also measures the error.
    """

    name = "polynomial"

    def cost(self, given: Observations, query: Query) -> float:
        return 1.5e-6 * len(query.rows)

    def predict(self, given: Observations, query: Query) -> Prediction:
        brackets, now = Brackets.of(given, query), given.steps[query.rows]
        ends = [brackets.before, brackets.after]
        total, term = np.zeros((2, len(now)))
        best, least = brackets.linear(given.values), np.full(len(now), 4.0)
        product, alive = np.ones(len(now)), np.ones(len(now), bool)
        nodes: list[np.ndarray] = []
        differences: list[np.ndarray] = []
        for order in range(MOST_NODES):
            # When one side runs out, the other carries on alone.
            late = (ends[order % 2] >= 0) == bool(order % 2)
            rows = np.where(late, ends[1], ends[0])
            ends = [
                np.where(late, ends[0], brackets.beyond(rows, -1)),
                np.where(late, brackets.beyond(rows, 1), ends[1]),
            ]
            alive &= rows >= 0
            node, updated = given.steps[rows] - now, [np.where(alive, given.values[rows, query.columns], 0)]
            for difference, other in zip(differences, reversed(nodes), strict=True):
                updated.append((updated[-1] - difference) / np.where(alive, node - other, np.inf))
            term, previous = updated[-1] * product, term
            if order >= 3:
                size = np.abs(term) + np.abs(previous)
                better = alive & (size < least)
                best = np.where(better, total - (order == 3) * previous, best)
                least = np.where(better, size, least)
            total += term
            product *= -node
            nodes.append(node)
            differences = updated
        return Prediction(best, least**2)
