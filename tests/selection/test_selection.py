"""Folds, blend, calibration and independence, on planted answers."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.signal import lfilter

from koopman_core.methods.interpolation import Linear, Mean
from koopman_core.selection.engine import answer
from koopman_core.selection.ensemble import Ensemble
from koopman_core.selection.estimator import Formula, Prediction
from koopman_core.selection.folds import future_gaps, moved_holes
from koopman_core.selection.independence import independent_blocks
from koopman_core.series.observations import Field, Observations, Query


def table(values):
    steps = np.arange(len(values), dtype=float)
    return Observations(values, steps, np.zeros(len(values), int), fields=(Field(0, 0, values.shape[1:]),))


@dataclass(frozen=True, eq=False)
class Oracle(Formula):
    """The truth, with errors of a planted size that it may own up to."""

    label: str
    answers: np.ndarray
    variance: np.ndarray | None = None

    @property
    def name(self):
        return self.label

    def predict(self, given, query):
        place = given.steps[query.rows].astype(int), query.columns
        return Prediction(self.answers[place], None if self.variance is None else self.variance[place])


def blended(truth, hidden, *oracles):
    given, query = table(np.where(hidden, np.nan, truth)), Query.where(hidden)
    return answer(given, query, lambda _: Ensemble((Mean(), Linear()), oracles), seed=0)[0], query


def related_noise(rng, shape):
    return 30 * (rng.standard_normal((shape[0], 1)) + rng.standard_normal(shape))


def test_hidden_entries_are_observed_and_shaped_like_the_holes():
    rng = np.random.default_rng(4)
    values = np.ones((400, 10))
    for start, sensor in zip(rng.integers(390, size=20), rng.integers(10, size=20), strict=True):
        values[start : start + 10, sensor] = np.nan
    mask = moved_holes(table(values), rng)
    assert np.isfinite(values[mask]).all()
    assert 7 < mask.sum() / (mask[1:] & ~mask[:-1]).sum() < 14


def test_a_rare_outage_is_hidden_in_every_fold_and_in_its_own_column():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((2000, 5)) < 0.2, np.nan, 1)
    values[100:160, 3] = np.nan
    for _ in range(5):
        missing = moved_holes(table(values), rng)[:, 3] | np.isnan(values[:, 3])
        missing[100:160] = False
        assert np.convolve(missing, np.ones(25)).max() == 25


def test_a_forecast_is_tested_on_values_that_it_neither_learned_nor_was_given():
    for fold in future_gaps(table(np.arange(200.0)[:, None])).folds:
        assert max(np.nanmax(fold.given.values), fold.training.values.max()) < fold.truth.min()


def test_each_column_weighs_the_estimators_by_their_precision_in_it():
    rng = np.random.default_rng(5)
    truth = related_noise(rng, (20_000, 2))
    hidden = np.eye(4, 2, dtype=bool)[rng.integers(4, size=len(truth))]
    errors = [np.array(sizes) * rng.standard_normal(truth.shape) for sizes in ([1, 2], [2, 1])]
    found, query = blended(truth, hidden, *(Oracle(f"{n}", truth + own) for n, own in enumerate(errors)))
    for column, expected in enumerate(([0.8, 0.2], [0.2, 0.8])):
        own = query.columns == column
        parts = np.column_stack([error[query][own] for error in errors])
        assert np.linalg.lstsq(parts, (found.mean - truth[query])[own])[0] == pytest.approx(
            expected, abs=0.05
        )


def test_the_band_recovers_a_planted_standard_deviation():
    rng = np.random.default_rng(6)
    truth, claim = related_noise(rng, (20_000, 2)), rng.uniform(1, 5, (20_000, 2))
    hidden = np.eye(4, 2, dtype=bool)[rng.integers(4, size=len(truth))]
    planted = claim * [0.1, 0.4]
    found, query = blended(
        truth, hidden, Oracle("o", truth + planted * rng.standard_normal(truth.shape), claim**2)
    )
    assert np.quantile(np.sqrt(found.variance) / planted[query], [0.02, 0.98]) == pytest.approx(1, rel=0.12)


def test_only_unrelated_columns_are_set_apart():
    rng = np.random.default_rng(7)
    red = lfilter([1], [1, -0.9], rng.standard_normal((1005, 4)), axis=0)
    echo, activity = red[:-5, 0], np.abs(red[5:, 0]) + 0.1 * rng.standard_normal(1000)
    values = np.column_stack([red[5:, :3], echo, activity, rng.standard_normal((1000, 2))])
    assert sorted(block.tolist() for block in independent_blocks(table(values))) == [
        [0, 3, 4],
        [1],
        [2],
        [5, 6],
    ]
