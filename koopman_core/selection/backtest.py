"""Estimators' errors on hidden entries, and the one score that ranks them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.selection.blend import strata_of
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.selection.folds import Fold, Gaps
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query

ROUNDING_ERROR = 1e-7  # of the fluctuation: a single-precision record holds nothing finer
NO_SKILL = 0.97  # of the mean's error; chance alone gains about this much
COSTLY = 1.0  # seconds
CLEAR_WIN = 0.85  # of a simpler model's error, which a freer one must get below to replace it


def relative_error(misses: np.ndarray, fluctuations: np.ndarray) -> float:
    """|misses| / |fluctuations|: 0 is exact, and 1 is the mean's. Infinite if an estimate is not finite."""
    with np.errstate(all="ignore"):
        error = float(np.linalg.norm(misses) / (np.linalg.norm(fluctuations) + 1e-300))
    return error if np.isfinite(error) else np.inf


def learned(estimator: Estimator, data: Observations, like: Fitted | None = None) -> Fitted:
    """Learn once from each record, however many folds or kinds of gap need it."""
    return data.shared(lambda _: estimator.learn(data, like), (estimator, like is None))


def predicted(fitted: Fitted, given: Observations, query: Query) -> Prediction:
    with np.errstate(all="ignore"):
        return fitted.predict(given, query)


@dataclass(eq=False)
class Backtest:
    """All folds' hidden entries end to end, and what each estimator made of them."""

    gaps: Gaps
    predictions: dict[Estimator, list[Prediction]] = field(default_factory=dict)
    misses: dict[Estimator, np.ndarray] = field(default_factory=dict)
    errors: dict[Estimator, float] = field(default_factory=dict)
    failures: dict[Estimator, str] = field(default_factory=dict)

    def enter(self, estimator: Estimator, afresh: bool = False) -> None:
        """Each fold keeps the settings that were learned from the whole record, unless `afresh`.

        A forecast takes them from before its first origin, if it can afford a second search: a tone that
        was found in the future would give it away.
        """
        self.withdraw(estimator)
        try:
            gaps = self.gaps
            is_ahead = gaps.kind == "future" and estimator.cost(gaps.given, gaps.query) <= COSTLY
            source = gaps.folds[0].training if is_ahead else gaps.data
            like = None if afresh or not estimator.has_settings else learned(estimator, source)
            predictions = [
                predicted(
                    learned(estimator, fold.training, None if fold.training is source else like),
                    fold.given,
                    fold.query,
                )
                for fold in self.gaps.folds
            ]
        except KoopmanError as error:
            self.failures[estimator] = str(error)
            return
        misses = np.concatenate([prediction.mean for prediction in predictions]) - self.truth
        if np.abs(misses).max() < 1e100:
            self.predictions[estimator], self.misses[estimator] = predictions, misses
            self.errors[estimator] = min(relative_error(misses, self.fluctuations), 1e100)
        else:
            self.failures[estimator] = f"{estimator.name} diverges {self.gaps.label}; use the method auto"

    def withdraw(self, estimator: Estimator) -> None:
        for results in (self.predictions, self.misses, self.errors):
            results.pop(estimator, None)

    @cached_property
    def truth(self) -> np.ndarray:
        return np.concatenate([fold.truth for fold in self.gaps.folds])

    @cached_property
    def columns(self) -> np.ndarray:
        return np.concatenate([fold.query.columns for fold in self.gaps.folds])

    @cached_property
    def steps(self) -> np.ndarray:
        return np.concatenate([fold.given.steps[fold.query.rows] for fold in self.gaps.folds])

    @cached_property
    def fluctuations(self) -> np.ndarray:
        return self.truth - self.gaps.data.mean[self.columns]

    @cached_property
    def rows(self) -> np.ndarray:
        """Numbers the hidden rows of all folds."""
        return (
            np.cumsum(np.concatenate([np.diff(f.query.rows, prepend=-1) != 0 for f in self.gaps.folds])) - 1
        )

    @cached_property
    def clusters(self) -> np.ndarray:
        """Numbers the gaps, by the observation before each. Errors within one are far from independent."""

        def openings(fold: Fold) -> np.ndarray:
            given, brackets = fold.given, Brackets.of(fold.given, fold.query)
            anchor = np.where(brackets.before >= 0, brackets.before, brackets.after)
            return given.run[anchor] * (np.ptp(self.gaps.data.steps) + 1) + given.steps[anchor]

        return np.unique(np.concatenate([openings(fold) for fold in self.gaps.folds]), return_inverse=True)[1]

    @cached_property
    def reach(self) -> float:
        """The longest distance from an observation that is tested."""
        return max(float(Brackets.of(fold.given, fold.query).nearest.max()) for fold in self.gaps.folds)

    @cached_property
    def tested_steps(self) -> float:
        """The length of record that is hidden at some time."""
        runs = np.concatenate([fold.given.run[fold.query.rows] for fold in self.gaps.folds])
        return len(np.unique(self.steps + 1j * runs)) * self.gaps.data.spacing

    @cached_property
    def strata(self) -> np.ndarray:
        return np.concatenate([strata_of(fold.given, fold.query, self.gaps.unit) for fold in self.gaps.folds])

    def is_white(self, misses: np.ndarray) -> bool:
        """Whether misses in whole rows are unrelated from row to row, so that only the noise is left."""
        width = len(self.gaps.data.live)
        if len(misses) != width * (self.rows[-1] + 1) or len(misses) < 100 * width:
            return False
        return bool(abs(misses[width:] @ misses[:-width]) < 0.05 * (misses @ misses))

    def by_column(self, misses: np.ndarray) -> np.ndarray:
        """(column,) sums of squares."""
        return np.bincount(self.columns, misses**2, self.gaps.data.values.shape[1])
