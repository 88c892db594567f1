"""The blend of the estimators that did best in a backtest, with its calibrated band."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.progress import track
from koopman_core.selection.backtest import (
    CLEAR_WIN,
    NO_SKILL,
    ROUNDING_ERROR,
    Backtest,
    learned,
    predicted,
    relative_error,
)
from koopman_core.selection.blend import (
    DISTANCES,
    PARTS,
    STRATA,
    Blend,
    Evidence,
    pools_of,
    strata_of,
    unusual_columns,
)
from koopman_core.selection.calibration import CLAIMED, Band
from koopman_core.selection.denoising import denoised, wiener_gains
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.selection.folds import Gaps
from koopman_core.selection.report import Report
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query

BUDGET, BUDGET_PER_ENTRY = 4.0, 2e-5  # seconds that one estimator's answer may cost
PRICE, HIGHEST_PRICE = 0.004, 0.08  # the share of the error that a second of an estimator must save
DECISIVE = 2e-3  # of linear interpolation's error; nothing else need be tried
SMALL_ERROR = 0.1  # of the fluctuation; no search brings noise down to it, and no runaway forecast has it
FEW_ROWS = 20  # any setting learned from so few has learned the hidden ones too, so each fold learns anew
LUCK = 0.7  # the share of its error that chance can save a model in one test
REACH = 0.5  # of the observed range; an estimate that has not proved itself goes no farther beyond it


@dataclass(frozen=True)
class Blank(Fitted):
    def predict(self, given: Observations, query: Query) -> Prediction:
        return Prediction(np.zeros(len(query.rows)))


@dataclass(frozen=True, eq=False)
class FittedEnsemble(Fitted):
    """Its variance is calibrated: the mean ± 1.96 standard deviations covers 95% of what a sensor reads."""

    members: tuple[Fitted, ...]
    blend: Blend
    band: Band | None  # None if too little was observed to hide any of it
    scales: np.ndarray  # (member,) what turns a member's variance into its squared error
    bounds: np.ndarray  # (member, 2, column) limits; a single column stands for all
    gains: tuple[np.ndarray, ...]  # of each member's spatial filter; empty without one
    is_forecast: bool
    probes: tuple[Fitted, ...] = ()

    @property
    def memory(self) -> int:
        return max(member.memory for member in self.members)

    def band_only(self) -> "FittedEnsemble":
        """Of a named method, whose band does not depend on what it predicts."""
        return replace(self, members=(Blank(),))

    def predict(self, given: Observations, query: Query) -> Prediction:
        mean, covariates = self.combine([predicted(m, given, query) for m in self.members], given, query)
        if self.band is None:
            return Prediction(mean, 4 * np.maximum(given.spread, 1)[query.columns] ** 2)
        return Prediction(
            mean, self.band.std(covariates, given, query, Brackets.of(given, query).nearest) ** 2
        )

    def combine(
        self, parts: list[Prediction], given: Observations, query: Query
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The blend, and non-negative numbers for each entry that may grow or shrink with its error."""
        brackets, weights = Brackets.of(given, query), self.blend.at(given, query, self.is_forecast)
        bridge = np.minimum(brackets.bridge, self.band.reach if self.band else np.inf)
        means = [
            denoised(_bounded(part.mean, limits, query), gains, given, query)
            for part, limits, gains in zip(parts, self.bounds, self.gains, strict=True)
        ]
        claims = [bridge if part.variance is None else part.variance for part in parts]
        mean = sum(np.where(weight > 0, weight * own, 0) for weight, own in zip(weights, means, strict=True))
        claimed = sum(w * scale * claim for w, scale, claim in zip(weights, self.scales, claims, strict=True))
        covariates = {CLAIMED: np.sqrt(claimed), "distance": bridge}
        if len(parts) > 1:
            apart = sum(w * (own - mean) ** 2 for w, own in zip(weights, means, strict=True))
            rows = query.by_row()[1].rows
            covariates |= {"disagreement": np.sqrt(apart)} if given.fields else {}
            covariates["disagreement at the time"] = np.sqrt(np.bincount(rows, apart) / np.bincount(rows))[
                rows
            ]
        # A single principal coordinate says little: it was found with the hidden snapshots.
        if given.fields and not self.is_forecast:
            covariates |= _from_the_record(given, query, np.asarray(mean))
        covariates |= {f"probe {n}": probe.predict(given, query).mean for n, probe in enumerate(self.probes)}
        return np.asarray(mean), covariates


def _bounded(mean: np.ndarray, limits: np.ndarray, query: Query) -> np.ndarray:
    if np.isinf(limits).all():
        return mean
    low, high = limits[:, query.columns if limits.shape[1] > 1 else 0]
    return np.nan_to_num(mean).clip(low, high)


def _from_the_record(given: Observations, query: Query, mean: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "spread": given.spread[query.columns],
        "off the line": np.abs(Brackets.of(given, query).linear(given.values) - mean),
        "height": np.maximum(mean - np.fmin.reduce(given.values, axis=0)[query.columns], 0),
        "depth": np.maximum(np.fmax.reduce(given.values, axis=0)[query.columns] - mean, 0),
    }


@dataclass(frozen=True)
class Ensemble:
    """`baselines` are the mean and linear interpolation. The others come in the order of their promise.

    If `named`, the last estimator is used alone, whatever its error. What the `probes` predict is no
    estimate, but a sign of how large the error will be.
    """

    baselines: tuple[Estimator, Estimator]
    estimators: Sequence[Estimator]
    named: bool = False
    probes: tuple[Fitted, ...] = ()

    def learn(self, gaps: Gaps) -> tuple[FittedEnsemble, Report]:
        if sum(len(fold.truth) for fold in gaps.folds) < (1 if gaps.kind == "future" or self.named else 2):
            return self._untested(gaps)
        backtest = self._backtest(gaps)
        strata = np.concatenate([strata_of(fold.given, fold.query, gaps.unit) for fold in gaps.folds])
        emphasis = _emphasis(gaps, strata)
        gains = {}
        for estimator in backtest.misses if gaps.kind == "absent" and not self.named else ():
            if estimator not in self.baselines:
                gains[estimator], backtest.misses[estimator] = wiener_gains(
                    backtest, backtest.misses[estimator]
                )
        tried = [self.estimators[-1]] if self.named else _credible(backtest)
        chosen, blend, misses = _blended(backtest, tried, strata, emphasis)
        mean_misses = backtest.misses[self.baselines[0]]
        has_skill = relative_error(emphasis * misses, emphasis * mean_misses) < NO_SKILL - 0.3 / np.sqrt(
            len(misses)
        )
        if not (has_skill or self.named) and len(misses) >= 20:
            chosen, blend, misses = _blended(backtest, [self.baselines[0]], strata, emphasis)
        ensemble = self._calibrated(
            backtest, chosen, blend, tuple(gains.get(e, np.zeros(0)) for e in chosen), misses
        )
        sample = gaps.query.take(slice(None, None, 1 + len(gaps.query.rows) // 50_000))
        shares = blend.at(gaps.given, sample).mean(axis=1)
        report = Report.of(backtest, dict(zip(chosen, shares, strict=True)), misses, emphasis)
        return replace(ensemble, members=tuple(_final(e, gaps) for e in chosen)), replace(
            report, has_skill=has_skill, reach=backtest.reach
        )

    def _untested(self, gaps: Gaps) -> tuple[FittedEnsemble, Report]:
        only = self.estimators[-1] if self.named else self.baselines[0]
        blend, bounds = (
            Blend(np.ones((1, STRATA, 1)), np.zeros(0, int), 1.0),
            np.array([[[-np.inf], [np.inf]]]),
        )
        ensemble = FittedEnsemble(
            (only.learn(gaps.data),), blend, None, np.ones(1), bounds, (np.zeros(0),), True
        )
        return ensemble, Report.untested(gaps, only)

    def _backtest(self, gaps: Gaps) -> Backtest:
        backtest, searchers = Backtest(gaps), []
        budget = BUDGET + BUDGET_PER_ENTRY * gaps.given.values.size
        for estimator in track([*self.baselines, *self.estimators], "Trying estimators"):
            is_optional = not self.named and estimator not in self.baselines
            if is_optional and self._is_decided(backtest, searchers):
                break
            if not is_optional or estimator.cost(gaps.given, gaps.query) <= budget:
                backtest.enter(estimator, afresh=len(gaps.data) <= FEW_ROWS)
                is_hopeful = backtest.errors.get(estimator, 0) > 100 * ROUNDING_ERROR
                if (
                    estimator.searches
                    and gaps.kind != "future"
                    and not gaps.isolated
                    and is_hopeful
                    and len(gaps.data) > FEW_ROWS
                ):
                    searchers.append(estimator)
        # Many modes can trace a hidden outage that their search has seen, whatever the record is.
        for estimator in searchers:
            rivals = [error for other, error in backtest.errors.items() if other not in searchers]
            if self.named or backtest.errors[estimator] < min(rivals):
                backtest.enter(estimator, afresh=True)
            else:
                backtest.withdraw(estimator)
        if self.named and self.estimators[-1] in backtest.failures:
            raise backtest.failures[self.estimators[-1]]
        return backtest

    def _is_decided(self, backtest: Backtest, unproven: list[Estimator]) -> bool:
        """Whether the error is so small, in every column that could have its own weights, that none can gain."""
        proven = [misses for estimator, misses in backtest.misses.items() if estimator not in unproven]
        squares = np.array([backtest.by_column(misses) for misses in (backtest.fluctuations, *proven)])
        best = np.sqrt(squares[1:].min(axis=0).sum() / (squares[0].sum() + 1e-300))
        # On a finely sampled record any spline is far ahead of linear interpolation, which proves little.
        linear = backtest.errors[self.baselines[1]]
        return bool(best < ROUNDING_ERROR or (linear > 0.02 and best < DECISIVE * min(linear, 0.5)))

    def _calibrated(
        self,
        backtest: Backtest,
        chosen: list[Estimator],
        blend: Blend,
        gains: tuple[np.ndarray, ...],
        misses: np.ndarray,
    ) -> FittedEnsemble:
        gaps, data = backtest.gaps, backtest.gaps.data
        brackets = [Brackets.of(fold.given, fold.query) for fold in gaps.folds]
        scales = []
        for estimator in chosen:
            pairs = zip(backtest.predictions[estimator], brackets, strict=True)
            claims = np.concatenate(
                [b.bridge if part.variance is None else part.variance for part, b in pairs]
            )
            scales.append(
                np.mean(np.abs(backtest.misses[estimator])) ** 2 / (np.mean(np.sqrt(claims)) ** 2 + 1e-300)
            )
        bounds = np.array([self._bounds(backtest, estimator) for estimator in chosen])
        ensemble = FittedEnsemble(
            (), blend, None, np.array(scales), bounds, gains, gaps.kind == "future", self.probes
        )
        each = [
            ensemble.combine([backtest.predictions[e][number] for e in chosen], fold.given, fold.query)[1]
            for number, fold in enumerate(gaps.folds)
        ]
        band = Band.fit(
            {name: np.concatenate([covariates[name] for covariates in each]) for name in each[0]},
            misses,
            backtest.clusters,
            backtest.columns,
            data,
            backtest.tested_steps if gaps.kind == "future" else backtest.steps,
            backtest.reach,
        )
        return replace(ensemble, band=band)

    def _bounds(self, backtest: Backtest, estimator: Estimator) -> np.ndarray:
        """A model may run away past the leads that were tested. Only one that followed a trend there is free."""
        data = backtest.gaps.data
        low, high = np.fmin.reduce(data.values, axis=0), np.fmax.reduce(data.values, axis=0)
        if backtest.gaps.kind != "future" or self.named:
            return np.array([[-np.inf], [np.inf]])
        followed = backtest.errors[estimator] < 3 * SMALL_ERROR * min(
            backtest.errors[e] for e in self.baselines
        )
        room = np.inf if followed else REACH * (high - low)
        return np.array([low - room, high + room])


def _emphasis(gaps: Gaps, strata: np.ndarray) -> np.ndarray:
    """Factors on the errors that give each stratum the share that it has among the real holes."""
    if gaps.kind != "holes":
        return np.ones(len(strata))
    real = strata_of(gaps.given, gaps.query, gaps.unit)
    hidden, wanted = (np.bincount(numbers, minlength=STRATA) / len(numbers) for numbers in (strata, real))
    return np.sqrt(np.clip(wanted[strata] / hidden[strata], 0.01, 4))


def _credible(backtest: Backtest) -> list[Estimator]:
    """A search finds something even in noise, so what it found must win clearly."""
    modest = min(error for estimator, error in backtest.errors.items() if not estimator.searches)
    return [
        estimator
        for estimator, error in backtest.errors.items()
        if not estimator.searches
        or backtest.gaps.kind == "future"
        or error < max(CLEAR_WIN * modest, SMALL_ERROR)
    ]


def _blended(
    backtest: Backtest, tried: list[Estimator], strata: np.ndarray, emphasis: np.ndarray
) -> tuple[list[Estimator], Blend, np.ndarray]:
    """The estimators worth their cost, their weights, and the errors of weights that had not seen each gap."""
    gaps, data, rows = backtest.gaps, backtest.gaps.data, backtest.rows
    misses = np.array([backtest.misses[estimator] for estimator in tried])
    own = unusual_columns(data, np.array([backtest.by_column(row) for row in misses]))
    pools = pools_of(data, own)
    # On clean data a few gaps that defeat every estimator hold most of the error, and must not decide alone.
    least = np.min([np.sqrt(np.bincount(rows, row**2) / np.bincount(rows)) for row in misses], axis=0)
    factors = emphasis / np.sqrt(least + 10 * np.median(least) + 1e-100)[rows]
    handicapped = misses * factors / factors.mean()
    if gaps.kind == "future":
        # Of many models one will have been lucky, the more so the fewer independent tests a lead has.
        luck = 1 + LUCK / np.sqrt(
            1
            + backtest.tested_steps
            / gaps.unit
            / np.append(DISTANCES, np.inf)[strata.clip(max=len(DISTANCES))].clip(max=backtest.reach)
        )
        handicapped[[not estimator.is_baseline for estimator in tried]] *= luck
    size, pools = len(own) + data.variables.max() + 1, pools[backtest.columns]
    evidence = Evidence.of(handicapped, pools, strata, backtest.clusters, size)
    kept = evidence.contenders()
    prices = [min(PRICE * e.cost(gaps.given, gaps.query) / data.share, HIGHEST_PRICE) for e in tried]
    for costly in sorted(
        (index for index in kept if prices[index] > PRICE), key=lambda index: -prices[index]
    ):
        rest = kept[kept != costly]
        if (
            len(rest)
            and evidence.among(rest).loss() < (1 + prices[costly]) ** 2 * evidence.among(kept).loss()
        ):
            kept = rest
    evidence, parts = evidence.among(kept), backtest.clusters % PARTS
    unseen = np.array([evidence.weights(part) for part in range(PARTS)])[parts, pools, strata]
    weights = evidence.weights()
    used = weights.any(axis=(0, 1))
    blend = Blend(weights[:, :, used], own, gaps.unit)
    return [tried[index] for index in kept[used]], blend, np.einsum("em,me->e", unseen, misses[kept])


def _final(estimator: Estimator, gaps: Gaps) -> Fitted:
    """Fitted to the whole record. A forecast's backtest has settings already, which only a costly one keeps."""
    if gaps.kind != "future":
        return learned(estimator, gaps.data)
    tested = learned(estimator, gaps.folds[0].training)
    try:
        return learned(estimator, gaps.data, tested if estimator.cost(gaps.given, gaps.query) > 1 else None)
    except KoopmanError:
        return tested
