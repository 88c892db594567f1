import numpy as np
import pytest

import koopman_core as kc
from koopman_core.study.topics.convolutional import breather, van_der_pol


def distance(found, expected):
    return np.abs(np.subtract.outer(found, expected)).min(axis=0).max()


# Crowded, the fourth direction is 2e-8 of the first, and even an exact basis has a spline error of 8e-8.
@pytest.mark.parametrize(
    ("second", "delays", "tolerances"),
    [(np.sqrt(2), 201, (1e-9, 1e-9)), (1.01, 201, (1e-9, 1e-8)), (1.01, 21, (1e-8, 3e-7))],
)
def test_two_tones_are_recovered_by_regression_and_from_the_basis_alone(second, delays, tolerances):
    times = np.arange(5000) * 0.01
    model = kc.Convolutional(delays=delays).fit(np.sin(times) + np.sin(second * times), dt=0.01)
    expected = 1j * np.array([1, -1, second, -second])
    assert len(model.rates) == 4
    assert distance(model.rates, expected) < tolerances[0]
    assert distance(np.linalg.eigvals(model.generator), expected) < tolerances[1]


@pytest.mark.parametrize("basis", ["svd", "legendre", "fourier"])
def test_coordinates_of_complex_sensors_obey_the_generator(basis):
    # The period equals the window, as the Fourier generator requires.
    rate = 2j * np.pi
    values = np.exp(rate * np.arange(400) * 0.01)[:, None] * [1, 2j]
    model = kc.Convolutional(basis, delays=101, rank=21).fit(values, dt=0.01)
    coordinates = model.coordinates
    np.testing.assert_allclose(coordinates @ model.generator.T, rate * coordinates, atol=1e-6)
    assert np.sum(np.abs(coordinates[0]) ** 2) == pytest.approx(5, rel=0.011)
    np.testing.assert_allclose(model.rates, [rate], atol=1e-9)


@pytest.mark.parametrize("basis", ["legendre", "fourier"])
def test_fixed_bases_forecast_real_signals(basis):
    values = np.sin(0.2 * np.arange(350)) + np.cos(0.33 * np.arange(350))
    model = kc.Convolutional(dictionary=basis).fit(values[:300])
    assert basis.title() in " ".join(model.notes)
    np.testing.assert_allclose(model.forecast(50), values[300:], atol=1e-8)


@pytest.mark.parametrize(
    ("damping", "frequency"), [(0.1, 0.99937555), (0.5, 0.98472098), (1, 0.94295585), (2, 0.82349786)]
)
def test_van_der_pol_s_frequency(damping, frequency):
    rates = kc.Convolutional(delays=200, rank=20).fit(van_der_pol(damping, 2000), dt=0.05).rates
    assert distance(rates, [1j * frequency]) < 1e-7
    if damping == 1:
        assert distance(rates, rates[0] * np.array([3, 5])) < 1e-9
    if damping == 0.1:
        assert rates[0].imag == pytest.approx(1 - damping**2 / 16 + 17 * damping**4 / 3072, abs=1e-8)


def test_delays_sharpen_the_breather_s_eigenvalues():
    field, expected = breather(np.arange(401) * np.pi / 100), 1j * (0.5 + 4 * np.arange(-1, 3))
    np.testing.assert_allclose(np.sum(np.abs(field) ** 2, axis=1) * 30 / 512, 8, rtol=1e-9)
    delayed = kc.Convolutional(delays=50, rank=14).fit(field, dt=np.pi / 100)
    plain = kc.HankelDMD(delays=1, rank=14).fit(field, dt=np.pi / 100)
    assert distance(delayed.rates, expected) < 1e-9 < distance(plain.rates, expected) / 10


def test_unknown_or_conflicting_bases_are_refused():
    with pytest.raises(kc.KoopmanError, match="svd, legendre or fourier"):
        kc.Convolutional(dictionary="monomial")
    with pytest.raises(kc.KoopmanError, match="only one"):
        kc.Convolutional("legendre", dictionary="fourier")
