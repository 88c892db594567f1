import tracemalloc

import numpy as np
import pytest

from koopman_core.numerics import delay_bases as bases
from koopman_core.numerics.hankel import (
    Hankel,
    autocorrelation,
    hankel_svd,
    svd_by_gram,
    svd_by_qr,
    svd_by_sketch,
    taylor_autocorrelation,
)
from koopman_core.numerics.recurrence import forced_run


def random(shape, is_complex):
    parts = np.random.default_rng(np.prod(shape)).standard_normal((2, *shape))
    return parts[0] + 1j * parts[1] if is_complex else parts[0]


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("sensors", "delays"), [(1, 9), (3, 7), (4, 1)])
def test_algebra_equals_that_of_the_written_out_matrix(sensors, delays, is_complex):
    values, starts = random((400, sensors), is_complex), np.r_[2:150, 170, 200:390]
    hankel = Hankel(values, delays, starts)
    matrix = np.array([values[start : start + delays].ravel() for start in starts])
    filters = random((sensors * delays, 2), is_complex)
    np.testing.assert_allclose(hankel.gram(), matrix.conj().T @ matrix, atol=1e-10)
    np.testing.assert_allclose(hankel.times(filters), matrix @ filters, atol=1e-12)
    np.testing.assert_allclose(hankel.filtered(filters[:, 0]), matrix @ filters[:, 0], atol=1e-12)
    expected = np.linalg.svd(matrix, compute_uv=False)
    for svd in (svd_by_gram(hankel), svd_by_qr(hankel), svd_by_sketch(hankel, None)):
        left = matrix @ svd.basis / expected
        np.testing.assert_allclose(svd.singular_values, expected, rtol=1e-10)
        np.testing.assert_allclose(left.conj().T @ left, np.eye(len(expected)), atol=1e-10)


def test_the_sketch_notices_a_rare_event_that_its_sample_missed():
    values = np.sin(0.1 * np.arange(60_000))
    assert hankel_svd(Hankel.of(values, 20), 4).route == "sketch"
    values[-1] += 1e-5
    hankel = Hankel.of(values, 20)
    assert hankel.spread_rows(800)[-1] < hankel.shape[0] - 1
    assert hankel_svd(hankel, 4).singular_values[2] == pytest.approx(0.9e-5, rel=0.1)


def test_memory_is_far_below_the_matrix_s():
    hankel = Hankel.of(np.sin(0.1 * np.arange(100_000)), 100)
    tracemalloc.start()
    hankel_svd(hankel, 15)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(hankel.shape) / 10


def test_autocorrelation_equals_the_direct_sums():
    values = random((50, 2), True)
    expected = [np.vdot(values[: 50 - lag], values[lag:]) / (50 - lag) for lag in range(20)]
    np.testing.assert_allclose(autocorrelation(values, 20), expected, atol=1e-13)


def test_the_taylor_shortcut_needs_short_lags():
    mean_squares, lags = (1 + 4.0 ** np.arange(11)) / 2, np.array([0.3, 1.0, 5.0])
    errors = np.abs(taylor_autocorrelation(mean_squares, lags) - (np.cos(lags) + np.cos(2 * lags)) / 2)
    assert errors[:2].max() < 1e-14
    assert errors[2] == pytest.approx(3.8, abs=0.1)


@pytest.mark.parametrize("count", [1, 32, 33, 1000])
def test_a_forced_run_equals_the_loop(count):
    operator, gains, forcing = random((3, 3), True), random((4, 3), True), random((count, 2), True)
    operator *= 0.999 / np.abs(np.linalg.eigvals(operator)).max()
    path = [np.ones(3)]
    for step in range(count - 1):
        path.append(path[-1] @ operator + forcing[step : step + 2].ravel() @ gains)
    np.testing.assert_allclose(forced_run(path[0], np.vstack([operator, gains]), forcing), path, atol=1e-10)


def projections(functions, terms):
    """Of sin(2t + 0.3) and of its derivative, on the window [-0.7, 0.7]."""
    offsets = np.linspace(-0.7, 0.7, 141)
    filters = bases.projection_filters(functions, 141, terms, 0.01)
    return np.sin(2 * offsets + 0.3) @ filters, 2 * np.cos(2 * offsets + 0.3) @ filters


def test_the_legendre_generator_differentiates_but_has_no_frequencies():
    coordinates, slopes = projections(bases.legendre_functions, 16)
    generator = bases.legendre_generator(16, 0.7)
    assert coordinates[0] == pytest.approx(np.sin(0.3) * np.sin(1.4) / np.sqrt(1.4), abs=1e-13)
    np.testing.assert_allclose(generator @ coordinates, slopes, atol=1e-10)
    assert not np.linalg.matrix_power(generator, 16).any()


def test_the_fourier_generator_needs_its_boundary_term():
    coordinates, slopes = projections(bases.fourier_functions, 9)
    interior = bases.fourier_generator(9, 0.7) @ coordinates
    boundary = bases.fourier_boundary(9, 0.7) * (np.sin(1.7) - np.sin(-1.1))
    np.testing.assert_allclose(interior + boundary, slopes, atol=1e-12)
    assert np.abs(interior - slopes).min() > 1
