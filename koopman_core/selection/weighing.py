"""From a backtest to the estimators that are blended, their weights, and the errors to expect of those."""

from typing import NamedTuple

import numpy as np

from koopman_core.selection.backtest import CLEAR_WIN, Backtest
from koopman_core.selection.blend import DISTANCES, PARTS, Blend, Evidence, pools_of, unusual_columns
from koopman_core.selection.estimator import Estimator

BEYOND_NOISE = 0.1  # of the fluctuation; no search brings noise down to such an error
LUCK = 0.7  # the share of its error that chance can save a model in a single forecast
PRICE, HIGHEST_PRICE = 0.004, 0.08  # the share of the error that a second of an estimator must save


class Weighing(NamedTuple):
    chosen: list[Estimator]
    blend: Blend
    misses: np.ndarray  # of weights that had not seen each entry's gap


def credible(backtest: Backtest) -> list[Estimator]:
    """A search finds something even in noise, where its finds turn on rounding. So it must win clearly."""
    modest = min(error for estimator, error in backtest.errors.items() if not estimator.searches)
    bar = np.inf if backtest.gaps.kind == "future" else max(CLEAR_WIN * modest, BEYOND_NOISE)
    return [
        estimator for estimator, error in backtest.errors.items() if not estimator.searches or error < bar
    ]


def tempering(backtest: Backtest, misses: np.ndarray) -> np.ndarray:
    """(entry,) factors. On clean data, a few gaps that defeat every estimator must not decide alone."""
    rows = backtest.rows
    least = np.min([np.sqrt(np.bincount(rows, own**2) / np.bincount(rows)) for own in misses], axis=0)
    factors = 1 / (least + 10 * np.median(least) + 1e-100)
    return (factors / factors.mean())[rows]


def handicap(backtest: Backtest, tried: list[Estimator]) -> np.ndarray | float:
    """(estimator, entry) factors. Of many forecasts one was lucky, the more so the fewer tests a lead had."""
    if backtest.gaps.kind != "future":
        return 1.0
    leads = np.minimum(
        np.append(DISTANCES, [np.inf] * 2)[backtest.strata] * backtest.gaps.unit, backtest.reach
    )
    is_model = np.array([not estimator.is_baseline for estimator in tried])
    return 1 + is_model[:, None] * LUCK / np.sqrt(1 + backtest.tested_steps / leads)


def weigh(backtest: Backtest, tried: list[Estimator]) -> Weighing:
    gaps, data, strata = backtest.gaps, backtest.gaps.data, backtest.strata
    misses = np.array([backtest.misses[estimator] for estimator in tried])
    own = unusual_columns(data, np.array([backtest.by_column(row) for row in misses]))
    pools, size = pools_of(data, own)[backtest.columns], len(own) + data.variables.max() + 1
    judged = misses * tempering(backtest, misses) * handicap(backtest, tried)
    evidence = Evidence.of(judged, pools, strata, backtest.clusters, size)
    kept = evidence.contenders()
    prices = [min(PRICE * each.cost(gaps.given, gaps.query) / data.share, HIGHEST_PRICE) for each in tried]
    for costly in sorted(
        (index for index in kept if prices[index] > PRICE), key=lambda index: -prices[index]
    ):
        rest = kept[kept != costly]
        if (
            len(rest)
            and evidence.among(rest).loss() < (1 + prices[costly]) ** 2 * evidence.among(kept).loss()
        ):
            kept = rest
    evidence = evidence.among(kept)
    unseen = np.array([evidence.weights(part) for part in range(PARTS)])[
        backtest.clusters % PARTS, pools, strata
    ]
    weights = evidence.weights()
    used = weights.any(axis=(0, 1))
    blend = Blend(weights[:, :, used], own, gaps.unit)
    return Weighing(
        [tried[index] for index in kept[used]], blend, np.einsum("em,me->e", unseen, misses[kept])
    )
