import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import gamma, kv

from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.kernels import distances, kernel_matrix, median_bandwidth

X, Y = np.random.default_rng(0).normal(size=(2, 30, 4))


def test_distances_between_near_duplicates_far_from_the_origin_keep_their_digits():
    near = X + 1e6 + 1e-7 * Y
    np.testing.assert_allclose(distances(X + 1e6, near), cdist(X + 1e6, near), rtol=1e-9)
    assert not distances(X).diagonal().any()


def test_complex_distances():
    z = X + 1j * Y
    np.testing.assert_allclose(distances(z, X), np.linalg.norm(z[:, None] - X, axis=2), rtol=1e-12)


def test_kernels_follow_their_formulas():
    d = cdist(X, Y)
    scaled = np.sqrt(3) * d / 2
    expected = {
        "laplacian": np.exp(-d / 2),
        "gaussian": np.exp(-(d**2) / 2),
        "grbf": np.exp(-(d**2) / 2),
        "matern": 2**-0.5 / gamma(1.5) * scaled**1.5 * kv(1.5, scaled),
        "polynomial": (1 + X @ Y.T / 2) ** 2,
    }
    for kernel, values in expected.items():
        np.testing.assert_allclose(kernel_matrix(kernel, X, Y, 2.0), values, rtol=1e-11)


@pytest.mark.parametrize(("kernel", "power"), [("laplacian", 1), ("gaussian", 2)])
def test_the_median_rule_ignores_repeats(kernel, power):
    assert median_bandwidth(kernel, np.tile(X, (3, 1))) == pytest.approx(np.median(pdist(X) ** power))


def test_each_centre_is_the_farthest_from_those_before_it_and_repeats_are_left_out():
    chosen = farthest_points(X, 10)
    for count in range(1, 10):
        assert chosen[count] == cdist(X, X[chosen[:count]]).min(axis=1).argmax()
    assert len(farthest_points(np.tile(X[:5], (4, 1)), 10)) == 5
