import numpy as np
import pytest
import xarray as xr

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.numerics.delay_bases import sampled_generator
from koopman_core.numerics.hankel import (
    Hankel,
    autocorrelation,
    hankel_svd,
    oriented,
    svd_by_gram,
    svd_by_qr,
    svd_by_sketch,
)

SUPERDIAGONAL = [5.1, 10.0, 13.5, 19.0, 23.2, 29.1, 33.5, 39.5, 44.0, 50.1, 54.5, 60.7, 65.1]


@pytest.fixture(scope="module")
def state():
    return lorenz_trajectory()[1]


@pytest.fixture(scope="module")
def x(state):
    return state[:, 0].copy()


@pytest.fixture(scope="module")
def model(x):
    return kc.HAVOK(delays=100, rank=15).fit(x, dt=0.001)


@pytest.fixture(scope="module")
def exact(x):
    return svd_by_qr(Hankel.of(x, 100)).singular_values[:15]


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def correct_values(values, exact):
    return np.append(np.abs(values[:15] / exact - 1) < 0.01, False).argmin()


def test_lorenz_has_the_banded_matrix(model):
    matrix = model.A
    np.testing.assert_allclose(np.diag(matrix, 1), SUPERDIAGONAL, rtol=0.04)
    assert model.B[-1] == pytest.approx(71.3, rel=0.04)
    assert error(-matrix.T, matrix) < 0.03
    assert error(np.diag(np.diag(matrix, 1), 1) + np.diag(np.diag(matrix, -1), -1), matrix) < 0.03
    for rates in (model.rates, np.linalg.eigvals(matrix)):
        np.testing.assert_allclose(np.sort(rates.imag)[7:], [2.95, 11.1, 21.3, 34.6, 51.4, 72.8, 101.5], 0.06)
        assert np.abs(rates.real).max() < 0.2


def test_the_analytic_generator_matches_the_regression(model, x):
    svd = hankel_svd(Hankel.of(x, 100), 15)
    sizes = svd.singular_values[:14]
    generator = sampled_generator(oriented(svd.basis[:, :14], 100)[:, None], 0.001) * sizes / sizes[:, None]
    np.testing.assert_allclose(np.diag(generator, 1), np.diag(model.A, 1), rtol=1e-3)


def test_the_forcing_is_intermittent_and_precedes_lobe_switches(model, x):
    statistics = model.forcing_statistics()
    leading = model.coordinates[:, 0] - model.coordinates[:, 0].mean()
    assert statistics.excess_kurtosis > 15
    assert np.mean(leading**4) / leading.var() ** 2 - 3 == pytest.approx(-0.8, abs=0.1)
    assert 0.09 < statistics.active_share < 0.12
    warned = np.convolve(model.forcing**2 > 4e-6, np.ones(250))[: len(model.forcing)] > 0
    switches = np.flatnonzero(np.diff(np.sign(x[50:-49])))
    assert warned[switches].mean() > 0.75 and warned.mean() < 0.36


def test_replay_follows_the_record_and_a_forecast_cannot(model, x):
    replay = model.replay()
    assert replay.shape == x.shape
    assert np.corrcoef(replay[:50_000], x[:50_000])[0, 1] > 0.999
    assert error(replay, x) < 0.04
    assert abs(np.corrcoef(model.forecast(50_000, start=x[:100]), x[100:50_100])[0, 1]) < 0.2


def test_a_forecast_reads_only_the_last_window(x):
    half = kc.HAVOK(delays=40, rank=11).fit(x[:100_000:10])
    forecast = half.forecast(500)
    np.testing.assert_array_equal(forecast, half.forecast(500, start=x[99_600:100_000:10]))
    assert error(forecast[:3], x[100_000:100_030:10]) < 0.1 < 0.5 < error(forecast, x[100_000:105_000:10])


def test_each_route_keeps_the_digits_that_it_should(x, exact):
    hankel = Hankel.of(x, 100)
    chosen = hankel_svd(hankel, 15)
    assert exact[14] / exact[0] == pytest.approx(3e-13, rel=0.2)
    assert chosen.route == "sketch"
    np.testing.assert_allclose(chosen.singular_values[:15], exact, rtol=1e-4)
    assert 8 <= correct_values(svd_by_gram(hankel).singular_values, exact) <= 10
    lags = np.abs(np.subtract.outer(np.arange(100), np.arange(100)))
    toeplitz = np.linalg.svd(autocorrelation(x[:, None], 100)[lags] * len(x), compute_uv=False)
    assert correct_values(np.sqrt(toeplitz), exact) <= 3


def test_rounding_and_noise_hide_the_weak_directions(x):
    x = x[:40_000]
    exact = svd_by_qr(Hankel.of(x, 100)).singular_values[:15]
    noise = np.random.default_rng(0).standard_normal(len(x))
    for values, expected in [(x.astype("f4").astype(float), 10), (x + 1e-6 * noise, 9)]:
        assert (
            abs(correct_values(hankel_svd(Hankel.of(values, 100), 15).singular_values, exact) - expected) <= 1
        )
    noisy = Hankel.of(x + 0.01 * noise, 100)
    assert svd_by_sketch(noisy, 15) is None
    chosen = hankel_svd(noisy, 15)
    assert chosen.route == "autocorrelation"
    np.testing.assert_allclose(chosen.singular_values, svd_by_qr(noisy).singular_values, rtol=1e-7)


def test_the_default_rank_keeps_the_fifteenth_direction(x):
    assert len(kc.HAVOK(delays=100).fit(x[:40_000]).singular_values) == 15


def test_agreement_with_pydmd(x):
    from pydmd import HAVOK

    values, times = x[:50_000:10], np.arange(5000) * 0.01
    peer = HAVOK(svd_rank=7, delays=30).fit(values, times)
    ours = kc.HAVOK(delays=30, rank=7).fit(values, times=times)
    np.testing.assert_allclose(ours.singular_values, peer.singular_vals[:7], rtol=1e-8)
    np.testing.assert_allclose(np.abs(ours.coordinates), np.abs(peer.linear_dynamics), atol=1e-8)
    np.testing.assert_allclose(np.abs(ours.forcing), np.abs(peer.forcing[:, 0]), atol=1e-8)
    assert error(ours.replay(), values) < 1.2 * error(peer.reconstructed_data, values)


@pytest.mark.parametrize("settings", [{}, {"rank": 4}, {"rank": 5}, {"delays": 30, "rank": 15}])
@pytest.mark.parametrize("dt", [0.05, 0.9])
def test_tones_spend_nothing_on_forcing(settings, dt):
    times = np.arange(550) * dt
    values = np.sin(times) + 0.5 * np.cos(2.3 * times)
    model = kc.HAVOK(**settings).fit(values[:500], dt=dt)
    for rates in (model.rates, np.linalg.eigvals(model.A)):
        np.testing.assert_allclose(rates[np.argsort(rates.imag)], [-2.3j, -1j, 1j, 2.3j], atol=1e-8)
    assert not model.forcing.any() and not model.B.any()
    np.testing.assert_allclose(np.r_[model.replay(), model.forecast(50)], values, atol=1e-8)


def test_finely_sampled_noisy_tones_spend_nothing_on_forcing():
    steps = np.arange(20_000)
    noise = 0.1 * np.random.default_rng(0).standard_normal(len(steps))
    model = kc.HAVOK().fit(np.sin(0.01 * steps) + 0.5 * np.sin(0.0237 * steps) + noise)
    np.testing.assert_allclose(np.sort(model.rates.imag), [-0.0237, -0.01, 0.01, 0.0237], rtol=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_coordinates_of_noise_do_not_destabilise_the_model(seed):
    times = np.arange(450) * 0.05
    values = np.sin(times) + 0.1 * np.random.default_rng(seed).standard_normal(450)
    model = kc.HAVOK(delays=40, rank=15).fit(values, dt=0.05)
    assert np.abs(model.rates - 1j).min() < 0.05
    assert max(np.abs(model.forecast(1000)).max(), np.abs(model.replay()).max()) < 3


def test_several_sensors_replay_in_their_layout(state):
    field = xr.DataArray(state[:20_000].T, {"axis": list("xyz"), "time": np.arange(20_000) * 0.001})
    replay = kc.HAVOK(delays=50, rank=15).fit(field).replay()
    xr.testing.assert_allclose(replay.time, field.time)
    assert replay.dims == field.dims
    assert error(replay, field) < 0.02
    assert kc.HAVOK(delays=50, rank=15, forcings=1).fit(field).forcing.shape == (19_951,)


def test_each_run_and_stretch_replays_from_its_own_start(x):
    runs = [x[:20_000], x[50_000:50_050], x[100_000:120_000]]
    times = [np.arange(20_000), np.arange(50), np.r_[0:20_000]]
    runs[2], times[2] = (np.delete(part, slice(9000, 9500)) for part in (runs[2], times[2]))
    first, short, broken = kc.HAVOK(delays=100, rank=15).fit(runs, times=times).replay()
    assert error(first, runs[0]) < 0.1 and error(broken, runs[2]) < 0.1
    assert short.shape == (50,) and np.isnan(short).all()


def test_complex_records_replay(state):
    values = state[:20_000, 0] + 1j * state[:20_000, 1]
    assert error(kc.HAVOK(delays=100, rank=13).fit(values).replay(), values) < 0.2
