"""The parts of the hole filler, each against a known answer or an independent route."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import approx_fprime

from koopman_core.reconstruction.holes import matern, spectral
from koopman_core.reconstruction.holes.band import Band
from koopman_core.reconstruction.holes.blend import Blend
from koopman_core.reconstruction.holes.hiding import hide_like_holes
from koopman_core.reconstruction.holes.interpolation import Brackets
from koopman_core.reconstruction.holes.kriging import Kriging, stencil_for
from koopman_core.reconstruction.holes.sheet import Entries, Field, Sheet, Timeline


def sheet_of(values, steps=None, run=None):
    steps = np.arange(len(values), dtype=float) if steps is None else steps
    timeline = Timeline.of(steps, np.zeros(len(values), int) if run is None else run)
    flat = values.reshape(len(values), -1)
    return Sheet(flat, (Field(0, slice(0, flat.shape[1]), values.shape[1:]),), timeline)


def test_interpolation_uses_the_true_times():
    rng = np.random.default_rng(0)
    steps = np.cumsum(rng.uniform(0.5, 2, 127))
    truth = np.polyval([1, -2, 0.5, 0, 1, 0.3], steps / steps[-1])[:, None]
    mask = rng.random(truth.shape) < 0.3
    mask[0] = mask[-1] = True
    sheet = sheet_of(np.where(mask, np.nan, truth), steps)
    brackets = Brackets(sheet, Entries.where(mask))
    assert brackets.linear(sheet.values) == pytest.approx(
        np.interp(steps[mask[:, 0]], steps[~mask[:, 0]], truth[~mask])
    )
    assert brackets.polynomial(sheet.values).values == pytest.approx(truth[mask], abs=1e-10)


def test_interpolation_stays_within_a_run():
    values = np.array([1, 1, np.nan, np.nan, 5, 5.0])[:, None]
    sheet = sheet_of(values, np.array([0, 1, 2, 0, 1, 2.0]), np.repeat([0, 1], 3))
    assert Brackets(sheet, Entries.where(sheet.holes)).linear(sheet.values).tolist() == [1, 5]


def test_matern_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    lags = np.vstack([np.zeros(3), rng.integers(-4, 5, (30, 3))])
    parameters = matern.starting_parameters(3, 1.0)[0]
    parameters += 0.3 * rng.standard_normal(len(parameters))
    weights = rng.standard_normal(len(lags))
    numeric = approx_fprime(parameters, lambda p: matern.covariance(p, lags)[0] @ weights)
    assert matern.covariance(parameters, lags)[1](weights) == pytest.approx(numeric, abs=1e-5)


def test_kriging_of_a_markov_chain_matches_the_formula():
    """With correlation r per step and independent sensors, the mean is r (before + after) / (1 + r^2)."""
    stencil, r = stencil_for(2, 16), 0.8
    by_lag = r ** np.abs(stencil.lags[:, 0]) * ~stencil.lags[:, 1:].any(axis=1)
    values = np.random.default_rng(2).standard_normal((9, 3, 4))
    values[4, 0, 3] = np.nan
    sheet = sheet_of(values)
    mean, variance = Kriging({0: by_lag[stencil.pairs]}, 16).predict(
        sheet, sheet.values, Entries.where(sheet.holes)
    )
    assert mean == pytest.approx(r * (values[3, 0, 3] + values[5, 0, 3]) / (1 + r**2))
    assert variance == pytest.approx((1 - r**2) / (1 + r**2))


def test_sensor_spectra_find_a_shared_signal_under_noise():
    rng = np.random.default_rng(3)
    signal = rng.standard_normal((12, 1)) * ndimage.gaussian_filter1d(rng.standard_normal(300), 3) * 3
    noisy = signal + 0.2 * rng.standard_normal(signal.shape)
    missing = rng.random(signal.shape) < 0.3
    mean, variance = spectral.complete(np.where(missing, 0, noisy), missing, False, rng)
    assert np.std((mean - signal)[missing]) < 0.12
    assert np.sqrt(variance[missing].mean()) == pytest.approx(np.std((mean - noisy)[missing]), rel=0.25)


def test_hidden_entries_are_observed_and_shaped_like_the_holes():
    rng = np.random.default_rng(4)
    values = np.ones((400, 10))
    for start, sensor in zip(rng.integers(390, size=20), rng.integers(10, size=20), strict=True):
        values[start : start + 10, sensor] = np.nan
    sheet = sheet_of(values)
    (hidden,) = hide_like_holes(sheet, 1, 1, rng)
    assert sheet.observed[hidden].all()
    mask = sheet.observed & ~sheet.without(hidden).observed
    assert 7 < mask.sum() / (mask[1:] & ~mask[:-1]).sum() < 14


def test_blend_weighs_by_precision_for_each_kind_of_hole():
    rng = np.random.default_rng(5)
    kinds = np.repeat([0, 2], 20_000)
    sizes = {"near": np.where(kinds == 0, 1, 2), "far": np.where(kinds == 0, 2, 1), "useless": 30}
    errors = {name: size * rng.standard_normal(len(kinds)) for name, size in sizes.items()}
    blend = Blend.fit(errors, kinds, dict.fromkeys(errors, 0.01))
    assert set(blend.names) == {"near", "far"}
    assert blend.weights[[0, 2], blend.names.index("near")] == pytest.approx([0.8, 0.2], abs=0.02)


def test_band_recovers_a_planted_standard_deviation():
    rng = np.random.default_rng(6)
    clue, distraction = rng.uniform(1, 5, (2, 20_000))
    band = Band.fit(np.array([clue, distraction]), 0.1 * clue * rng.standard_normal(len(clue)))
    assert band.std(iter([clue, distraction])) == pytest.approx(0.1 * clue, rel=0.1)
