import numpy as np
import pytest
from operator_cases import (
    DT,
    SPURIOUS,
    gap,
    nearest,
    phases,
    polluted_dictionary,
    relative_error,
    rotation_pairs,
)

import koopman_core as kc


def test_residuals_tell_true_eigenvalues_from_spurious_ones():
    model = kc.ResDMD(dictionary=polluted_dictionary).fit_pairs(*rotation_pairs(), np.ones(64))
    expected = np.r_[np.exp(1j * np.arange(4)), np.cos(SPURIOUS)]
    assert gap(model.eigenvalues, expected) < 1e-11
    residuals = model.residuals[nearest(model.eigenvalues, expected)]
    np.testing.assert_allclose(residuals, np.r_[np.zeros(4), np.abs(np.sin(SPURIOUS))], atol=1e-11)


@pytest.mark.parametrize("weights", [None, np.ones(64)])
def test_a_tolerance_keeps_only_the_true_eigenvalues(weights):
    model = kc.ResDMD(dictionary=polluted_dictionary, tolerance=0.1).fit_pairs(*rotation_pairs(), weights)
    assert len(model.eigenvalues) == 4
    assert gap(model.eigenvalues, np.exp(1j * np.arange(4))) < 1e-11


def test_filtering_keeps_each_residual_with_its_eigenvalue_and_drops_the_noise():
    clean = np.sin(phases(times=220))
    noisy = clean[:200] + 0.05 * np.random.default_rng(0).normal(size=(200, 32))
    whole, filtered = (kc.ResDMD(tolerance=tolerance).fit(noisy, dt=DT) for tolerance in (None, 0.1))
    np.testing.assert_array_equal(
        filtered.residuals, whole.residuals[nearest(whole.eigenvalues, filtered.eigenvalues)]
    )
    assert relative_error(filtered.predict(DT * np.arange(200)), clean[:200]) < relative_error(
        noisy, clean[:200]
    )
    assert relative_error(filtered.forecast(20), clean[200:]) < 0.1


def test_refusals():
    with pytest.raises(kc.KoopmanError, match="a kernel or a dictionary"):
        kc.ResDMD(kernel="gaussian", dictionary="rbf")
    with pytest.raises(kc.KoopmanError, match="raise the tolerance"):
        kc.ResDMD(dictionary=np.asarray, tolerance=0.1).fit(np.random.default_rng(0).normal(size=(50, 2)))
