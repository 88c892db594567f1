import numpy as np
import pytest
import xarray as xr

from koopman_core.study.topics import gauss_map, mpedmd, spectral_measures, wake_modes


def test_the_gauss_map_has_16_sound_and_20_spurious_eigenvalues():
    residuals = gauss_map.run(quick=True).tables["gauss_map_eigenvalues"].residual
    assert ((residuals < 0.01).sum(), (residuals > 0.1).sum()) == (16, 20)


def test_every_kernel_converges_at_nearly_its_order():
    table = spectral_measures.run(quick=True).tables["spectral_measure_orders"].query("smoothing == 0.025")
    np.testing.assert_allclose(table.observed_order, np.arange(1, 7), rtol=0.08)


def test_the_pendulum_agrees_with_its_autocorrelations():
    table = spectral_measures.pendulum_densities(quick=True)
    np.testing.assert_allclose(table["order 1"], table["reference"], atol=0.01)


def test_edmd_shrinks_as_predicted_and_mpedmd_keeps_the_energy():
    table = mpedmd.run(quick=True).tables["mpedmd_noise"].set_index("method")
    np.testing.assert_allclose(table.modulus["EDMD"], 1 / (1 + table.noise["EDMD"] ** 2), atol=0.02)
    np.testing.assert_allclose(table.final_energy["mpEDMD"], 1)


def test_planted_harmonics_are_the_verified_modes():
    grid = xr.Dataset(
        coords={"time": 0.2 * np.arange(151), "y": np.linspace(-2, 2, 9), "x": np.linspace(1, 8, 30)}
    )
    wake = np.exp(np.sin(2 * np.pi * 0.165 * grid.time + grid.y - grid.x))
    table = wake_modes.run(True, wake).tables["wake_verified_modes"]
    assert table.frequency[:3].tolist() == pytest.approx([0.165, 0.33, 0.495], abs=1e-4)
