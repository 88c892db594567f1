"""Weights for the estimators, for each variable or column and each distance from an observation."""

from dataclasses import dataclass

import numpy as np

from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query
from koopman_core.series.scaling import FEW_SENSORS

# Rows to the column's nearest observation that separate the strata. A last one is for nearly empty times.
DISTANCES = np.array([1.5, 4.5, 13.5, 40.5, 121.5])
STRATA = len(DISTANCES) + 2
PRIOR_GAPS = 20  # a cell leans on the errors of the cells around it as if on this many further gaps
WITHIN_REACH = 3.0  # times the best error; a worse estimator adds more risk than skill
WORST_ELSEWHERE = 100.0  # times the best error; failing in other cells counts for no more than this
SMALLEST_WEIGHT = 0.03  # less gains nothing, and a trace of a poor estimate would swamp an exact one
OWN_COLUMNS = 32  # so many columns get weights of their own: those that the common ones serve worst
PARTS = 5  # of the gaps; each is blended with weights from the others


def strata_of(given: Observations, query: Query, spacing: float) -> np.ndarray:
    strata = np.searchsorted(DISTANCES, Brackets.of(given, query).nearest / spacing)
    return np.where(given.thin[query.rows], STRATA - 1, strata)


@dataclass(frozen=True, eq=False)
class Blend:
    weights: np.ndarray  # (pool, stratum, estimator): a pool is one of `columns`, or then a variable
    columns: np.ndarray  # those with weights of their own
    spacing: float

    def at(self, given: Observations, query: Query, gradual: bool = False) -> np.ndarray:
        """(estimator, entry) weights. `gradual` ones have no steps, which would show in a forecast."""
        if self.weights.shape[2] == 1:
            return np.ones((1, 1))
        pools = pools_of(given, self.columns)[query.columns].clip(max=len(self.weights) - 1)
        strata = strata_of(given, query, self.spacing)
        weights = self.weights[pools, strata].T
        if gradual:
            earlier = (strata - 1).clip(0, len(DISTANCES) - 1)
            inside = Brackets.of(given, query).nearest / self.spacing / DISTANCES[earlier]
            weights += (self.weights[pools, earlier].T - weights) * (2 - inside).clip(0, 1)
        return weights


def pools_of(data: Observations, own: np.ndarray) -> np.ndarray:
    pools = len(own) + data.variables
    pools[own] = np.arange(len(own))
    return pools


def unusual_columns(data: Observations, squares: np.ndarray) -> np.ndarray:
    """Those that gain most by another estimator than the best overall, from (estimator, column) errors."""
    if not data.is_table:
        return np.zeros(0, int)
    scored = np.flatnonzero(squares.max(axis=0) > 0)
    common, best = squares[squares.sum(axis=1).argmin(), scored], squares[:, scored].min(axis=0)
    gains = common - best
    if (
        len(scored) > FEW_SENSORS
    ):  # among many, chance makes some seem to gain, and the small ones weigh nothing
        matters = (common > 1.5 * best) & (common > np.median(common))
        scored, gains = scored[matters], gains[matters]
    return np.sort(scored[np.argsort(-gains, kind="stable")[:OWN_COLUMNS]])


@dataclass(frozen=True, eq=False)
class Evidence:
    """The estimators' errors, summed up for each part of the gaps, pool and stratum."""

    products: np.ndarray  # (part, pool, stratum, estimator, estimator) sums of products of errors
    entries: np.ndarray  # (part, pool, stratum)
    gaps: np.ndarray  # (part, pool, stratum) about how many independent errors those are

    @classmethod
    def of(
        cls, misses: np.ndarray, pools: np.ndarray, strata: np.ndarray, clusters: np.ndarray, size: int
    ) -> "Evidence":
        shape = (PARTS, size, STRATA)
        cells = np.ravel_multi_index((clusters % PARTS, pools, strata), shape).astype(np.int32)
        order = np.argsort(cells, kind="stable")
        entries, misses = np.bincount(cells, minlength=np.prod(shape)), misses[:, order]
        products, gaps = np.zeros((len(entries), len(misses), len(misses))), np.zeros(len(entries))
        for cell, stop in zip(np.flatnonzero(entries), np.cumsum(entries)[entries > 0], strict=True):
            own = slice(stop - entries[cell], stop)
            products[cell] = misses[:, own] @ misses[:, own].T
            distinct = np.count_nonzero(np.bincount(clusters[order[own]]))
            gaps[cell] = distinct * (entries[cell] / distinct) ** 0.25
        return cls(products.reshape(*shape, *products.shape[1:]), entries.reshape(shape), gaps.reshape(shape))

    def among(self, estimators: np.ndarray) -> "Evidence":
        return Evidence(self.products[..., estimators[:, None], estimators], self.entries, self.gaps)

    def contenders(self) -> np.ndarray:
        """The estimators that are within reach of the best somewhere."""
        squares = np.einsum("apsmm->psm", self.products)[self.entries.any(axis=0)]
        return np.flatnonzero((squares <= WITHIN_REACH**2 * squares.min(axis=1, keepdims=True)).any(axis=0))

    def loss(self) -> float:
        weights = self.weights()
        return float(np.einsum("psm,psmn,psn->", weights, self.products.sum(axis=0), weights))

    def weights(self, left_out: int | None = None) -> np.ndarray:
        """(pool, stratum, estimator) weights, from all parts but `left_out`."""
        parts = np.arange(PARTS) != left_out
        products, entries, gaps = (
            array[parts].sum(axis=0) for array in (self.products, self.entries, self.gaps)
        )
        weights = np.ones(products.shape[:3])
        if weights.shape[2] == 1 or not entries.any():
            return weights / weights.shape[2]
        tested = np.flatnonzero(entries.any(axis=0))
        overall = products.sum(axis=(0, 1))
        by_pool = _averaged([products.sum(axis=1), overall], [gaps.sum(axis=1), PRIOR_GAPS])
        by_stratum = _averaged([products.sum(axis=0), overall], [gaps.max(axis=0), PRIOR_GAPS])
        leaning = _averaged([products, by_pool[:, None], by_stratum], [gaps, PRIOR_GAPS / 2, PRIOR_GAPS / 2])
        # A little ridge shares the weight among estimators that so few gaps cannot tell apart.
        leaning *= 1 + np.eye(weights.shape[2]) * 2 / gaps.sum(axis=1).max()
        for stratum in tested:
            weights[:, stratum] = [_least_on_simplex(matrix) for matrix in leaning[:, stratum]]
        # A distance that was never hidden is most like the nearest that was.
        return weights[:, tested[np.abs(np.arange(STRATA)[:, None] - tested).argmin(axis=1)]]


def _squares(products: np.ndarray) -> np.ndarray:
    return np.maximum(np.einsum("...mm->...m", products), 1e-100)


def _averaged(products: list[np.ndarray], weights: list[np.ndarray | float]) -> np.ndarray:
    """The first, leaning on the others: a mean of the correlations, and of the logarithms of the sizes."""
    correlations, logs, total = np.zeros(()), np.zeros(()), sum(weights)
    for index, (own, weight) in enumerate(zip(products, weights, strict=True)):
        sizes, share = np.sqrt(_squares(own)), np.asarray(weight / total)[..., None]
        unit = own / sizes[..., None] / sizes[..., None, :]
        correlations = correlations + share[..., None] * np.where(np.eye(len(unit.T)) > 0, 1, unit)
        ratios = sizes / sizes.min(axis=-1, keepdims=True)
        logs = logs + share * np.log(ratios.clip(max=WORST_ELSEWHERE if index else None))
    return correlations * np.exp(logs[..., None] + logs[..., None, :])


def _least_on_simplex(products: np.ndarray) -> np.ndarray:
    """The weights w >= 0, of sum 1, that minimise w' P w."""
    squares, weights = _squares(products), np.zeros(len(products))
    near = np.flatnonzero(squares <= WITHIN_REACH**2 * squares.min())
    if len(near) == 1:
        weights[near] = 1
        return weights
    from scipy.optimize import nnls

    root = np.linalg.cholesky(products[near[:, None], near] / squares.min() + 1e-9 * np.eye(len(near)))
    weights[near] = nnls(root.T, np.linalg.solve(root, np.ones(len(near))))[0]
    weights[weights < SMALLEST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
