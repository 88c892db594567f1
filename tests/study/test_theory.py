"""The formulas, each against a known answer or a route that it does not use."""

import numpy as np
import pytest
from pytest import approx

from koopman_core.study.theory import algorithm, composition, covariance, differences, space
from koopman_core.study.theory.composition import AffineMap
from koopman_core.study.theory.quadrature import laplacian_rule, radial_fourier_transform

SHEAR = AffineMap(np.array([[0.5, 0.3], [0, 0.2]]), np.array([1.0, 2.0]))
W = np.array([0.3 + 0.2j, 0.1 - 0.4j])


@pytest.mark.parametrize(("dimension", "mass"), [(1, 1), (2, 3), (3, 15), (4, 105)])
def test_mass_of_the_measure(dimension, mass):
    assert space.measure_mass(dimension) == mass
    assert laplacian_rule(dimension, radii=4, angles=2)[1].sum() == approx(mass)
    integral = radial_fourier_transform(lambda r: np.exp(-r), 0, 2 * dimension)
    assert integral / (2 * np.pi) ** dimension == approx(mass)


@pytest.mark.parametrize("powers", [(3,), (2, 1), (1, 0, 2)])
def test_monomial_norms(powers):
    z, weights = laplacian_rule(len(powers), sigma=0.7, radii=8, angles=4)
    integral = weights @ np.abs(np.prod(z**powers, axis=1)) ** 2
    assert space.monomial_squared_norm(powers, sigma=0.7) == approx(integral, rel=1e-12)


@pytest.mark.parametrize(("kernel", "dimension"), [(space.sinh_kernel, 1), (space.reproducing_kernel, 2)])
def test_kernels_reproduce_a_polynomial(kernel, dimension):
    def f(z):
        return 2 + 1j * z[..., 0] - z[..., 0] * z[..., -1] ** 2

    z, weights = laplacian_rule(dimension, sigma=1.5, radii=20)
    w = W[:dimension]
    assert np.vdot(kernel(z, w, 1.5), weights * f(z)) == approx(f(w), rel=1e-10)


def test_kernel_has_elementary_forms_in_one_and_two_dimensions():
    z = np.random.default_rng(0).normal(0, 4, (20, 2, 2)) @ [1, 1j]
    root = np.sqrt(z @ W.conj())
    assert space.reproducing_kernel(z, W) == approx(
        (root * np.cosh(root) - np.sinh(root)) / root**3, rel=1e-11
    )
    assert space.reproducing_kernel(z[:, :1], W[:1]) == approx(space.sinh_kernel(z[:, :1], W[:1]), rel=1e-11)
    assert space.sinh_kernel(np.zeros(1), W[:1]) == 1


@pytest.mark.parametrize("dimension", [1, 2])
def test_norm_away_from_the_origin(dimension):
    z, weights = laplacian_rule(dimension, sigma=2.0, radii=100, angles=16)
    values = np.exp(-np.linalg.norm(z - np.eye(dimension)[0], axis=1) / 2.0)
    norm = space.laplacian_norm(1.0, dimension, sigma=2.0)
    assert norm == approx(np.sqrt(weights @ values**2), rel=5e-3)  # the rule is slow on the kink at x
    assert norm < space.norm_bound(1.0, dimension, sigma=2.0)


def test_pi_z_of_a_halving():
    radii = np.array([0, 1, 10, 40])
    ratios = composition.pi_z(AffineMap.scaling(0.5), 1j * radii[:, None])
    assert ratios == approx(1 / np.cosh(radii / 2), rel=1e-10)
    assert composition.pi_z(AffineMap.scaling(0.5), np.array([20.0]), sigma=2) == approx(0.0134753, abs=1e-7)


def test_gaussian_weight_reproduces_the_gaussian_kernel():
    squared = composition.gaussian_squared_norm(lambda z: np.exp(-(z**2)) - np.exp(-((z - 1) ** 2)))
    assert squared == approx(2 - 2 / np.e)


def test_affine_iterates():
    start = np.array([1.0, -1.0])
    assert SHEAR.iterate(start, 0) == approx(start)
    assert SHEAR.iterate(start, 3) == approx([2.778, 2.472])
    assert SHEAR.iterate(start, 3, as_printed=True) == approx([1.758, 2.982])


def test_matern_of_order_three_halves():
    u = np.sqrt(3) * 0.8 / 2
    assert covariance.matern(0.8, 1.5, sigma=2) == approx((1 + u) * np.exp(-u))


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize(
    ("density", "power"), [(covariance.laplacian_density, 1), (covariance.gaussian_density, 2)]
)
def test_spectral_densities(density, power, dimension):
    transform = radial_fourier_transform(lambda r: np.exp(-(r**power) / 0.6), 0.4, dimension)
    assert density(0.4, dimension, sigma=0.6) == approx(transform, rel=1e-10)


def test_shuffling_destroys_the_spectrum_of_a_rotation():
    features = np.exp(1j * np.outer(np.arange(200), [1, 2, 3]))
    assert algorithm.edmd_matrix(features) == approx(np.diag(features[1]), abs=1e-12)
    assert algorithm.shuffled_modulus(features, 100) == approx(0.09, abs=0.01)


def test_spectral_difference_equals_direct_composition():
    g = np.polynomial.Polynomial([1, 0.5j, -0.2, 0.03])
    nodes, weights = laplacian_rule(1, sigma=0.8)
    z = nodes[:, 0]
    squared = weights @ np.abs(g(np.exp(0.7j) * z) - g(0.6j * z)) ** 2 / (weights @ np.abs(g(z)) ** 2)
    assert differences.spectral_difference(g.coef, 0.7, 0.6j, sigma=0.8) == approx(np.sqrt(squared))


def test_mode_difference_is_the_gap_between_two_orbits():
    # F(x, y) = (0.9 x, 0.5 y + 0.31 x^2) has the eigenfunctions x, y - x^2 and x^2, which span the state.
    start = flowed = mapped = np.array([1.2, -1.0])
    for _ in range(4):
        flowed = np.array([0.9 * flowed[0], 0.5 * flowed[1] + 0.31 * flowed[0] ** 2])
        mapped = SHEAR(mapped)
    sums = differences.mode_differences(
        np.array([[1, 0], [0, 1], [0, 1]]),
        np.array([0.9, 0.5, 0.81]),
        lambda z: np.array([z[0], z[1] - z[0] ** 2, z[0] ** 2]),
        SHEAR,
        start,
        steps=4,
    )
    assert sums[-1] == approx(flowed - mapped)
    assert sums[0] == approx([flowed[0] - mapped[0], 0])
