import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.interpolate import PchipInterpolator

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory

X, T = np.linspace(0, 2 * np.pi, 32, endpoint=False), np.arange(200) * 0.05


def wave(t, x=X):
    return np.sin(x - np.pi * np.asarray(t)[:, None])


def lose(values, share, seed=0):
    lost = np.random.default_rng(seed).random(len(values)) < share
    lost[[0, -1]] = False
    given = values.copy()
    given[lost] = np.nan
    return given, lost


def error(result, truth, lost):
    return np.linalg.norm((result["data"].values - truth)[lost]) / np.linalg.norm(
        (truth - truth.mean(0))[lost]
    )


def test_shuffled_times_come_back_on_their_grid():
    kept = np.r_[199, np.random.default_rng(0).permutation(np.arange(1, 199))[:118], 0]
    result = kc.reconstruct(wave(T[kept]), T[kept])
    assert result.time.values == pytest.approx(T)
    assert np.abs(result["data"] - wave(T)).max() < 1e-9
    assert np.array_equal(result["data"][kept], wave(T[kept]))
    assert np.array_equal(result.data_filled[:, 0], ~np.isin(np.arange(200), kept))
    assert not result.data_std[kept].any()


def test_uneven_times_stay_unless_a_step_or_times_are_asked_for():
    t = np.sort(np.random.default_rng(0).uniform(0, 10, 80))
    assert np.array_equal(kc.reconstruct(wave(t), t).time, t)
    for options in ({"step": 0.1}, {"at": [-0.5, 3.3, 11]}):
        result = kc.reconstruct(wave(t), t, **options)
        assert np.abs(result["data"] - wave(result.time)).max() < 1e-8


def test_holes_and_absent_times_together_with_dead_and_constant_sensors():
    truth = wave(T) + 10
    truth[:, 3] = 0.1
    given, _ = lose(np.where(np.random.default_rng(0).random(truth.shape) < 0.3, np.nan, truth), 0.2)
    given[:, 5] = np.nan
    result = kc.reconstruct(given, T)
    values, seen = result["data"].values, np.isfinite(given)
    assert np.array_equal(values[seen], given[seen])
    assert np.isnan(values[:, 5]).all() and not result.data_filled[:, 5].any()
    assert (values[:, 3] == 0.1).all()
    assert np.nanmax(np.abs(values - truth)) < 1e-5


@pytest.mark.parametrize(
    "scale", [1e12, 1e-12, np.logspace(-6, 6, 32)[np.random.default_rng(0).permutation(32)]]
)
def test_units_do_not_matter(scale):
    given, _ = lose(wave(T) * scale, 0.5)
    assert np.abs(kc.reconstruct(given, T)["data"] / scale - wave(T)).max() < 1e-8


@pytest.mark.parametrize("dtype", ["float32", "complex64", "complex128"])
@pytest.mark.parametrize("sensors", [32, 6000])
def test_the_type_is_kept(dtype, sensors):
    truth = np.exp(1j * (np.linspace(0, 6, sensors) - np.pi * T[:, None]))
    truth = (truth if "complex" in dtype else truth.real).astype(dtype)
    result = kc.reconstruct(lose(truth, 0.5)[0])
    assert result["data"].dtype == dtype and result.data_std.dtype == truth.real.dtype
    assert np.abs(result["data"] - truth).max() < 1e-5


def test_layout_labels_and_runs_are_kept():
    phases = np.array([0.0, 1.0])[:, None, None, None]
    u = np.sin(np.arange(35).reshape(5, 7) + phases - 0.4 * np.arange(60)[:, None, None])
    dims, dates = ("member", "time", "y", "x"), pd.date_range("2001-01-01", periods=60, freq="MS")
    truth = xr.Dataset({"u": (dims, u, {"units": "m/s"}), "p": (dims, 1e5 * u**2, {"units": "Pa"})})
    truth = truth.assign_coords(time=dates, x=np.arange(7.0)).transpose("x", "member", "y", "time")
    result = kc.reconstruct(truth.drop_isel(time=[4, 5, 20, 33, 34, 35]), run="member")
    xr.testing.assert_allclose(result[["u", "p"]], truth, atol=1e-3)
    assert result.u.attrs == {"units": "m/s"} and result.p_std.attrs["units"] == "Pa"


def test_separate_runs_are_never_joined():
    runs = [wave(T[:80]), -wave(T[:50] + 0.3), wave(T[:4] + 1)]
    result = kc.reconstruct([lose(run, 0.3, 3)[0] for run in runs], dt=0.05)
    assert np.abs(result["data"] - np.concatenate(runs)).max() < 1e-6


@pytest.mark.parametrize("shape", [(100,), (60, 8), (40, 3000)])
def test_noise_has_no_skill_and_an_honest_band(shape):
    truth = np.random.default_rng(0).normal(size=shape)
    given, lost = lose(truth, 0.4)
    result = kc.reconstruct(given)
    assert "no skill over the mean" in result.attrs["reconstruction"]
    assert 0.88 < np.mean((np.abs(result["data"] - truth) < 1.96 * result.data_std)[lost]) < 0.995


def test_the_band_covers_a_noisy_field_and_the_fill_removes_noise():
    clean = np.exp(np.cos(np.linspace(0, 6, 100) - T[:, None] ** 1.4)) * np.exp(-0.1 * T[:, None])
    noisy = clean + 0.02 * np.random.default_rng(0).normal(size=clean.shape)
    given, lost = lose(noisy, 0.5)
    result = kc.reconstruct(given)
    assert 0.9 < np.mean((np.abs(result["data"] - noisy) < 1.96 * result.data_std)[lost]) < 0.98
    assert error(result, clean, lost) < 0.5 * error(kc.reconstruct(given, method="linear"), clean, lost)


def test_a_cycle_from_fewer_snapshots_than_it_has_harmonics():
    truth = 1 / (1.5 + np.sin(X - 0.217 * np.arange(150)[:, None]))
    given, lost = lose(truth, 0.86, 1)
    assert error(kc.reconstruct(given), truth, lost) < 0.03


def test_a_field_equation_is_found_in_an_exact_solution_of_burgers():
    x, t = np.linspace(0, 2 * np.pi, 128, endpoint=False), 0.1 * np.arange(80)[:, None]
    heat = 0.9 * np.exp(-0.2 * t)
    truth = 0.4 * heat * np.sin(x) / (1 + heat * np.cos(x))
    given, lost = lose(truth, 0.6)
    result = kc.reconstruct(given)
    assert error(result, truth, lost) < 1e-5


def test_outages_of_a_chaotic_record():
    truth = lorenz_trajectory(3000, 0.01, (-8, 8, 27))[1]
    lost = np.arange(len(truth)) % 400 // 60 == 3
    assert error(kc.reconstruct(np.where(lost[:, None], np.nan, truth)), truth, lost) < 1e-3


@pytest.mark.parametrize("method", ["optdmd", "fourier", "hankel", "dmd", "kriging"])
def test_named_methods_bridge_an_outage(method):
    lost = (T > 4) & (T < 5)
    result = kc.reconstruct(np.where(lost[:, None], np.nan, wave(T)), T, method=method)
    assert error(result, wave(T), lost) < 1e-4
    assert method in result.attrs["reconstruction"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 1e-12}, "larger --step"),
        ({"step": 0}, "positive"),
        ({"method": "magic"}, "choose from"),
        ({"method": "linear", "rank": 3}, "no setting rank"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(kc.KoopmanError, match=message):
        kc.reconstruct(wave(T), T, **options)


def test_compare_ranks_methods_on_hidden_snapshots():
    errors = kc.compare(lose(wave(T), 0.2)[0], T).set_index("method").error
    assert errors["auto"] < 1e-8 < errors["cubic"] < errors["linear"] < errors["mean"] == 1


@settings(max_examples=8, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(st.integers(0, 999), st.floats(-1e3, 1e3), st.floats(1e-3, 1e3))
def test_shifting_scaling_and_permuting_change_the_answer_only_as_they_should(seed, shift, factor):
    rng = np.random.default_rng(seed)
    given, lost = lose(np.cumsum(rng.normal(size=(50, 4)), axis=0), 0.3, seed)
    order = rng.permutation(4)
    plain = kc.reconstruct(given)
    moved = kc.reconstruct(factor * given[:, order] + shift, shift + factor * np.arange(50))
    assert np.array_equal(plain["data"][~lost], given[~lost])
    assert (moved["data"].values - shift) / factor == pytest.approx(plain["data"].values[:, order], abs=1e-3)
    assert moved.data_std.values / factor == pytest.approx(plain.data_std.values[:, order], abs=1e-3)


def test_amounts_are_never_filled_with_negative_values():
    truth = np.maximum(np.sin(0.3 * np.arange(150)[:, None] + [0, 1]), 0)
    assert kc.reconstruct(lose(truth, 0.4)[0], method="cubic")["data"].min() == 0


def test_compare_scores_hole_estimators_too():
    given = np.where(np.random.default_rng(0).random((60, 32)) < 0.2, np.nan, wave(T[:60]))
    errors = kc.compare(given).set_index("method").error
    assert errors["holes: blend"] < 1e-6 < errors["holes: linear"] < errors["holes: mean"]


def test_pchip_on_a_wide_record_is_scipy_s_for_each_sensor():
    truth = np.abs(wave(T[:30], np.linspace(0, 9, 3000)))
    given, lost = lose(truth + 1, 0.4)
    expected = PchipInterpolator(T[:30][~lost], given[~lost])(T[:30])
    np.testing.assert_allclose(kc.reconstruct(given, T[:30], method="pchip")["data"], expected, atol=1e-12)
