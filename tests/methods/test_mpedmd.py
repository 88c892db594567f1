import numpy as np
import pytest
from operator_cases import gap, nearest, phases, polluted_dictionary, relative_error, rotation_pairs

import koopman_core as kc


def test_the_matrix_preserves_the_gram_matrix_and_unit_modulus_verifies_nothing():
    x, y = rotation_pairs()
    model = kc.MpEDMD(polluted_dictionary).fit_pairs(x, y, np.ones(64))
    basis, lifted = model.dynamics.basis, polluted_dictionary(x)
    gram, matrix = lifted.conj().T @ lifted, basis @ model.dynamics.operator @ np.linalg.inv(basis)
    vectors = basis @ model.dynamics.eigenpairs[1]
    np.testing.assert_allclose(matrix.conj().T @ gram @ matrix, gram, atol=1e-11 * np.abs(gram).max())
    np.testing.assert_allclose(vectors.conj().T @ gram @ vectors, np.eye(7), atol=1e-11)
    np.testing.assert_allclose(np.abs(model.eigenvalues), 1, atol=1e-11)
    observable = np.arange(7.0)
    weights = np.abs(vectors.conj().T @ gram @ observable) ** 2
    assert weights.sum() == pytest.approx((observable @ gram @ observable).real, rel=1e-11)
    assert gap(model.eigenvalues, [*np.exp(1j * np.arange(4)), -1]) < 1e-11
    assert model.residuals[nearest(model.eigenvalues, [-1])] == pytest.approx([0.832294], abs=1e-6)


def test_noise_shrinks_edmd_but_not_mpedmd():
    generator = np.random.default_rng(0)
    angles = generator.uniform(0, 2 * np.pi, (100_000, 1))
    noise = generator.normal(scale=0.3 / np.sqrt(2), size=(2, 100_000, 1, 2)) @ [1, 1j]
    pairs = np.exp(1j * np.array([angles, angles + 1])) + noise
    assert abs(kc.EDMD(np.asarray).fit_pairs(*pairs).eigenvalues[0]) == pytest.approx(1 / 1.09, abs=3e-3)
    assert gap(kc.MpEDMD(np.asarray).fit_pairs(*pairs).eigenvalues, [np.exp(1j)]) < 3e-3


def test_a_large_mean_stays_put():
    record = 1000 + np.random.default_rng(0).normal(size=(100, 2))
    assert np.abs(kc.MpEDMD().fit(record).forecast(200) - 1000).max() < 20


def test_a_short_noisy_record_gets_a_smaller_dictionary():
    clean = np.sin(phases(times=110)[:, 0])
    model = kc.MpEDMD().fit(clean[:100] + 0.05 * np.random.default_rng(0).normal(size=100))
    assert relative_error(model.forecast(10), clean[100:]) < 0.2


@pytest.mark.parametrize(("degree", "harmonics"), [(None, 1), (2, 2)])
def test_a_closed_dictionary_is_exact_and_unitary_on_part_of_a_period(degree, harmonics):
    record = np.sin(0.1 * np.arange(140)[:, None] + [0, 1]) + 3
    model = kc.MpEDMD(degree=degree).fit(record[:40])
    operator = model.dynamics.operator
    np.testing.assert_allclose(operator.T @ operator, np.eye(2 * harmonics + 1), atol=1e-11)
    assert gap(model.eigenvalues, np.exp(0.1j * np.arange(-harmonics, harmonics + 1))) < 1e-9
    np.testing.assert_allclose(model.forecast(100), record[40:], atol=1e-8)
