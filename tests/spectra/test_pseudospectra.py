import numpy as np
import pytest
from operator_cases import SPURIOUS, fixed_point_pairs, polluted_dictionary, rotation_pairs
from scipy.linalg import eigh

import koopman_core as kc
from koopman_core.spectra.pseudospectra import pseudospectrum

POINTS = np.random.default_rng(0).uniform(-1.2, 1.2, (4, 5, 2)) @ [1, 1j]


def test_the_rotation_has_its_closed_form():
    model = kc.ResDMD(dictionary=polluted_dictionary).fit_pairs(*rotation_pairs())
    points = np.r_[POINTS.ravel(), np.exp(1j), np.cos(4)][:, None]
    true = np.abs(points - np.exp(1j * np.arange(4)))
    spurious = np.sqrt(1 - 2 * points.real * np.cos(SPURIOUS) + np.abs(points) ** 2)
    np.testing.assert_allclose(
        pseudospectrum(model, points[:, 0]), np.hstack([true, spurious]).min(axis=1), atol=1e-11
    )


def test_a_kernel_agrees_with_the_generalised_eigenproblem():
    x, y = (side @ [[1], [1j]] for side in fixed_point_pairs(3))
    gram, cross, later = ((1 + a @ b.conj().T) ** 2 for a, b in ((x, x), (y, x), (y, y)))
    model = kc.ResDMD(kernel="polynomial", bandwidth=1, delays=1).fit_pairs(x, y)
    for z, least in zip(POINTS.ravel(), pseudospectrum(model, POINTS).ravel(), strict=True):
        form = later - np.conj(z) * cross - z * cross.conj().T + abs(z) ** 2 * gram
        assert least**2 == pytest.approx(eigh(form, gram, eigvals_only=True)[0], abs=1e-10)
