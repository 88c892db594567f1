"""The blend of the estimators that did best in a backtest, with its calibrated band."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.progress import track
from koopman_core.selection.backtest import (
    NO_SKILL,
    ROUNDING_ERROR,
    Backtest,
    learned,
    predicted,
    relative_error,
)
from koopman_core.selection.blend import (
    STRATA,
    Blend,
)
from koopman_core.selection.calibration import CLAIMED, Band, Covariates
from koopman_core.selection.denoising import denoised, wiener_gains
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.selection.folds import Gaps
from koopman_core.selection.report import Report
from koopman_core.selection.weighing import BEYOND_NOISE, Weighing, credible, weigh
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query

BUDGET, BUDGET_PER_ENTRY = 4.0, 2e-5  # seconds that one estimator's answer may cost
DECISIVE = 2e-3  # of linear interpolation's error; nothing else need be tried
FOLLOWED = 0.3  # of the better baseline's error; a forecast this good has followed a real trend
FEW_ROWS = 14  # any setting learned from so few has learned the hidden ones too, so each fold learns anew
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
        parts, weights = (
            [predicted(member, given, query) for member in self.members],
            self.weights(given, query),
        )
        mean, covariates = self.combine(parts, weights, given, query)
        if self.band is None:
            return Prediction(mean, 4 * np.maximum(given.spread, 1)[query.columns] ** 2)
        posterior = np.zeros(len(mean))
        for member, part, weight in zip(self.members, parts, weights, strict=True):
            posterior += weight * part.variance if member.is_posterior and part.variance is not None else 0
        return Prediction(mean, self.band.std(covariates, np.sqrt(posterior), given, query) ** 2)

    def weights(self, given: Observations, query: Query) -> np.ndarray:
        return self.blend.at(given, query, gradual=self.is_forecast)

    def combine(
        self, parts: list[Prediction], weights: np.ndarray, given: Observations, query: Query
    ) -> tuple[np.ndarray, Covariates]:
        """The blend, and non-negative numbers for each entry that may grow or shrink with its error."""
        mean = np.zeros(len(query.rows))
        for part, weight, limits, gains in zip(parts, weights, self.bounds, self.gains, strict=True):
            mean += np.where(
                weight > 0, weight * denoised(_bounded(part.mean, limits, query), gains, given, query), 0
            )

        def distance() -> np.ndarray:
            return np.minimum(Brackets.of(given, query).bridge, self.band.reach if self.band else np.inf)

        def claimed() -> np.ndarray:
            claims = (distance() if part.variance is None else part.variance for part in parts)
            return np.sqrt(
                sum(w * scale * own for w, scale, own in zip(weights, self.scales, claims, strict=True))
            )

        covariates: Covariates = {CLAIMED: claimed, "distance": distance}
        # A single principal coordinate says little: it was found with the hidden snapshots.
        if given.fields and not self.is_forecast:
            covariates |= {
                "off the line": lambda: np.abs(Brackets.of(given, query).linear(given.values) - mean),
                "height": lambda: np.maximum(mean - np.fmin.reduce(given.values, axis=0)[query.columns], 0),
                "depth": lambda: np.maximum(np.fmax.reduce(given.values, axis=0)[query.columns] - mean, 0),
            }
        for number, probe in enumerate(self.probes):
            covariates[f"probe {number}"] = partial(_probed, probe, given, query)
        return mean, covariates


def _probed(probe: Fitted, given: Observations, query: Query) -> np.ndarray:
    return predicted(probe, given, query).mean


def _bounded(mean: np.ndarray, limits: np.ndarray, query: Query) -> np.ndarray:
    if np.isinf(limits).all():
        return mean
    low, high = limits[:, query.columns if limits.shape[1] > 1 else 0]
    return np.nan_to_num(mean).clip(low, high)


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
        backtest, gains = self._backtest(gaps), {}
        for estimator in backtest.misses if gaps.kind == "absent" and not self.named else ():
            if not estimator.is_baseline:
                gains[estimator], backtest.misses[estimator] = wiener_gains(
                    backtest, backtest.misses[estimator]
                )
        weighing = weigh(backtest, [self.estimators[-1]] if self.named else credible(backtest))
        error = relative_error(weighing.misses, backtest.misses[self.baselines[0]])
        has_skill = bool(error < NO_SKILL - 0.3 / np.sqrt(len(weighing.misses)))
        ensemble = self._calibrated(
            backtest, weighing, tuple(gains.get(e, np.zeros(0)) for e in weighing.chosen)
        )
        sample = gaps.query.take(slice(None, None, 1 + len(gaps.query.rows) // 50_000))
        shares = dict(zip(weighing.chosen, weighing.blend.at(gaps.given, sample).mean(axis=1), strict=True))
        members = tuple(_final(estimator, gaps) for estimator in weighing.chosen)
        return replace(ensemble, members=members), Report.of(backtest, shares, weighing.misses, has_skill)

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
        backtest, is_short = Backtest(gaps), len(gaps.data) <= FEW_ROWS
        budget = BUDGET + BUDGET_PER_ENTRY * gaps.given.values.size
        unproven: list[Estimator] = []
        for estimator in track([*self.baselines, *self.estimators], "Trying estimators"):
            is_optional = not (self.named or estimator.is_baseline)
            if is_optional and self._is_decided(backtest, unproven):
                break
            if not is_optional or estimator.cost(gaps.given, gaps.query) <= budget:
                backtest.enter(estimator, afresh=is_short)
                if not is_short and may_have_traced(backtest, estimator):
                    unproven.append(estimator)
        for estimator in unproven:
            rivals = [error for other, error in backtest.errors.items() if other not in unproven]
            if self.named or backtest.errors[estimator] < min(rivals):
                backtest.enter(estimator, afresh=True)
            else:
                backtest.withdraw(estimator)
        if self.named and self.estimators[-1] in backtest.failures:
            raise KoopmanError(backtest.failures[self.estimators[-1]])
        return backtest

    def _is_decided(self, backtest: Backtest, unproven: list[Estimator]) -> bool:
        """Whether the error is so small already, with each column's best, that no other need be tried."""
        proven = [misses for estimator, misses in backtest.misses.items() if estimator not in unproven]
        squares = np.array([backtest.by_column(misses) for misses in (backtest.fluctuations, *proven)])
        best = np.sqrt(squares[1:].min(axis=0).sum() / (squares[0].sum() + 1e-300))
        if (
            backtest.gaps.kind == "future"
            and best < BEYOND_NOISE
            and backtest.is_white(proven[squares[1:].sum(axis=1).argmin()])
        ):
            return True
        # On a finely sampled record any spline is far ahead of linear interpolation, which proves little.
        linear = backtest.errors[self.baselines[1]]
        return bool(best < ROUNDING_ERROR or (linear > 0.02 and best < DECISIVE * min(linear, 0.5)))

    def _calibrated(
        self, backtest: Backtest, weighing: Weighing, gains: tuple[np.ndarray, ...]
    ) -> FittedEnsemble:
        gaps, (chosen, blend, misses) = backtest.gaps, weighing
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
            ensemble.combine(
                [backtest.predictions[e][number] for e in chosen],
                ensemble.weights(fold.given, fold.query),
                fold.given,
                fold.query,
            )[1]
            for number, fold in enumerate(gaps.folds)
        ]
        covariates = {name: np.concatenate([own[name]() for own in each]) for name in each[0]}
        return replace(ensemble, band=Band.fit(covariates, misses, backtest))

    def _bounds(self, backtest: Backtest, estimator: Estimator) -> np.ndarray:
        """A model may run away past the tested leads. Only one that followed a trend there is free."""
        data = backtest.gaps.data
        low, high = np.fmin.reduce(data.values, axis=0), np.fmax.reduce(data.values, axis=0)
        if backtest.gaps.kind != "future" or self.named:
            return np.array([[-np.inf], [np.inf]])
        followed = backtest.errors[estimator] < FOLLOWED * min(backtest.errors[e] for e in self.baselines)
        room = np.inf if followed else REACH * (high - low)
        return np.array([low - room, high + room])


def may_have_traced(backtest: Backtest, estimator: Estimator) -> bool:
    """Many modes can trace a hidden outage that their search has seen, whatever the record is."""
    is_exact = backtest.errors.get(estimator, 0) < 100 * ROUNDING_ERROR
    return estimator.searches and backtest.gaps.kind != "future" and not (backtest.gaps.isolated or is_exact)


def _final(estimator: Estimator, gaps: Gaps) -> Fitted:
    """Fitted to the whole record or, where its end defeats a search that worked before, to the most of it."""
    try:
        return learned(estimator, gaps.data)
    except KoopmanError:
        return learned(estimator, gaps.folds[-1].training, learned(estimator, gaps.folds[0].training))
