import numpy as np
import pytest

import koopman_core as kc

RATES = np.array([-0.02 + 1j, 0.01 + 2.3j, -0.3])


def modes(times, sensors):
    rng = np.random.default_rng(0)
    shapes = rng.standard_normal((3, sensors)) + 1j * rng.standard_normal((3, sensors))
    return (np.exp(np.outer(times, RATES)) @ shapes).real


def distance(found, expected):
    return np.abs(np.subtract.outer(found, expected)).min(axis=0).max()


@pytest.mark.parametrize(("count", "sensors"), [(300, 1), (300, 3), (18, 1), (120, 3000), (5000, 2)])
def test_clean_modes_growth_and_decay_are_exact(count, sensors):
    dt = 30 / count if count > 20 else 0.5
    times = np.arange(count + 50) * dt
    values = modes(times, sensors)
    model = kc.HankelDMD().fit(values[:count], dt=dt)
    assert len(model.rates) == 5 and distance(model.rates, RATES) < 1e-8
    np.testing.assert_allclose(model.forecast(50), values[count:], atol=1e-8)
    np.testing.assert_allclose(model.predict([-0.3, 1.234]), modes([-0.3, 1.234], sensors), atol=1e-8)
    np.testing.assert_allclose(model.modes.sum(axis=0), values[0], atol=1e-8)


def test_many_weak_modes_survive_the_reduction_of_sensors():
    rng = np.random.default_rng(0)
    angles, sizes = np.linspace(0.2, 2.9, 10), np.r_[1, np.full(9, 1e-3)]
    shapes = sizes[:, None] * np.exp(2j * np.pi * rng.random((10, 20)))
    values = (np.exp(1j * np.outer(np.arange(250), angles)) @ shapes).real
    np.testing.assert_allclose(kc.HankelDMD().fit(values[:200]).forecast(50), values[200:], atol=1e-8)


def test_a_trend_is_continued():
    values = 0.01 * np.arange(250) + np.sin(0.3 * np.arange(250))
    model = kc.HankelDMD().fit(values[:200])
    np.testing.assert_allclose(np.r_[model.predict(np.arange(200)), model.forecast(50)], values, atol=1e-7)


def test_short_noisy_records_never_run_away():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        values = np.sin(np.arange(1 + seed % 3) - 0.157 * np.arange(30)[:, None])
        forecast = kc.HankelDMD().fit(values + 0.1 * rng.standard_normal(values.shape)).forecast(1000)
        assert np.abs(forecast).max() < 3, seed


def test_real_growth_under_noise_is_kept():
    steps = np.arange(400)
    values = np.exp(0.005 * steps) * np.sin(0.3 * steps) + 0.05 * np.random.default_rng(0).standard_normal(
        400
    )
    assert distance(kc.HankelDMD().fit(values).rates, [0.005 + 0.3j]) < 2e-4


def test_a_constant_sensor_does_not_pass_noise_for_signal():
    noisy = np.sin(0.3 * np.arange(300)) + 0.1 * np.random.default_rng(0).standard_normal(300)
    assert len(kc.HankelDMD().fit(np.c_[noisy, np.full(300, 2.0), noisy]).rates) == 3


@pytest.mark.parametrize("sensors", [1, 4, 100])
def test_agreement_with_pydmd_on_noisy_data(sensors):
    from pydmd import HankelDMD

    values = modes(np.arange(80) * 0.3, sensors) + 0.05 * np.random.default_rng(1).standard_normal(
        (80, sensors)
    )
    peer = HankelDMD(svd_rank=5, d=12).fit(values.T)
    assert distance(kc.HankelDMD(delays=12, rank=5).fit(values, scale="none").eigenvalues, peer.eigs) < 1e-8


def test_weights_of_pairs_count():
    model = kc.HankelDMD(rank=1).fit_pairs([1.0, 1.0], [0.2, 0.6], weights=[3, 1])
    assert model.eigenvalues == pytest.approx([0.3])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"delays": 99}, "101 consecutive"), ({"delays": 10**9}, "limit"), ({"rank": 0}, "at least 1")],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(kc.KoopmanError, match=message):
        kc.HankelDMD(**settings).fit(np.sin(np.arange(100)))
