import numpy as np
import pytest
from scipy.io import savemat

from koopman_core.datasets import cylinder, make_dataset
from koopman_core.datasets.navier_stokes import CylinderFlow
from koopman_core.datasets.shedding import measure_shedding
from koopman_core.errors import KoopmanError

TIME = 0.2 * np.arange(151)


def test_the_miniature_wake_is_on_its_limit_cycle():
    wake = make_dataset("cylinder", quick=True)
    assert wake.attrs["strouhal"] == pytest.approx(0.165, rel=0.02)
    assert wake.attrs["periodicity"] < 1e-3

    # DMD is a second route to both figures.
    snapshots = wake.cylinder.values.reshape(151, -1).astype(float)
    left, values, right = np.linalg.svd(snapshots[:-1], full_matrices=False)
    eigenvalues = np.linalg.eigvals(left[:, :21].T @ snapshots[1:] @ right[:21].T / values[:21])
    np.testing.assert_allclose(np.abs(eigenvalues), 1, atol=1e-3)
    harmonics = np.sort(np.angle(eigenvalues))[11:] / (2 * np.pi * 0.2)
    np.testing.assert_allclose(harmonics, wake.attrs["strouhal"] * np.arange(1, 11), rtol=1e-3)

    mean = wake.cylinder.mean("time")
    assert mean.sel(x=0.5, y=0.6, method="nearest") < -1  # the upper shear layer turns clockwise
    assert np.linalg.norm(mean.values + mean.values[::-1]) < 0.03 * np.linalg.norm(mean)


def test_the_full_size_step_is_stable_and_converged():
    def advanced(steps):
        flow = cylinder._settled_flow({64: 1}).refined().refined()
        flow.advance(1, 5 * steps)
        return flow.vorticity

    used, finer = advanced(cylinder.STEPS[256]), advanced(2 * cylinder.STEPS[256])
    assert np.linalg.norm(used - finer) < 1e-3 * np.linalg.norm(finer)


def test_poisson_solver_recovers_a_planted_stream_function():
    flow = CylinderFlow(128)
    still = flow.stream_function(flow.vorticity)
    radius = flow.radius[:, None]
    s = np.log(2 * radius) - 1.8
    bump, wave = np.exp(-4 * s**2), np.cos(3 * flow.angle)
    vorticity = -bump * ((64 * s**2 - 8) * (1 + wave) - 9 * wave) / radius**2
    stream = flow.stream_function(vorticity.astype(np.float32))
    np.testing.assert_allclose(stream - still, bump * (1 + wave), atol=5e-3)


def test_shedding_measure_tells_periodic_from_nearly_periodic():
    phase = 2 * np.pi * 0.171 * TIME[:, None] - np.linspace(0, 2 * np.pi, 20, endpoint=False)
    wave = 3 + np.cos(phase) + 0.3 * np.sin(2 * phase)
    assert measure_shedding(wave, 0.2) == pytest.approx((0.171, 0), abs=1e-6)
    intruder = 0.01 * np.cos(phase + 2 * np.pi * 0.08 * TIME[:, None])
    assert measure_shedding(wave + intruder, 0.2)[1] == pytest.approx(0.01, rel=0.15)


def test_the_original_file_is_read_in_its_own_layout(tmp_path):
    x, y = np.linspace(-1, 8, 449), np.linspace(-2, 2, 199)
    column = np.repeat(x, 199) + 10 * np.tile(y, 449)  # y runs fastest
    swing = np.cos(2 * np.pi * 0.165 * TIME)
    savemat(tmp_path / "CYLINDER_ALL.mat", {"VORTALL": np.outer(column, swing), "nx": 199, "ny": 449})
    wake = make_dataset("cylinder", path=tmp_path / "CYLINDER_ALL.mat")
    assert wake.attrs["source"] == "file"
    assert wake.attrs["strouhal"] == pytest.approx(0.165, abs=1e-4)
    assert wake.cylinder.shape == (151, 199, 449)
    np.testing.assert_allclose(wake.cylinder[7], swing[7] * (10 * wake.y + wake.x), atol=1e-12)


@pytest.mark.parametrize("variable", ["UALL", "VORTALL"])
def test_a_file_without_the_full_vorticity_is_refused(variable, tmp_path):
    savemat(tmp_path / "wake.mat", {variable: np.ones((5, 151))})
    with pytest.raises(KoopmanError, match="VORTALL"):
        make_dataset("cylinder", path=tmp_path / "wake.mat")
