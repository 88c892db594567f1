import numpy as np
import pytest
from operator_cases import circle_pairs, fixed_point_pairs, gap, nearest, phases, relative_error
from scipy.spatial.distance import cdist

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.methods.operator import OperatorDynamics

NOISE = np.random.default_rng(0).normal(size=(40, 300))


def test_two_points_give_the_left_residuals_and_not_the_right_ones():
    x = np.array([[1.0], [2.0]])
    dynamics = kc.KernelEDMD(bandwidth=1).fit_pairs(x, x / 2).dynamics
    order = np.abs(dynamics.eigenpairs[0]).argsort()
    np.testing.assert_allclose(dynamics.eigenpairs[0][order], [0, np.exp(-0.5)], atol=1e-12)
    np.testing.assert_allclose(dynamics.left_residuals[order], [0.828179, 0.795060], atol=1e-6)


def test_on_a_rotation_ordinary_residuals_vanish_and_held_out_ones_do_not():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 60)
    model = kc.KernelEDMD(bandwidth=1).fit_pairs(*circle_pairs(angles))
    dynamics, values = model.dynamics, model.dynamics.eigenpairs[0]
    assert OperatorDynamics.training_residuals(dynamics, model.states).max() < 1e-11
    np.testing.assert_allclose(dynamics.left_residuals**2, 1 - np.abs(values) ** 2, atol=1e-11)
    grid = kc.DMD().fit_pairs(*circle_pairs(np.arange(4000) * 2 * np.pi / 4000)).states
    unseen = OperatorDynamics.training_residuals(dynamics, grid)
    assert 7 <= np.sum(unseen < 0.1) <= 9
    assert (unseen >= 1 - np.abs(values) - 2e-3).all()


def test_a_finite_feature_space_fools_the_left_residual_but_not_the_default_one():
    model = kc.KernelEDMD("polynomial", bandwidth=1, rank=6).fit_pairs(*fixed_point_pairs())
    assert (model.dynamics.left_residuals**2).max() < 1e-13
    true = nearest(model.eigenvalues, [1, 0.9, 0.81, 0.5])
    assert model.residuals[true].max() < 1e-9
    assert np.delete(model.residuals, true).min() > 0.03


def test_eigenvalues_agree_with_deeptime():
    deeptime = pytest.importorskip("deeptime")
    x, y = fixed_point_pairs(20)
    peer = deeptime.decomposition.KernelEDMD(deeptime.kernels.LaplacianKernel(2.0)).fit((x, y)).fetch_model()
    assert gap(kc.KernelEDMD(bandwidth=2.0).fit_pairs(x, y).eigenvalues, peer.eigenvalues) < 1e-8


@pytest.mark.parametrize("shuffled", [False, True])
def test_wide_data_is_replayed(shuffled):
    record = np.exp(np.sin(phases(500, times=100)))
    record = np.random.default_rng(0).permutation(record) if shuffled else record
    assert relative_error(kc.KernelEDMD().fit(record).predict(np.arange(100)), record) < 1e-12


def test_even_noise_is_replayed_by_each_route():
    model = kc.KernelEDMD().fit(NOISE)
    for path in (model.dynamics.replay_by_eigenvectors(39), model.dynamics.replay_by_powers(39)):
        assert relative_error(model.labelled(path, np.arange(39)), NOISE[:39]) < 1e-11
    gram = np.exp(-cdist(NOISE[:-1], NOISE[:-1]) / model.dynamics.bandwidth)
    assert model.dynamics.gram_condition == pytest.approx(np.linalg.cond(gram))


def test_predictions_avoid_the_defective_eigenvectors_of_a_tiny_bandwidth():
    model = kc.KernelEDMD(bandwidth=0.01).fit(NOISE)
    assert model.dynamics.eigenvector_condition > 1e15
    assert relative_error(model.predict(np.arange(40)), NOISE) < 1e-12
    assert np.isfinite(model.modes).all()


@pytest.mark.parametrize("sensors", [32, 500])
def test_a_repeated_snapshot_gives_no_growth(sensors):
    record = np.sin(phases(sensors, times=60))
    record[30] = record[10]
    assert np.abs(kc.KernelEDMD().fit(record).eigenvalues).max() < 1.01


def test_streamed_centres_equal_plain_least_squares():
    x, y = fixed_point_pairs(2500)
    weights = np.random.default_rng(0).uniform(0.1, 1, len(x))
    model = kc.KernelEDMD(bandwidth=1, centers=20).fit_pairs(x + 5, y + 5, weights)

    def lift(points):
        return np.column_stack([np.ones(len(points)), points, np.exp(-cdist(points, model.dynamics.centers))])

    roots = np.sqrt(weights)[:, None]
    matrix = np.linalg.lstsq(roots * lift(x + 5), roots * lift(y + 5), rcond=None)[0]
    assert gap(model.eigenvalues, np.linalg.eigvals(matrix)) < 1e-8
    np.testing.assert_allclose(
        model.forecast(1, start=x[3] + 5), lift(x[3:4] + 5) @ matrix[:, 1:3], atol=1e-9
    )
    np.testing.assert_allclose(model.modes.sum(axis=0), x[0] + 5, atol=1e-8)


def test_a_long_record_is_streamed_and_forecasts_unseen_states():
    states = lorenz_trajectory(13_000, 0.005)[1]
    model = kc.KernelEDMD().fit(states[:12_000])
    assert "500 farthest-point centres" in model.notes[0]
    for start in (12_100, 12_500, 12_900):
        assert relative_error(model.forecast(20, start=states[start]), states[start + 1 : start + 21]) < 0.01


def test_only_a_clean_record_is_thinned():
    clean = np.sin(phases(4, times=12_001))
    noisy = clean + 0.1 * np.random.default_rng(0).normal(size=clean.shape)
    assert "10,000 of 12,000 pairs" in kc.KernelEDMD(centers=10).fit(clean).notes[0]
    assert "12,000 of 12,000 pairs" in kc.KernelEDMD(centers=10).fit(noisy).notes[0]


def test_a_full_kernel_on_a_long_record_is_refused_with_the_way_out():
    with pytest.raises(kc.KoopmanError, match="limit of 5,000; leave out centers"):
        kc.KernelEDMD(centers=200_000).fit(np.sin(phases(3, times=200_000)))


@pytest.mark.parametrize("settings", [{"kernel": "cosine"}, {"bandwidth": np.nan}, {"centers": 0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(kc.KoopmanError, match=next(iter(settings))):
        kc.KernelEDMD(**settings)


@pytest.mark.parametrize(("times", "centers"), [(200, None), (1500, 200)])
def test_cancelling_terms_do_not_outrank_a_noisy_wave(times, centers):
    record = np.sin(phases(times=times)) + 0.05 * np.random.default_rng(0).normal(size=(times, 32))
    model = kc.KernelEDMD(centers=centers).fit(record, dt=0.05)
    assert model.rates[0].imag == pytest.approx(2 * np.pi * 0.537, rel=3e-3)
    assert model.amplitudes[0] == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("kernel", ["gaussian", "matern", "polynomial", "laplacian"])
@pytest.mark.parametrize(("sensors", "mean"), [(1, 0), (8, 100), (32, 0), (500, 0)])
def test_the_default_forecast_of_a_noisy_wave_has_skill_and_stays_bounded(kernel, sensors, mean):
    clean = np.sin(phases(sensors, times=230))
    noisy = mean + clean[:200] + 0.1 * np.random.default_rng(0).normal(size=(200, sensors))
    forecast = kc.KernelEDMD(kernel).fit(noisy).forecast(1000) - mean
    assert relative_error(forecast[:30], clean[200:]) < 0.25
    assert np.abs(forecast).max() < 2


@pytest.mark.parametrize("settings", [{"bandwidth": 30.0}, {"centers": 1000}, {"rank": 199}])
def test_a_given_setting_keeps_the_full_model_on_noisy_data(settings):
    noisy = np.sin(phases(times=200)) + 0.1 * np.random.default_rng(0).normal(size=(200, 32))
    assert len(kc.KernelEDMD("gaussian", **settings).fit(noisy).eigenvalues) == 199


def test_noisy_chaos_keeps_a_nonlinear_model():
    states = lorenz_trajectory(4000, 0.01)[1][1000::3]
    model = kc.KernelEDMD("gaussian").fit(states[:800] + 0.2 * np.random.default_rng(0).normal(size=(800, 3)))
    starts = np.arange(800, 980, 10)
    forecasts = np.array([model.forecast(5, start=states[start])[-1] for start in starts])
    assert relative_error(forecasts, states[starts + 5]) < 0.05
