"""Planted answers that every method must find, with its default settings.

W is sin(x - pi t) on 32 points, at t = 0.05 k: frequency 0.5, no growth.
"""

import pickle
import re
import tracemalloc
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
import xarray as xr

import koopman_core as kc
from koopman_core.methods import METHODS, method_class

LEARNED = [name for name, (module, _) in METHODS.items() if module.startswith("learned.")]
DIRECT = [name for name in METHODS if name not in (*LEARNED, "spod")]
UNEVEN_TIMES = ["auto", "optdmd", "fourier"]
KERNEL = ["kedmd", "resdmd"]

T = 0.05 * np.arange(200)
AFTER = 0.05 * np.arange(200, 250)

every_method = pytest.mark.parametrize("name", DIRECT)


def wave(times=T, sensors=32):
    return np.sin(np.linspace(0, 2 * np.pi, sensors, endpoint=False) - np.pi * times[:, None])


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def fit(name, *data, **reading):
    return method_class(name)().fit(*data, **reading)


@cache
def of_wave(name):
    return fit(name, wave(), times=T)


def tolerance(name):
    """A kernel only approximates a linear function, and a network is only trained so far."""
    return 5e-2 if name in LEARNED else 1e-3 if name in KERNEL else 1e-6


def assert_finds_wave(name, model, time_unit=1.0):
    """The strongest oscillation is the wave, and nothing grows."""
    rates = model.rates / time_unit
    strongest = rates[np.abs(rates.imag) > 0.1][0]
    assert abs(complex(strongest.real, abs(strongest.imag)) - np.pi * 1j) < tolerance(name)
    assert rates.real.max() < tolerance(name)


def assert_close(name, actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance(name))


@every_method
def test_the_wave_is_found_verified_and_continued(name):
    model = of_wave(name)
    assert_finds_wave(name, model)
    assert model.residuals[0] < 0.01
    assert model.spectrum_table().frequency[0] == pytest.approx(0.5, abs=tolerance(name))
    assert_close(name, model.forecast(50), wave(AFTER))
    assert_close(name, model.predict(T[::7]), wave(T[::7]))
    assert_close(name, model.eigenvalues**3 @ model.modes, wave()[3])


@every_method
def test_a_forecast_starts_after_its_origin_and_reads_nothing_later(name):
    assert_close(name, of_wave(name).forecast(50, start=wave()[:113]), wave(T[113:163]))


@every_method
def test_random_times_in_any_order_are_fitted_or_refused(name):
    times = np.random.default_rng(0).uniform(0, 10, 120)
    if name in UNEVEN_TIMES:
        assert_finds_wave(name, fit(name, wave(times), times=times))
    else:
        with pytest.raises(kc.KoopmanError, match="optdmd"):
            fit(name, wave(times), times=times)


@every_method
def test_no_pair_spans_a_gap_between_bursts(name):
    starts = np.cumsum(np.random.default_rng(0).integers(5, 20, 20))
    times = 0.05 * (starts[:, None] + np.arange(3)).ravel()
    assert_finds_wave(name, fit(name, wave(times), times=times))


@every_method
def test_no_pair_spans_two_runs_and_a_short_run_does_no_harm(name):
    runs = [wave(T[:90]), wave(T[7:10]), wave(T[25:125])]
    model = fit(name, runs, dt=0.05)
    assert_finds_wave(name, model)
    assert_close(name, model.forecast(5), wave(T[125:130]))


@every_method
@pytest.mark.parametrize(
    ("times", "unit", "length"),
    [
        (1000 * T, "", 1e-3),
        (1e6 + T, "", 1),
        (np.datetime64("2020-01-01") + np.arange(200), "days", 0.05),
        ((np.datetime64("2000-01") + np.arange(200)).astype("M8[D]"), "months", 0.05),
    ],
    ids=["milliseconds", "jitter", "dates", "months"],
)
def test_frequencies_are_in_the_record_s_unit(name, times, unit, length):
    model = fit(name, wave(), times=times)
    assert model.time_unit == unit
    assert_finds_wave(name, model, length)


@every_method
def test_holes_are_filled_before_the_fit(name):
    model = fit(name, np.where(noise(200, 32) > 0.5, np.nan, wave()), times=T)
    assert_finds_wave(name, model)
    assert_close(name, model.forecast(50), wave(AFTER))
    assert "missing values" in model.notes[0]


@every_method
def test_a_missing_sensor_stays_missing_and_a_constant_one_constant(name):
    values = wave(np.r_[T, AFTER])
    values[:, 3], values[:, 9] = np.nan, 7.0
    assert_close(name, fit(name, values[:200], times=T).forecast(50), values[200:])


@every_method
def test_a_repeated_time_is_merged_or_named(name):
    times = np.r_[T, T[50]]
    values = wave(times)
    assert_finds_wave(name, fit(name, values, times=times))
    values[-1] += 1
    with pytest.raises(kc.KoopmanError, match=r"2\.5"):
        fit(name, values, times=times)


@every_method
def test_a_repeated_snapshot_makes_nothing_grow(name):
    values = wave()
    values[101] = values[100]
    assert np.abs(fit(name, values, times=T).eigenvalues).max() < 1 + 1e-4


@every_method
@pytest.mark.parametrize(
    "values",
    [1e12 * wave(), 1e-12 * wave(), wave().astype("f4"), wave() * np.logspace(-6, 6, 32)],
    ids=["huge", "tiny", "float32", "units"],
)
def test_scale_and_precision_change_no_eigenvalue(name, values):
    model = fit(name, values, times=T)
    assert_finds_wave(name, model)
    assert model.forecast(1).dtype == values.dtype


@every_method
def test_complex_data_stays_complex_and_keeps_its_direction(name):
    values = np.exp(1j * (np.arange(5) + np.pi * np.r_[T, AFTER][:, None]))
    model = fit(name, values[:200], times=T)
    assert_close(name, model.rates[0], np.pi * 1j)
    assert_close(name, model.forecast(50), values[200:])


@every_method
def test_real_data_stays_real_and_keeps_pairs_whole(name):
    model = fit(name, wave(sensors=5) + 0.05 * noise(200, 5), times=T)
    assert np.isrealobj(model.forecast(3))
    assert np.abs(model.eigenvalues[:, None] - model.eigenvalues.conj()).min(axis=1).max() < 1e-8


@every_method
@pytest.mark.parametrize("shape", [1.0, np.sin(np.arange(32))], ids=["one sensor", "standing wave"])
def test_delays_are_chosen_when_a_snapshot_is_not_a_state(name, shape):
    model = fit(name, np.multiply.outer(np.cos(np.pi * T), shape), times=T)
    assert_finds_wave(name, model)
    assert_close(name, model.forecast(50), np.multiply.outer(np.cos(np.pi * AFTER), shape))


@every_method
def test_a_short_noisy_record_has_a_bounded_forecast(name):
    assert np.abs(fit(name, wave(T[:30]) + 0.1 * noise(30, 32)).forecast(500)).max() < 3


@every_method
@pytest.mark.parametrize("shape", [(60, 300), (600, 2)], ids=["wide", "long"])
def test_noise_is_never_verified(name, shape):
    model = fit(name, noise(*shape))
    assert not np.any(model.residuals[np.abs(model.eigenvalues.imag) > 1e-8] < 0.3)
    if name == "auto":
        assert "no skill over the mean" in " ".join(model.notes)


@every_method
def test_too_high_a_rank_is_explained_and_two_snapshots_are_refused(name):
    notes = " ".join(method_class(name)(rank=50).fit(wave(sensors=5)).notes)
    assert int(re.search(r"[Rr]ank (\d+): \w+", notes)[1]) < 50
    with pytest.raises(kc.KoopmanError, match="snapshots"):
        fit(name, wave(T[:2]))


@every_method
def test_permuting_sensors_changes_neither_order_nor_phase(name):
    values = wave(sensors=8) + np.roll(wave(2.5 * T, 8), 1, axis=1) * np.cos(np.arange(8))
    order = np.random.default_rng(0).permutation(8)
    plain, permuted = fit(name, values), fit(name, values[:, order])
    assert_close(name, permuted.eigenvalues[:4], plain.eigenvalues[:4])
    assert_close(name, permuted.modes[:4], plain.modes[:4, order])


@every_method
def test_a_grid_comes_back_in_its_layout(name):
    field = xr.DataArray(wave(np.r_[T, AFTER], 35).reshape(250, 5, 7), dims=("t", "y", "x"))
    field = field.assign_coords(t=np.r_[T, AFTER]).transpose("x", "y", "t")
    forecast = fit(name, field[..., :200]).forecast(50)
    xr.testing.assert_allclose(forecast, field[..., 200:], atol=tolerance(name))


@every_method
def test_a_square_matrix_without_time_labels_names_the_option(name):
    with pytest.raises(kc.KoopmanError, match="time.axis"):
        fit(name, xr.DataArray(wave(T[:32])))


@every_method
@pytest.mark.parametrize(("count", "sensors"), [(20_000, 3), (100, 20_000)], ids=["long", "wide"])
def test_no_array_is_square_in_the_long_dimension(name, count, sensors):
    times = 0.05 * np.arange(count)
    values = wave(times, sensors)
    tracemalloc.start()
    try:
        model = fit(name, values, times=times)
        model.forecast(2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 20_000**2 / 10
    assert_finds_wave(name, model)


@every_method
@pytest.mark.parametrize("route", ["file", "pickle", "file and pickle"])
def test_a_saved_model_predicts_identically(name, route, tmp_path):
    model = loaded = of_wave(name)
    if "file" in route:
        model.save(tmp_path / "model.nc")
        loaded = kc.load(tmp_path / "model.nc")
    if "pickle" in route:
        loaded = pickle.loads(pickle.dumps(loaded))
    np.testing.assert_array_equal(loaded.forecast(50, return_std=True), model.forecast(50, return_std=True))
    np.testing.assert_array_equal(loaded.predict(T + 0.01), model.predict(T + 0.01))
    assert loaded.spectrum_table().equals(model.spectrum_table())
    assert loaded.notes == model.notes


@pytest.mark.skipif(find_spec("jax") is None, reason="needs the extra 'learned'")
@pytest.mark.parametrize("name", LEARNED)
def test_a_learned_method_continues_one_sensor_and_saves(name, tmp_path):
    """Training is slow, so one fit stands for scale, units, delays, layout and saving."""
    signal = xr.DataArray(1e6 * wave(np.r_[T, AFTER], 1), {"time": 1000 * np.r_[T, AFTER], "site": ["a"]})
    model = fit(name, signal[:200])
    xr.testing.assert_allclose(model.forecast(50), signal[200:], atol=1e6 * tolerance(name))
    if name != "deep-havok":  # it has no eigenvalues
        assert_finds_wave(name, model, 1e-3)
    model.save(tmp_path / "model.nc")
    xr.testing.assert_identical(kc.load(tmp_path / "model.nc").forecast(50), model.forecast(50))
    xr.testing.assert_identical(pickle.loads(pickle.dumps(model)).forecast(50), model.forecast(50))
    with pytest.raises(kc.KoopmanError, match="snapshots"):
        fit(name, signal[:2])
