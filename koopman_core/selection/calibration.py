"""Each estimate's standard deviation: a power law in a few covariates, fitted to the backtest's errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from koopman_core.numerics.windows import evenly
from koopman_core.selection.backtest import Backtest
from koopman_core.selection.blend import PARTS
from koopman_core.selection.unseen import drift_beyond
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query

COVERAGE, NORMAL_QUANTILE = 0.95, 1.959964
RIDGE = 20.0  # the powers lean on their priors as if on this many independent errors
FITTED_ENTRIES = 8000
TIME_BINS, TIME_WIDTHS = 240, (2.0, 12.0)
CLAIMED = "claimed"
NEGLIGIBLE = 0.02  # a covariate that typically moves the deviation by less is not worth computing

Covariates = dict[str, Callable[[], np.ndarray]]


def student_factor(freedom: np.ndarray | float) -> np.ndarray:
    """Student's 97.5% quantile over the normal one, by Fisher's series."""
    return np.asarray(1 + 1.21 / freedom + 1.44 / freedom**2 + 1.3 / freedom**3)


def coverage_factor(scores: np.ndarray, gaps: float) -> float:
    """What standard deviations are multiplied by to cover 95%, from errors over them in so many `gaps`.

    Few errors tell nothing of their tail, so they count as normal, with a variance that is itself unsure.
    """
    normal, measured = np.sqrt(np.mean(scores**2)), np.quantile(np.abs(scores), COVERAGE) / NORMAL_QUANTILE
    trust = (len(scores) - 1) / (len(scores) + 60)
    return float((trust * measured + (1 - trust) * normal) * student_factor(max(0.6 * gaps, 1)))


@dataclass(frozen=True, eq=False)
class Band:
    """log std = intercept + sum of powers * log(covariate + floor), each log kept near the range tested.

    The first covariate is the deviation that the estimators claim.
    The last ones are the sizes of the backtest's errors in the entry's column, and near its time.
    """

    names: tuple[str, ...]
    floors: np.ndarray
    limits: np.ndarray  # (covariate, 2)
    powers: np.ndarray
    intercept: float
    by_column: np.ndarray  # empty where the columns have no identity
    by_time: np.ndarray  # (width, bin); empty for forecasts
    bins: np.ndarray
    reach: float  # the longest distance from an observation that was tested
    drift: np.ndarray  # see `drift_beyond`
    tested_steps: float  # the length of record on which forecasts were tested

    @classmethod
    def fit(cls, covariates: dict[str, np.ndarray], misses: np.ndarray, backtest: Backtest) -> "Band":
        data, clusters, reach = backtest.gaps.data, backtest.clusters, backtest.reach
        is_forecast, gaps = backtest.gaps.kind == "future", clusters.max() + 1
        sizes = np.abs(misses) + 1e-3 * np.mean(np.abs(misses)) + 1e-100
        logs, floors = _logs(list(covariates.values()))
        # An error must not vouch for itself, so each is judged by the levels of the other gaps.
        levels, by_column, by_time, bins = [], np.zeros(0), np.zeros((0, TIME_BINS)), np.zeros(TIME_BINS)
        ratios = _unexplained(logs, sizes, backtest)
        if data.share == 1 and data.values.shape[1] > 1:
            level, by_column = _column_levels(ratios, backtest.columns, clusters, data.values.shape[1])
            levels.append(level)
            ratios = ratios / level
        if not is_forecast and np.ptp(times := backtest.steps) and gaps >= 10 and not data.run.any():
            bins = np.linspace(times.min(), times.max(), TIME_BINS)
            place = np.rint(np.interp(times, bins, np.arange(TIME_BINS))).astype(int)
            nearby = [_time_levels(ratios, place, clusters, width) for width in TIME_WIDTHS]
            levels += [level for level, _ in nearby]
            by_time = np.array([table for _, table in nearby])
        logs = np.vstack([logs, *np.log(levels)])
        powers = _powers(logs, sizes, gaps, len(levels))
        powers[np.abs(powers) * logs.std(axis=1) < NEGLIGIBLE] = 0
        independent = gaps * _independent_in_a_gap(misses, backtest)
        factor = coverage_factor(_unseen_scores(logs, misses, sizes, backtest, len(levels)), independent)
        factor *= unproven_gain(backtest, misses, independent) / np.exp(powers @ logs.mean(axis=1))
        margin = logs.std(axis=1) / 2
        limits = np.column_stack([logs.min(axis=1) - margin, logs.max(axis=1) + margin])
        floors, intercept = np.pad(floors, (0, len(levels))), float(np.log(factor + 1e-100))
        return cls(
            tuple(covariates),
            floors,
            limits,
            powers,
            intercept,
            by_column,
            by_time,
            bins,
            reach,
            drift_beyond(data, reach),
            backtest.tested_steps * is_forecast,
        )

    def std(
        self, covariates: Covariates, posterior: np.ndarray, given: Observations, query: Query
    ) -> np.ndarray:
        """`posterior` is the deviation that the models' own assumptions give."""
        values = [covariates[name] for name in self.names]
        values += [partial(np.take, self.by_column, query.columns)] if len(self.by_column) else []
        values += [
            partial(np.take, np.interp(given.steps, self.bins, own), query.rows) for own in self.by_time
        ]
        total = np.full(len(query.rows), self.intercept)
        for value, floor, limits, power in zip(values, self.floors, self.limits, self.powers, strict=True):
            total += power * np.log(value() + floor).clip(*limits) if power else 0
        claimed = np.log(covariates[CLAIMED]() + self.floors[0])
        untested = claimed - claimed.clip(*self.limits[0])
        # A claim to do better than was ever seen is only partly believed.
        std = np.exp(total + 0.3 * untested.clip(max=0))
        if self.drift.size:
            nearest, (tested, exponent, aliasing) = (
                Brackets.of(given, query).nearest,
                self.drift[:, query.columns],
            )
            std *= aliasing * np.maximum(nearest / tested, 1) ** exponent
        if self.tested_steps:
            # Forecasts from nearby origins share their errors, so a long lead was tested only a few times.
            std *= student_factor(
                1 + self.tested_steps / np.minimum(Brackets.of(given, query).nearest, self.reach)
            )
        # Where the models feel far less sure than they ever did in the backtest, only they can say how much.
        return np.maximum(std, posterior * untested.clip(0, 1))


def _independent_in_a_gap(misses: np.ndarray, backtest: Backtest) -> float:
    """A gap's errors count as few, unless those of successive times are seen to be unrelated."""
    cautious = float(len(misses) / (backtest.clusters.max() + 1)) ** 0.25
    if backtest.gaps.kind == "future" or len(misses) > FITTED_ENTRIES:
        return cautious
    order = np.lexsort((backtest.steps, backtest.columns, backtest.clusters))
    follows = (np.diff(backtest.columns[order]) == 0) & (np.diff(backtest.clusters[order]) == 0)
    before, after = misses[order][:-1][follows], misses[order][1:][follows]
    size = np.linalg.norm(before) * np.linalg.norm(after)
    memory = abs(np.vdot(before, after)) / size if size else 1.0
    length = len(misses) / (np.count_nonzero(~follows) + 1)
    return max(cautious, float(length * (1 - memory) / (1 + memory)))


def unproven_gain(backtest: Backtest, misses: np.ndarray, independent: float) -> float:
    """A factor that takes back some of the gain over the baselines: on a handful of errors it may be luck."""
    baseline = min(np.linalg.norm(own) for estimator, own in backtest.misses.items() if estimator.is_baseline)
    return float(
        np.clip(baseline / (np.linalg.norm(misses) + 1e-100), 1, 10) ** min((5 / independent) ** 2, 1)
    )


def _unexplained(logs: np.ndarray, sizes: np.ndarray, backtest: Backtest) -> np.ndarray:
    """The errors' sizes over a first power law. Where it can be, that is fitted within the columns."""
    columns, within = backtest.columns, np.vstack([logs, np.log(sizes)])
    if backtest.gaps.data.share == 1 and len(sizes) >= 10 * np.count_nonzero(counts := np.bincount(columns)):
        within -= np.array([np.bincount(columns, row) / counts.clip(1) for row in within])[:, columns]
    ratios = sizes / np.exp(_powers(within[:-1], np.exp(within[-1]), backtest.clusters.max() + 1, 0) @ logs)
    return ratios / ratios.mean()


def _unseen_scores(
    logs: np.ndarray, misses: np.ndarray, sizes: np.ndarray, backtest: Backtest, levels: int
) -> np.ndarray:
    """Errors over the power law, in units of its mean, when that was fitted to the other gaps."""
    sample, gaps = evenly(np.arange(len(misses)), FITTED_ENTRIES), backtest.clusters.max() + 1
    centred, clusters, scores = (
        logs[:, sample] - logs.mean(axis=1, keepdims=True),
        backtest.clusters[sample],
        misses[sample],
    )
    for part in np.unique(clusters % PARTS):
        own = clusters % PARTS == part
        rest = own if own.all() else ~own
        scores[own] /= np.exp(_powers(centred[:, rest], sizes[sample][rest], gaps, levels) @ centred[:, own])
    if backtest.gaps.data.fields:
        return scores
    # Principal coordinates are summed before anyone sees them, so only their total counts.
    clusters = np.unique(clusters, return_inverse=True)[1]
    return np.sqrt(np.bincount(clusters, scores**2) / np.bincount(clusters)).mean(keepdims=True)


def _logs(covariates: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    matrix = np.array(covariates, float)
    sample = matrix[:, evenly(np.arange(matrix.shape[1]), FITTED_ENTRIES)]
    floors = 0.2 * np.median(sample, axis=1) + 0.01 * sample.mean(axis=1) + 1e-100
    floors[0] *= 1e-3  # the claim is smooth, so its small values mean something
    return np.log(matrix + floors[:, None]), floors


def _powers(logs: np.ndarray, sizes: np.ndarray, gaps: int, levels: int) -> np.ndarray:
    """Gamma regression. The first power's prior is 1, and the last `levels` powers are not negative."""
    sample = evenly(np.arange(len(sizes)), FITTED_ENTRIES)
    logs, target = logs[:, sample], np.log(sizes[sample]) - logs[0, sample]
    spread = logs.std(axis=1) + 0.05
    design = np.column_stack([np.ones(len(target)), (logs.T - logs.mean(axis=1)) / spread])
    ridge = np.diag([0.0, *[RIDGE + 2 * max(len(target) / gaps, 1) ** 0.75] * len(logs)])
    inverse = np.linalg.inv(design.T @ design + ridge)
    fitted = inverse @ (design.T @ target)
    for _ in range(20):
        surprise = np.exp(np.minimum(target - design @ fitted, np.log(10))) - 1
        fitted += 0.7 * inverse @ (design.T @ surprise - ridge @ fitted)
    powers = fitted[1:] / spread + np.eye(len(logs))[0]
    powers[len(powers) - levels :] = powers[len(powers) - levels :].clip(0, 1.5)
    return powers


def _column_levels(
    ratios: np.ndarray, columns: np.ndarray, clusters: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean ratio in each entry's column without its own gap, and in each column."""
    sums, counts = (np.bincount(columns, weights, width) for weights in (ratios, None))
    pairs = np.unique(columns * (clusters.max() + 1) + clusters, return_inverse=True)[1]
    typical = np.median(sums[counts > 0] / counts[counts > 0])

    def shrunk(total: np.ndarray, count: np.ndarray) -> np.ndarray:
        """In logarithms, since columns may differ by any factor."""
        mean = np.maximum(total / np.maximum(count, 1), 1e-16 * typical)
        return typical * (mean / typical) ** (count / (count + 1))

    own_sums, own_counts = (np.bincount(pairs, weights)[pairs] for weights in (ratios, None))
    return shrunk(sums[columns] - own_sums, counts[columns] - own_counts), shrunk(sums, counts)


def _time_levels(
    ratios: np.ndarray, bins: np.ndarray, clusters: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean ratio near each entry's time without its own gap, and near each bin."""
    gaps = clusters.max() + 1
    nearness = np.exp(-np.abs(np.arange(TIME_BINS)[:, None] - np.arange(TIME_BINS)) / width)
    sums, counts = (
        np.bincount(clusters * TIME_BINS + bins, weights, gaps * TIME_BINS).reshape(gaps, -1) @ nearness
        for weights in (ratios, None)
    )
    # Half a gap's worth of the overall mean steadies the times that have few.
    total, count = sums.sum(axis=0) + 0.5 * ratios.sum() / gaps, counts.sum(axis=0) + 0.5 * len(ratios) / gaps
    return ((total - sums) / (count - counts))[clusters, bins], total / count
