import numpy as np
import pytest

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory


def two_tones(t):
    return np.sin(2 * np.pi * t / 24) + np.sin(2 * np.pi * t / 33)


def test_fourier_forecasts_two_tones_to_rounding():
    t = np.arange(5000.0)
    assert np.abs(kc.Fourier().fit(two_tones(t[:3500])).forecast(1500) - two_tones(t[3500:])).max() < 1e-8


def test_fourier_frequency_error_is_near_the_cramer_rao_bound():
    t, rng, misses = np.arange(3500.0), np.random.default_rng(0), []
    for _ in range(12):
        angles = kc.Fourier().fit(two_tones(t) + 0.2 * rng.normal(size=len(t))).rates.imag[:4]
        misses += list(np.sort(angles)[2:] - 2 * np.pi / np.array([33, 24]))
    assert np.sqrt(np.mean(np.square(misses))) < 1.4 * np.sqrt(24 * 0.2**2 / 3500**3)


@pytest.mark.parametrize("method", ["OptDMD", "Auto"])
@pytest.mark.parametrize("even", [True, False])
def test_rates_of_decaying_and_growing_modes_from_one_sensor(method, even):
    rates = np.array([0, -0.8, -0.3 + 4j, -0.3 - 4j, 0.05 + 7.3j, 0.05 - 7.3j, 4.6j, -4.6j])
    t = np.arange(200) * 0.05 if even else np.random.default_rng(0).uniform(0, 10, 120)

    def signal(t):
        return (np.exp(np.outer(t, rates)) @ [2, 1, 0.5, 0.5, 0.2j, -0.2j, 0.05, 0.05]).real

    model = getattr(kc, method)().fit(signal(t), times=t)
    assert len(model.rates) == 8
    assert np.abs(model.rates[:, None] - rates).min(axis=0).max() < 1e-7
    assert np.abs(model.forecast(50) - signal(t.max() + model.dt * np.arange(1, 51))).max() < 1e-6
    assert model.residuals.max() < 1e-6


def test_uneven_times_resolve_a_frequency_past_half_the_typical_rate():
    t = np.sort(np.random.default_rng(1).uniform(0, 100, 100))
    angle = 1.2 * np.pi / np.median(np.diff(t))
    assert kc.OptDMD().fit(np.exp(1j * angle * t), times=t).rates == pytest.approx([1j * angle])


@pytest.mark.parametrize("shape", [(200,), (1000,), (30, 32), (200, 3)])
def test_noise_has_no_modes(shape):
    model = kc.Auto().fit(np.random.default_rng(2).normal(size=shape))
    assert model.eigenvalues == pytest.approx([1])
    assert "no skill over the mean" in " ".join(model.notes)


def test_auto_turns_to_a_nonlinear_model_for_chaos():
    _, states = lorenz_trajectory(3050, 0.01, (-8, 8, 27))
    assert np.abs(kc.Auto().fit(states[:3000]).forecast(50) - states[3000:3050]).max() < 0.1


def test_growth_is_forecast_from_a_short_record_only_if_it_is_exact():
    assert np.abs(kc.Auto().fit(np.array([0, 0, 0, 1.0])).forecast(20)).max() < 2
    assert kc.Auto().fit(1.5 ** np.arange(8)).forecast(3) == pytest.approx(1.5 ** np.arange(8, 11))
