import numpy as np
import pytest

from koopman_core.study.metrics import relative_error, score


def test_scores_by_hand():
    found = score(np.array([2.0, 2.0, 1.0, 1.0]), np.array([1.0, 2.0, 0.0, 2.0]))
    expected = {"relative_l2": 3**0.5 / 3, "ewe_sum": 0.375, "ewe_median": 0.125, "ewe_max": 0.25}
    assert found == pytest.approx(expected | {"zeros_left_out": 1})


def test_the_held_out_error_is_relative_to_the_fluctuation():
    assert relative_error(np.array([101.0]), np.array([102.0]), 100.0) == 0.5


def test_a_diverged_estimate_has_an_infinite_error():
    found = score(np.array([np.nan, 1.0]), np.ones(2))
    assert found["relative_l2"] == found["ewe_max"] == np.inf
