import numpy as np
import pytest

import koopman_core as kc
from koopman_core.datasets.integrate import rk4
from koopman_core.methods.learned.network import random_layer
from koopman_core.methods.learned.subspace import invariance_loss


def fixed_point_map(x):
    return np.column_stack([0.9 * x[:, 0], 0.5 * x[:, 1] + 0.31 * x[:, 0] ** 2])


def distance(found, true):
    return max(np.abs(found - value).min() for value in true)


@pytest.mark.parametrize("seed", range(5))
def test_fixed_point_eigenvalues(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (400, 2))
    model = kc.LKIS(seed=seed).fit_pairs(x, fixed_point_map(x))
    assert distance(model.eigenvalues, (0.9, 0.5, 0.81)) < 5e-3
    eigenfunction = model.dynamics.eigenfunctions(x[:, None])[
        :, np.abs(model.dynamics.spectrum()[0] - 0.5).argmin()
    ]
    assert abs(np.corrcoef(eigenfunction.real, x[:, 1] - x[:, 0] ** 2)[0, 1]) > 0.9999


def test_pairs_that_leave_the_sampled_region():
    x = np.random.default_rng(7).uniform(-5, 5, (400, 2))
    assert distance(kc.LKIS().fit_pairs(x, fixed_point_map(x)).eigenvalues, (0.9, 0.5, 0.81)) < 5e-3


def test_pairs_of_no_weight_are_ignored():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    y, weights = fixed_point_map(x), np.arange(400) % 2
    y[weights == 0] *= -1
    assert distance(kc.LKIS().fit_pairs(x, y, weights).eigenvalues, (0.9, 0.5, 0.81)) < 5e-3


def test_training_finds_products_that_the_random_start_cannot_hold():
    x = np.random.default_rng(2).uniform(-1, 1, (1500, 6))
    rates = np.array([0.9, 0.5, 0.7, -0.6, 0.3, 0.2])
    y = x * rates
    y[:, 1] += 0.31 * x[:, 0] ** 2
    y[:, 4] += 0.5 * x[:, 2] * x[:, 3]
    assert distance(kc.LKIS().fit_pairs(x, y).eigenvalues, (*rates, 0.81, -0.42)) < 5e-3


@pytest.mark.parametrize("noise", [0, 0.05])
def test_one_period_from_one_sensor_of_a_limit_cycle(noise, relative_error):
    x = 300 + 40 * rk4(lambda x, y: (y, 2 * (1 - x * x) * y - x), 4_400, 0.02, (0.5, 0.0))[1][::5, 0]
    record = x[:-76] + noise * x.std() * np.random.default_rng(0).standard_normal(len(x) - 76)
    model = kc.LKIS().fit(record, dt=0.1)
    assert relative_error(model.forecast(76), x[-76:]) < 0.2
    assert np.abs(model.rates - 0.82349786j).min() < 2e-3


def test_shrinking_the_observables_does_not_lower_the_loss():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100, 2))
    inputs = np.vstack([x, fixed_point_map(x)])
    layer, readout = random_layer(rng, inputs, 8, 1.0), rng.standard_normal((11, 3))
    large, small = (
        invariance_loss((np.eye(2), layer, size * readout), (inputs, inputs, 1.0), np) for size in (1, 1e-2)
    )
    assert large > 1e-3
    assert small == pytest.approx(large, rel=1e-5)


def test_too_few_pairs_are_refused():
    with pytest.raises(kc.KoopmanError, match="consecutive snapshots"):
        kc.LKIS().fit(np.sin(np.arange(8.0)))
