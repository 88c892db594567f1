"""Local kriging: each entry from a few dozen observed ones around it in space and time."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.low_rank import low_rank
from koopman_core.numerics import matern
from koopman_core.numerics.gaussian import condition
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.selection.folds import moved_holes
from koopman_core.series.observations import Field, Observations, Query

CHUNK = 256
MOST_AXES = 3
MOST_NEIGHBOURS, FEWEST_NEIGHBOURS = 40, 14
TRIAL_ENTRIES = 1200


@dataclass(frozen=True)
class Stencil:
    """(time, *space) `offsets` in rings, nearest first; a ring's first `quota` observed ones are used.

    Offset 0 is the entry itself. `lags[pairs[i, j]]` is the lag between offsets i and j.
    """

    offsets: np.ndarray
    rings: tuple[tuple[slice, int], ...]
    lags: np.ndarray
    pairs: np.ndarray


@cache
def stencil_for(axes: int, neighbours: int) -> Stencil:
    """Rings at the same time, at the same sensor and elsewhere, so that a cloud cannot crowd one out."""
    reach, shares = {1: (20, (0.26, 0.22, 0.52)), 2: (9, (0.6, 0.1, 0.3)), 3: (4, (0.7, 0.1, 0.2))}[axes]
    offsets = np.array(list(product(range(-14, 15), *[range(-reach, reach + 1)] * axes)))
    time, space = offsets[:, 0] ** 2, np.sum(offsets[:, 1:] ** 2, axis=1)
    distance = space + axes**2 * time
    members = [
        (time == 0) & (space > 0) & (space <= reach**2),
        (time > 0) & (space == 0),
        (time > 0) & (space > 0),
    ]
    chosen, rings, start = [np.zeros((1, axes + 1), int)], [], 1
    for member, share, size in zip(members, shares, (8 * neighbours, 28, 2 * neighbours), strict=True):
        ring = offsets[member][np.argsort(distance[member], kind="stable")[:size]]
        chosen.append(ring)
        rings.append((slice(start, start + len(ring)), 2 * max(round(share * neighbours / 2), 1)))
        start += len(ring)
    offsets = np.vstack(chosen)
    differences = (offsets[:, None] - offsets).reshape(-1, axes + 1)
    _, first, pairs = np.unique(
        differences @ 128 ** np.arange(axes + 1), return_index=True, return_inverse=True
    )
    return Stencil(offsets, tuple(rings), differences[first].astype(float), pairs.reshape(start, start))


class Surroundings:
    """One field's anomalies, padded so that a stencil can be laid on any entry."""

    def __init__(self, data: Observations, anomalies: np.ndarray, field: Field, neighbours: int) -> None:
        # Dimensions beyond the last few are run together.
        self.shape = (int(np.prod(field.shape[: 1 - MOST_AXES])), *field.shape[1 - MOST_AXES :])[
            -len(field.shape) :
        ]
        self.stencil = stencil_for(len(self.shape), neighbours)
        self.slots = data.slots
        self.margin = np.abs(self.stencil.offsets).max(axis=0)
        grid = data.on_slots(anomalies[:, field.columns], np.nan).reshape(-1, *self.shape)
        padded = np.pad(grid, np.column_stack([self.margin] * 2), constant_values=np.nan)
        self.strides = np.cumprod((1, *padded.shape[:0:-1]))[::-1]
        self.values = padded.ravel()
        self.observed = ~np.isnan(self.values)

    def gather(self, entries: Query) -> tuple[np.ndarray, np.ndarray]:
        """The (entry, neighbour) offset numbers and values. A place left empty has offset 0 and value 0."""
        position = np.column_stack([self.slots[entries.rows], *np.unravel_index(entries.columns, self.shape)])
        centres = ((position + self.margin) @ self.strides)[:, None]
        jumps = self.stencil.offsets @ self.strides
        picks = []
        for ring, quota in self.stencil.rings:
            seen = self.observed[centres + jumps[ring]]
            first = np.argsort(~seen, axis=1, kind="stable")[:, :quota]
            picks.append((first + ring.start) * np.take_along_axis(seen, first, axis=1))
        chosen = np.hstack(picks)
        return chosen, np.where(chosen > 0, self.values[centres + jumps[chosen]], 0.0)


def _systems(table: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariances among each entry's neighbours, and between them and the entry."""
    apart = table.copy()
    apart[0, :] = apart[:, 0] = 0
    among = apart.take(chosen[:, :, None] * len(table) + chosen[:, None, :])
    np.einsum("eii->ei", among)[:] = table[0, 0] * (1 + 1e-12)
    return among, table[0, chosen] * (chosen > 0)


def fit_covariance(stencil: Stencil, chosen: np.ndarray, values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The (offset, offset) covariance that best predicts `truth` from its gathered neighbours.

    The likelihood is Student's t, so that a few wild entries do not decide the fit.
    """
    from scipy.optimize import minimize

    freedom = 6
    with_self = np.pad(chosen, ((0, 0), (1, 0)))
    lag_numbers = stencil.pairs[with_self[:, :, None], with_self[:, None, :]].ravel()

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        by_lag, pull_back = matern.covariance(parameters, stencil.lags)
        table = by_lag[stencil.pairs]
        among, cross = _systems(table, chosen)
        weights, dual = np.linalg.solve(among, np.stack([cross, values], axis=-1)).transpose(2, 0, 1)
        variance = np.maximum(table[0, 0] - np.sum(weights * cross, axis=1), 1e-13 * table[0, 0])
        error = truth - np.sum(weights * values, axis=1)
        pull = (freedom + 1) * error / (freedom * variance + error**2)
        # With u = (1, -weights) and a = (0, dual): d variance = u' dK u and d error = -u' dK a.
        u = np.column_stack([np.ones(len(truth)), -weights])
        other = ((1 - pull * error) / variance)[:, None] * u - 2 * pull[:, None] * np.pad(
            dual, ((0, 0), (1, 0))
        )
        gradient = np.bincount(lag_numbers, (u[:, :, None] * other[:, None, :]).ravel(), len(by_lag))
        value = np.log(variance) + (freedom + 1) * np.log1p(error**2 / (freedom * variance))
        return float(value.mean()), pull_back(gradient) / len(truth)

    start, bounds = matern.starting_parameters(stencil.offsets.shape[1], float(np.mean(truth**2)) + 1e-30)
    best = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 25, "ftol": 3e-4}
    )
    return matern.covariance(best.x, stencil.lags)[0][stencil.pairs]


def _means(data: Observations) -> np.ndarray:
    """What is taken away before kriging. A completed record gives better means than its samples do."""
    return data.shared(low_rank).mean(axis=0)


@dataclass(frozen=True, eq=False)
class LocalCovariance(Fitted):
    tables: dict[int, np.ndarray]  # by variable; one that had nothing to learn from keeps its means
    neighbours: int

    def predict(self, given: Observations, query: Query) -> Prediction:
        means = _means(given)
        mean, variance, anomalies = (
            means[query.columns].astype(float),
            np.ones(len(query.rows)),
            given.values - means,
        )
        for field in given.fields:
            index, inside = query.inside(field)
            if field.variable not in self.tables or not len(index):
                continue
            table, around = (
                self.tables[field.variable],
                Surroundings(given, anomalies, field, self.neighbours),
            )
            for start in range(0, len(index), CHUNK):
                part = slice(start, start + CHUNK)
                chosen, values = around.gather(inside.take(part))
                among, cross = _systems(table, chosen)
                weights, remaining = condition(among, cross[..., None], table[0, 0])
                mean[index[part]] += np.sum(weights[..., 0] * values, axis=1)
                variance[index[part]] = remaining[:, 0]
        return Prediction(mean, variance)


def _neighbours(data: Observations) -> int:
    """Fewer as the holes grow in number, since each has a linear system of its own."""
    holes = data.missing.sum() / data.share
    return int(np.clip(MOST_NEIGHBOURS * (2e5 / max(holes, 1)) ** 0.4, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS))


@dataclass(frozen=True)
class LocalKriging(Estimator):
    name = "local kriging"

    def cost(self, given: Observations, query: Query) -> float:
        return 1.2e-8 * _neighbours(given) ** 2 * len(query.rows)

    def learn(self, data: Observations, like: LocalCovariance | None = None) -> LocalCovariance:
        """The covariance is fitted to predict entries that are hidden like the holes, in draws of its own."""
        if like is not None:
            return like
        rng, neighbours = np.random.default_rng([1, 1]), _neighbours(data)
        anomalies = data.values - _means(data)
        wanted = max(TRIAL_ENTRIES, 300 * len({field.variable for field in data.fields}))
        gathered: dict[int, list[tuple[np.ndarray, ...]]] = {}
        stencils, count = {}, 0
        for _ in range(6):
            hidden = moved_holes(data, rng)
            trial, shown = Query.where(hidden), np.where(hidden, np.nan, anomalies)
            trial = trial.take(rng.permutation(len(trial.rows))[: wanted - count])
            for field in data.fields:
                index, inside = trial.inside(field)
                if len(index):
                    around = Surroundings(data, shown, field, neighbours)
                    stencils[field.variable] = around.stencil
                    gathered.setdefault(field.variable, []).append(
                        (*around.gather(inside), anomalies[trial][index])
                    )
            if (count := count + len(trial.rows)) >= wanted:
                break
        if count < 40:
            raise KoopmanError("too few entries can be hidden to fit a covariance")
        tables = {
            variable: fit_covariance(stencils[variable], *map(np.concatenate, zip(*pieces, strict=True)))
            for variable, pieces in gathered.items()
        }
        return LocalCovariance(tables, neighbours)
