"""Filling holes, scored on values that the fit never saw."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from koopman_core.methods import completion
from koopman_core.reconstruction.summary import describe
from koopman_core.series import tiles
from koopman_core.series.build import as_series

X = np.arange(32) * 2 * np.pi / 32
T = 0.05 * np.arange(200)
WAVE = np.sin(X - np.pi * T[:, None])


def scattered(shape, share=0.3, seed=0):
    """A mask that leaves each time an observation."""
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < share
    rows = mask.reshape(len(mask), -1)
    full = np.flatnonzero(rows.all(axis=1))
    rows[full, rng.integers(rows.shape[1], size=len(full))] = False
    return mask


def clouds(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).standard_normal(shape), (0, 2, 2))
    return noise > np.quantile(noise, 0.7)


def fit_holes(series):
    return completion.completed(series, seed=0)


def summary(holes):
    return " ".join(describe(holes.reports, holes.series.layout))


def filled(truth, mask, times=None):
    holes = fit_holes(as_series(np.where(mask, np.nan, truth), times))
    values, std = holes.fill(slice(None))
    return holes, values.reshape(truth.shape), std.reshape(truth.shape)


def relative_error(values, truth, mask):
    return np.linalg.norm((values - truth)[mask]) / np.linalg.norm((truth - truth.mean(axis=0))[mask])


def coverage(values, std, truth, mask):
    return np.mean(np.abs(values - truth)[mask] <= 1.96 * std[mask])


@pytest.mark.parametrize(
    ("truth", "tolerance"),
    [
        (WAVE + 10, 1e-12),
        (WAVE * 1e-12, 1e-12),
        ((WAVE * 1e25).astype(np.float32), 1e-6),
        (np.exp(1j * (X - np.pi * T[:, None])).astype(np.complex64), 1e-6),
    ],
    ids=["offset", "tiny", "float32", "complex64"],
)
def test_clean_wave_returns_to_rounding(truth, tolerance):
    mask = scattered(truth.shape)
    _, values, std = filled(truth, mask)
    assert values.dtype == truth.dtype and std.dtype == truth.real.dtype
    assert np.abs(values - truth).max() < tolerance * np.abs(truth).max()
    assert np.array_equal(values[~mask], truth[~mask])
    assert (std[~mask] == 0).all() and (std[mask] > 0).all()


def test_uneven_times_and_unordered_sensors_in_different_units():
    rng = np.random.default_rng(0)
    times, units = np.sort(rng.random(120) * 10), 10.0 ** rng.integers(-8, 8, 32)
    truth = np.sin(rng.permutation(X) - np.pi * times[:, None])
    _, values, _ = filled(truth * units, scattered(truth.shape), times)
    assert np.abs(values / units - truth).max() < 1e-10


def test_land_stays_missing_and_constants_stay_constant():
    truth, mask = WAVE.copy(), scattered(WAVE.shape)
    truth[:, 4], mask[:, 9] = 0.1, True
    _, values, std = filled(truth, mask)
    assert np.isnan(values[:, 9]).all() and np.isnan(std[:, 9]).all()
    assert (values[:, 4] == 0.1).all() and (std[:, 4] == 0).all()
    assert np.nanmax(np.abs(values - truth)) < 1e-10


def test_variables_on_different_grids_fill_each_other():
    pressure = 1e5 + 300 * WAVE.reshape(200, 4, 8)
    gauge = 1e-3 * np.cos(np.pi * T)
    data = xr.Dataset(
        {
            "pressure": (("time", "y", "x"), np.where(scattered(pressure.shape), np.nan, pressure)),
            "gauge": ("time", np.where((T > 3) & (T < 6), np.nan, gauge)),
        },
        {"time": T},
    )
    values, _ = fit_holes(as_series(data)).fill(slice(32, 33))
    assert np.abs(values[:, 0] - gauge).max() < 1e-11


def test_a_time_with_one_observation_is_bridged_by_its_neighbours():
    mask = scattered(WAVE.shape)
    mask[50] = np.arange(32) != 3
    _, values, _ = filled(WAVE, mask)
    assert np.abs(values - WAVE).max() < 1e-4


def test_a_sensor_seen_once_is_not_taken_for_constant():
    mask = scattered(WAVE.shape)
    mask[:, 5] = np.arange(200) != 7
    _, values, std = filled(WAVE, mask)
    assert coverage(values[:, 5], std[:, 5], WAVE[:, 5], mask[:, 5]) > 0.8


def test_drifting_maps_under_clouds():
    """The noise is ten times as strong on one side, which the band must notice."""
    rng = np.random.default_rng(2)
    field = ndimage.gaussian_filter(rng.standard_normal((30, 20, 20)), (3, 2, 2), mode="wrap")
    truth = np.array([np.roll(frame, step, axis=0) for step, frame in enumerate(field / field.std())])
    noise = np.where(np.arange(20) < 10, 0.03, 0.3) * rng.standard_normal(truth.shape)
    truth, mask = truth + noise, clouds(truth.shape)
    holes, values, std = filled(truth, mask)
    error = relative_error(values, truth, mask)
    # Nothing can do better than the noise-free field.
    assert error < 1.25 * relative_error(truth - noise, truth, mask) < holes.reports[0].errors["linear"]
    assert holes.reports[0].errors["blend"] == pytest.approx(error, rel=0.3)
    assert 0.9 < coverage(values, std, truth, mask) < 0.98
    assert std[..., 12:][mask[..., 12:]].mean() > 1.5 * std[..., :8][mask[..., :8]].mean()
    assert "no skill" not in summary(holes)


def test_a_lagging_sensor_is_filled_from_the_one_that_leads():
    """White noise has no other structure to fill from."""
    source = np.random.default_rng(3).standard_normal(402)
    truth = np.column_stack([source[2:], source[:-2]])
    mask = np.zeros(truth.shape, bool)
    mask[100:160, 1] = True
    _, values, _ = filled(truth, mask)
    assert relative_error(values, truth, mask) < 1e-3


def test_pure_noise_has_no_skill():
    truth = np.random.default_rng(4).standard_normal((60, 20))
    mask = scattered(truth.shape)
    holes, values, std = filled(truth, mask)
    assert "no skill over the mean" in summary(holes)
    assert relative_error(values, truth, mask) < 1.08
    assert 0.9 < coverage(values, std, truth, mask) < 0.99


def test_counts_are_not_filled_below_zero():
    rng = np.random.default_rng(5)
    truth = np.maximum(rng.standard_normal((80, 1)) + 0.2 * rng.standard_normal((80, 14)), 0)
    mask = scattered(truth.shape)
    _, values, _ = filled(truth, mask)
    assert values.min() == 0
    assert relative_error(values, truth, mask) < 0.5


def test_too_little_to_validate_gives_the_mean_and_a_band():
    holes, values, std = filled(np.array([[1.0, 5.0], [2.0, 7.0]]), np.array([[False, True], [False, False]]))
    assert values[0, 1] == 7 and std[0, 1] > 0
    assert "mean" in summary(holes)


def test_a_stored_record_is_filled_tile_by_tile(monkeypatch):
    monkeypatch.setattr(completion, "WHOLE_ENTRIES", 0)
    monkeypatch.setattr(completion, "keeps_sensors", lambda _: False)
    monkeypatch.setattr(tiles, "TILE_ENTRIES", 40 * 24 * 8)
    monkeypatch.setattr(tiles, "PATCH_ENTRIES", 40 * 600)
    rng = np.random.default_rng(6)
    local = ndimage.gaussian_filter(rng.standard_normal((40, 60, 24)), (0, 1.5, 1.5))
    wave = np.sin(0.2 * np.arange(60)[:, None] + 0.1 * np.arange(24) - 0.9 * np.arange(40)[:, None, None])
    truth = (wave + local).astype(np.float32)
    mask = scattered(truth.shape)
    series = as_series(np.where(mask, np.nan, truth))
    widths = []

    def read(columns):
        widths.append(columns.stop - columns.start)
        return series.snapshots.read(columns)

    holes = fit_holes(replace(series, snapshots=replace(series.snapshots, read=read, in_memory=False)))
    widths.clear()
    pieces = [holes.fill(slice(start, start + 101)) for start in range(0, 1440, 101)]
    values, std = (np.hstack(part).reshape(truth.shape) for part in zip(*pieces, strict=True))
    assert len(widths) == 8 and max(widths) <= 16 * 24
    assert values.dtype == np.float32
    # The wave alone would leave all of the local part.
    assert np.linalg.norm((values - truth)[mask]) < 0.7 * np.linalg.norm(local[mask])
    assert 0.9 < coverage(values, std, truth, mask) < 0.99
    at_once = fit_holes(series).fill(slice(None))
    assert np.array_equal(at_once[0].ravel(), values.ravel())
    assert np.array_equal(at_once[1].ravel(), std.ravel())
