import numpy as np
import pytest

from koopman_core.study.ordering import attempt, cycle_frequency

TIMES = 0.5 * np.arange(90)
WAVE = np.exp(np.cos(np.arange(24) * np.pi / 12 - 2 * np.pi * 0.0731 * TIMES[:, None]))


def test_the_true_frequency_of_a_cycle():
    assert cycle_frequency(WAVE, TIMES) == pytest.approx(0.0731, rel=1e-5)


def test_wrong_truths_score_badly():
    assert attempt(WAVE, TIMES, 0.0731).phase_error < 1e-3 < 0.03 < attempt(WAVE, TIMES, 0.08).phase_error
    assert attempt(WAVE[:14], -TIMES[:14], np.nan).exact
    assert not attempt(WAVE[:14], np.roll(TIMES[:14], 3), np.nan).exact
