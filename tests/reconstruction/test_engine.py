"""What the engine promises: more data helps, size makes no cliff, and bands are honest."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.methods import kriging, smooth_spectra


def red_noise(rng, count, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(count + 500))[500:]


def weather(seed, count=360):
    rng, hours = np.random.default_rng(seed), np.arange(count)
    warmth = 5 * np.sin(2 * np.pi * hours / 24) + 2 * red_noise(rng, count, 0.9)
    values = np.column_stack([15 + warmth, 70 - 2 * warmth, 1013 + 6 * red_noise(rng, count, 0.995)])
    return values + [0.2, 2, 0.1] * rng.standard_normal(values.shape)


def fill(truth, hidden, **options):
    result = kc.reconstruct(np.where(hidden, np.nan, truth), **options)
    return result["data"].values, result.data_std.values


def error(values, truth, hidden):
    hidden = np.broadcast_to(hidden, truth.shape)
    return np.linalg.norm((values - truth)[hidden]) / np.linalg.norm((truth - truth.mean(axis=0))[hidden])


@pytest.mark.parametrize("share", ["one coordinate", "a tenth of the entries"])
def test_what_is_observed_inside_a_chaotic_outage_does_no_harm(share):
    truth, outage = lorenz_trajectory(2500, 0.01, (-8, 8, 27))[1], np.arange(2500) % 400 // 60 == 3
    lost = (
        [True, True, False]
        if share == "one coordinate"
        else np.random.default_rng(0).random(truth.shape) < 0.9
    )
    hidden = outage[:, None] & lost
    assert error(fill(truth, hidden)[0], truth, hidden) < 1e-5


def test_one_sensor_seen_in_lost_snapshots_does_not_spoil_a_cycle():
    truth = 1 / (1.5 + np.sin(np.linspace(0, 6, 32) - 0.217 * np.arange(150)[:, None]))
    lost = (np.random.default_rng(1).random(150) < 0.6)[:, None]
    hidden = lost & (np.arange(32) > 0)
    assert (
        error(fill(truth, hidden)[0], truth, hidden) < 3 * error(fill(truth, lost)[0], truth, hidden) + 1e-6
    )


@pytest.mark.parametrize("sensors", [12, 13, 60])
def test_a_lagging_sensor_is_found_among_any_number(sensors):
    source = np.random.default_rng(sensors).standard_normal((405, sensors))
    truth, hidden = source[5:].copy(), np.zeros((400, sensors), bool)
    truth[:, 1], hidden[100:140, 1] = source[:-5, 0], True
    assert error(fill(truth, hidden)[0], truth, hidden) < 1e-3


@pytest.mark.parametrize("rows", [130, 150, kriging.LARGEST_SYSTEM])
def test_one_more_observed_row_makes_no_cliff(rows):
    steps = np.arange(2 * rows + 20)
    truth = np.tanh(2 * np.sin(np.linspace(0, 6, 20) - 0.31 * steps[:, None]))
    truth += 0.02 * np.random.default_rng(0).standard_normal(truth.shape)
    order = np.r_[0, steps[-1], 1 + np.random.default_rng(1).permutation(len(steps) - 2)]
    fewer, more = (~np.isin(steps, order[:count])[:, None] for count in (rows - 1, rows + 1))
    assert error(fill(truth, more)[0], truth, more) == pytest.approx(
        error(fill(truth, fewer)[0], truth, more), rel=0.05
    )


def test_sensor_spectra_take_more_sensors_than_one_group_holds(monkeypatch):
    rng = np.random.default_rng(0)
    truth = np.column_stack([red_noise(rng, 120, 0.9) for _ in range(3)]) @ rng.standard_normal((3, 40))
    truth += 0.5 * rng.standard_normal(truth.shape)
    hidden = rng.random(truth.shape) < 0.3
    whole = error(fill(truth, hidden)[0], truth, hidden)
    monkeypatch.setattr(smooth_spectra, "MOST_COMPONENTS", 39)
    assert error(fill(truth, hidden)[0], truth, hidden) == pytest.approx(whole, rel=0.03)


@pytest.mark.parametrize("kind", ["absent", "holes", "future"])
def test_columns_of_noise_cost_the_others_little(kind):
    rng, truth, hours = np.random.default_rng(1), weather(0)[:, :2], np.arange(360)[:, None]
    wider = np.column_stack([truth, rng.standard_normal(360), *(red_noise(rng, 360, 0.9) for _ in range(2))])
    hidden = {"absent": hours % 70 > 60, "holes": rng.random(wider.shape) < 0.2, "future": hours >= 340}[kind]
    alone, together = fill(truth, hidden[:, :2])[0], fill(wider, hidden)[0][:, :2]
    assert error(together, truth, hidden[:, :2]) < 1.05 * error(alone, truth, hidden[:, :2])


def test_expected_errors_are_each_column_s_own_in_its_units():
    hidden = (np.arange(360) % 5 == 2)[:, None]
    truth = weather(1) * [1, 1e3, 1e-3]
    table = pd.DataFrame(np.where(hidden, np.nan, truth), columns=["warmth", "damp", "pressure"])
    result, scores = kc.reconstruct(table), kc.compare(table).set_index("method")
    actual = np.sqrt(np.mean((result["data"].values - truth)[hidden[:, 0]] ** 2, axis=0))
    stated = result.attrs["reconstruction"].split("linear interpolation): ")[1].rstrip(".").split("; ")
    for name, measured, words in zip(table, actual, stated, strict=True):
        assert words.split()[0] == name and float(words.split()[1]) == pytest.approx(measured, rel=0.3)
        assert scores.loc["auto", f"rmse {name}"] == pytest.approx(measured, rel=0.3)
        assert scores.loc["auto", f"rmse {name}"] < scores.loc["mean", f"rmse {name}"]


def test_a_wide_variable_s_expected_error_is_in_its_units_too():
    rng = np.random.default_rng(0)
    wave = np.sin(np.linspace(0, 9, 3000) - 0.4 * np.arange(60)[:, None])
    noise = {"u": 0.1, "p": 30.0}
    data = xr.Dataset(
        {
            n: (("time", "x"), 10 * s * wave + s * rng.standard_normal(wave.shape), {"units": n})
            for n, s in noise.items()
        }
    )
    summary = kc.reconstruct(data.where(data.time % 5 != 2)).attrs["reconstruction"]
    for words in summary.split("linear interpolation): ")[1].split("; "):
        assert float(words.split()[1]) == pytest.approx(noise[words.split()[0]], rel=0.2)


def test_the_band_of_one_outage_in_noisy_tones_is_as_wide_as_the_noise():
    hours, widths, covered = np.arange(240), [], []
    for seed in range(4):
        rng, hidden = np.random.default_rng(seed), abs(hours - 130) <= 18
        truth = np.sin(0.5 * hours) + 0.4 * np.sin(0.24 * hours) + 0.08 * rng.standard_normal(240)
        values, std = fill(truth, hidden)
        widths.append(std[hidden].mean())
        covered += list((np.abs(values - truth) < 1.96 * std)[hidden])
    assert np.median(widths) < 1.5 * 0.08
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("count", [6, 10])
def test_the_band_of_a_tiny_random_walk_covers(count):
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        truth, hidden = rng.standard_normal(count).cumsum(), np.arange(count) == rng.integers(1, count - 1)
        values, std = fill(truth, hidden)
        covered += list((np.abs(values - truth) < 1.96 * std)[hidden])
    assert 0.9 <= np.mean(covered) < 1


@pytest.mark.parametrize(
    ("column", "unseen"), [(2, np.arange(360) < 330), (1, np.arange(360) % 24 > 0)], ids=["late", "daily"]
)
def test_the_band_knows_what_a_sensor_never_showed(column, unseen):
    covered = []
    for seed in range(5):
        truth, hidden = weather(seed), unseen[:, None] & (np.arange(3) == column)
        values, std = fill(truth, hidden)
        covered.append(np.mean((np.abs(values - truth) < 1.96 * std)[hidden]))
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("rows", [100, 400])
def test_kedmd_is_kernel_edmd_at_every_size(rows):
    truth = lorenz_trajectory(rows + 10, 0.02, (-8, 8, 27))[1]
    filled = kc.reconstruct(truth[:rows], at=np.arange(rows, rows + 10), method="kedmd", kernel="gaussian")
    expected = kc.KernelEDMD("gaussian").fit(truth[:rows]).forecast(10)
    np.testing.assert_allclose(filled["data"], expected, atol=1e-3)
