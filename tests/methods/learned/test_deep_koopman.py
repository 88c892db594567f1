from dataclasses import replace

import numpy as np
import pytest

import koopman_core as kc
from koopman_core.methods.learned.deep_koopman import softmax_likelihood
from koopman_core.methods.learned.frequency_search import loss_curve
from koopman_core.methods.learned.network import random_layer
from koopman_core.methods.learned.oscillator_choice import searched
from koopman_core.methods.learned.oscillators import Oscillators, Record, on_circle


def tone(steps, period, phase=0.0):
    return np.sin(2 * np.pi * steps / period + phase)


@pytest.mark.parametrize(("period", "noise"), [(24.37, 0), (61.9, 0), (9.43, 0.1)])
def test_pulses_at_a_period_that_is_no_whole_number(period, noise, relative_error):
    x = tone(np.arange(2000), period) ** 17
    record = x[:1000] + noise * x.std() * np.random.default_rng(0).standard_normal(1000)
    model = kc.DeepKoopman().fit(record)
    assert relative_error(model.forecast(1000), x[1000:]) < 0.05
    assert np.abs(model.dynamics.frequencies) == pytest.approx([2 * np.pi / period], rel=1e-4)
    assert relative_error(model.forecast(50, start=x[:1500]), x[1500:1550]) < 0.05
    # The binomial expansion gives each of exp(±iθ) the amplitude C(17, 8) / 2¹⁷.
    assert model.amplitudes[:2] == pytest.approx(24310 / 2**17, rel=0.02)


def test_two_oscillators_that_multiply(relative_error):
    steps = np.arange(1300)
    x = np.exp(tone(steps, 24.37)) * tone(steps, 37.9)
    assert relative_error(kc.DeepKoopman(rank=2).fit(x[:1000]).forecast(300), x[1000:]) < 0.01


def test_uneven_times_and_an_absent_fundamental(relative_error):
    def signal(times):
        return tone(times, 40.2 / 2) + tone(times, 40.2 / 3, 1)

    times = np.sort(np.random.default_rng(0).uniform(0, 1000, 1000))
    later = np.linspace(1000, 2000, 300)
    assert relative_error(kc.DeepKoopman().fit(signal(times), times).predict(later), signal(later)) < 0.01


def test_each_run_has_its_own_phase(relative_error):
    first, last = (tone(np.arange(700), 17.3, phase) ** 5 for phase in (0.4, 2.9))
    model = kc.DeepKoopman().fit([first[:500], last[:500]])
    assert relative_error(model.forecast(200), last[500:]) < 1e-3
    assert relative_error(model.predict(np.arange(500, 700)), first[500:]) < 1e-3


@pytest.fixture
def fitted_pulses():
    steps = np.arange(-100.0, 100.0)
    record = Record(tone(steps, 24)[:, None] ** 17, steps, np.zeros(200, int))
    layer = random_layer(np.random.default_rng(0), on_circle(steps[:, None]), 12, 0.7)
    return Oscillators(np.array([2 * np.pi / 24]), np.array([[0.3]]), layer, np.zeros((15, 1))).solved(
        record
    ), record


def test_the_loss_curve_equals_brute_force(fitted_pulses):
    model, record = fitted_pulses
    grid, losses = loss_curve(model, record, 0)
    direct = [
        replace(model, frequencies=np.array([frequency])).error(record) ** 2 for frequency in grid[::97]
    ]
    np.testing.assert_allclose(losses[::97], direct, atol=1e-10)


def test_the_global_search_leaves_a_wrong_frequency(fitted_pulses):
    model, record = fitted_pulses
    found = searched(replace(model, frequencies=np.array([1.9])), 0, record, record)
    assert found.frequencies == pytest.approx(model.frequencies, rel=1e-3)


def test_the_softmax_likelihood_shows_only_relative_errors():
    observed = np.arange(12.0).reshape(4, 3)
    for offset in (0, 1000):
        np.testing.assert_allclose(softmax_likelihood(observed, observed + offset), 1 / 12)
    np.testing.assert_allclose(softmax_likelihood([0, 0], [0, 1]), np.array([np.e, 1]) / (np.e + 1))
