import numpy as np
import pytest
from operator_cases import rotation_pairs

import koopman_core as kc
from koopman_core.spectra.measures import smoothed_measure, spectral_measure

ANGLES = 1 + np.arange(400) * 2 * np.pi / 400
SHIFT, COEFFICIENTS = np.eye(60, k=-1), np.sqrt(0.75) * (0.5 * np.exp(-1j)) ** np.arange(60)


@pytest.mark.parametrize(
    ("order", "errors"),
    [
        (1, (2.894e-2, 1.516e-2)),
        (2, (2.190e-3, 6.013e-4)),
        (4, (1.724e-5, 1.301e-6)),
        (6, (1.680e-7, 3.485e-9)),
    ],
)
def test_the_shift_has_the_known_errors_and_unit_mass(order, errors):
    exact = 0.75 / (2 * np.pi * (1.25 - np.cos(ANGLES - 1)))
    for smoothing, error in zip((0.05, 0.025), errors, strict=True):
        density = smoothed_measure(SHIFT, COEFFICIENTS, ANGLES, smoothing, order)
        assert np.abs(density - exact).max() == pytest.approx(error, rel=0.01)
        assert 2 * np.pi * density.mean() == pytest.approx(1, abs=1e-12)


def test_an_atom_peaks_at_its_own_angle_with_the_known_height():
    x, y = rotation_pairs()
    model = kc.EDMD(lambda angles: np.exp(1j * angles * np.arange(-2, 3))).fit_pairs(x, y, np.full(64, 3.0))
    density = spectral_measure(model, ANGLES, np.exp(1j * x), smoothing=0.1, order=1)
    assert density.argmax() == 0
    assert density[0] == pytest.approx(2.1 / (2 * np.pi * 0.1), rel=1e-10)
    assert spectral_measure(model, ANGLES, np.exp(1j * x), order=6).min() < 0


def test_by_default_the_mass_is_the_mean_square_of_the_state():
    record = np.sin(0.7 * np.arange(100)[:, None] + [0, 1]) * [1, 2]
    density = spectral_measure(kc.MpEDMD().fit(record), ANGLES, smoothing=0.2)
    assert 2 * np.pi * density.mean() == pytest.approx(np.mean(np.sum(record[:-1] ** 2, axis=1)))


@pytest.mark.parametrize(("smoothing", "order", "name"), [(0.1, 7, "order"), (0, 2, "smoothing")])
def test_bad_settings_are_named(smoothing, order, name):
    with pytest.raises(kc.KoopmanError, match=name):
        smoothed_measure(SHIFT, COEFFICIENTS, ANGLES, smoothing, order)
