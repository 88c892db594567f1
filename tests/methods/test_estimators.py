"""The estimators and their parts, each against a known answer or an independent route."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import approx_fprime

from koopman_core.methods import smooth_spectra
from koopman_core.methods.interpolation import Linear, Polynomial, Spline
from koopman_core.methods.kriging import GaussianProcess
from koopman_core.methods.local_kriging import LocalCovariance, stencil_for
from koopman_core.methods.low_rank import low_rank
from koopman_core.numerics import matern
from koopman_core.numerics.mixtures import Mixture, Term
from koopman_core.series.observations import Field, Observations, Query


def observations(values, steps=None, run=None, **more):
    steps = np.arange(len(values), dtype=float) if steps is None else steps
    run = np.zeros(len(values), int) if run is None else run
    return Observations(
        values.reshape(len(values), -1), steps, run, fields=(Field(0, 0, values.shape[1:]),), **more
    )


def filled(fitted, data):
    return fitted.predict(data, Query.where(data.missing))


def test_interpolation_uses_the_true_times():
    rng = np.random.default_rng(0)
    steps = np.cumsum(rng.uniform(0.5, 2, 127))
    truth = np.polyval([1, -2, 0.5, 0, 1, 0.3], steps / steps[-1])[:, None]
    mask = rng.random(truth.shape) < 0.3
    mask[0] = mask[-1] = True
    data = observations(np.where(mask, np.nan, truth), steps)
    assert filled(Linear(), data).mean == pytest.approx(
        np.interp(steps[mask[:, 0]], steps[~mask[:, 0]], truth[~mask])
    )
    assert filled(Polynomial(), data).mean == pytest.approx(truth[mask], abs=1e-10)


def test_interpolation_stays_within_a_run():
    values = np.array([1, 1, np.nan, np.nan, 5, 5.0])[:, None]
    data = observations(values, np.array([0, 1, 2, 0, 1, 2.0]), np.repeat([0, 1], 3))
    assert filled(Linear(), data).mean.tolist() == filled(Spline("cubic"), data).mean.tolist() == [1, 5]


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
    data = observations(values)
    data.memo[low_rank] = np.zeros((9, 12))
    mean, variance = filled(LocalCovariance({0: by_lag[stencil.pairs]}, 16), data)
    assert mean == pytest.approx(r * (values[3, 0, 3] + values[5, 0, 3]) / (1 + r**2))
    assert variance == pytest.approx((1 - r**2) / (1 + r**2))


def test_sensor_spectra_find_a_shared_signal_under_noise():
    rng = np.random.default_rng(3)
    signal = rng.standard_normal((12, 1)) * ndimage.gaussian_filter1d(rng.standard_normal(300), 3) * 3
    noisy = signal + 0.2 * rng.standard_normal(signal.shape)
    missing = rng.random(signal.shape) < 0.3
    mean, variance = smooth_spectra.complete(np.where(missing, 0, noisy), missing, False, rng)
    assert np.std((mean - signal)[missing]) < 0.12
    assert np.sqrt(variance[missing].mean()) == pytest.approx(np.std((mean - noisy)[missing]), rel=0.25)


def test_a_filled_row_counts_in_kriging_by_its_variance():
    """One known value x of a Markov chain, with added variance v, gives r x / (1 + v) a step later."""
    process = GaussianProcess(
        Mixture((Term("matern 1/2", 2.0),), np.ones((1, 1))), np.zeros(1), np.zeros(1, int), np.ones(1)
    )
    for variance in (0.0, 3.0):
        data = observations(np.array([[2.0], [np.nan]]), variance=np.array([variance, 0]))
        assert filled(process, data).mean == pytest.approx(np.exp(-0.5) * 2 / (1 + variance))
