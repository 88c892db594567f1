"""Every operator method, with no options, verifies a wave and never verifies noise."""

import numpy as np
import pytest
from operator_cases import DT, nearest, phases, relative_error

import koopman_core as kc

METHODS = {
    "dmd": kc.DMD(),
    "centres": kc.KernelEDMD(centers=30),
    "resdmd": kc.ResDMD(),
    "mpedmd": kc.MpEDMD(),
    **{kernel: kc.KernelEDMD(kernel) for kernel in ("gaussian", "matern", "polynomial")},
    **{name: kc.EDMD(name) for name in ("monomial", "legendre", "fourier", "rbf", "delay")},
}
WAVE = np.sin(phases(16, times=130))
WAVES = {
    "narrow": WAVE,
    "repeating": np.sin(phases(16, 0.5, 130)),
    "wide with a mean": np.sin(phases(300, times=130)) + 10,
    "complex": np.exp(1j * phases(4, times=130)),
    "tiny": 1e-12 * WAVE,
    "huge in float32": (1e12 * WAVE).astype(np.float32),
    "one sensor": WAVE[:, 0],
    "standing": np.outer(WAVE[:, 0], WAVE[0]),
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))


@each_method
@pytest.mark.parametrize("name", WAVES)
def test_a_wave_is_the_strongest_oscillation_and_is_verified(method, name):
    record = WAVES[name]
    model = method.fit(record[:120], dt=DT)
    strongest = model.spectrum_table().query("abs(frequency) > 0.01").iloc[0]
    assert abs(strongest.frequency) == pytest.approx(0.5 if name == "repeating" else 0.537, abs=1e-3)
    assert strongest.residual < 0.05
    forecast = model.forecast(10)
    assert np.iscomplexobj(forecast) == np.iscomplexobj(record)
    assert relative_error(forecast - record.mean(), record[120:] - record.mean()) < 0.05


def least_oscillating_residual(model):
    residuals = model.residuals[np.abs(np.angle(model.eigenvalues)) > 1e-8]
    return residuals.min(initial=np.inf)


@each_method
@pytest.mark.parametrize("shape", [(14, 200), (20, 1), (30, 2), (60, 300), (120, 1), (100, 6)], ids=str)
def test_noise_is_never_verified(method, shape):
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(size=shape) + 5 * (seed == 1)
        model = method.fit_pairs(noise[::2], noise[1::2]) if seed == 2 else method.fit(noise)
        assert least_oscillating_residual(model) > 0.3


@pytest.mark.parametrize(
    "method", [kc.ResDMD(centers=150), kc.EDMD(), kc.MpEDMD(), kc.DMD(delays=20)], ids=str
)
@pytest.mark.parametrize("sensors", [1, 3])
def test_long_noise_is_never_verified(method, sensors):
    assert least_oscillating_residual(method.fit(np.random.default_rng(7).normal(size=(3000, sensors)))) > 0.3


def test_an_eigenfunction_that_vanishes_after_one_step_verifies_no_frequency():
    noise = np.random.default_rng(4).normal(size=(20, 1))
    assert least_oscillating_residual(kc.KernelEDMD().fit_pairs(noise[::2], noise[1::2])) > 0.3


def test_a_transient_is_verified_although_it_dies_early():
    values = np.array([0.99, 0.6])
    model = kc.DMD().fit(values ** np.arange(120)[:, None] @ [[1, 2], [1, -1]])
    assert model.residuals[nearest(model.eigenvalues, values)].max() < 1e-3


@each_method
def test_a_constant_record_stays_constant(method):
    np.testing.assert_allclose(method.fit(np.full((20, 3), 2.5)).forecast(5), 2.5)


@pytest.mark.parametrize(
    "method",
    [*METHODS.values(), kc.ResDMD(tolerance=0.01), kc.ResDMD(dictionary="rbf", tolerance=0.01)],
    ids=str,
)
def test_a_saved_model_forecasts_the_same(method, tmp_path):
    model = method.fit(WAVE[:80])
    model.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(kc.load(tmp_path / "model.nc").forecast(5), model.forecast(5))


@pytest.mark.parametrize("method", [kc.HankelDMD, kc.HAVOK, kc.Convolutional])
@pytest.mark.parametrize("rank", [None, 8])
@pytest.mark.parametrize("shape", [(60, 300), (200, 1000), (120, 1), (3000, 2)], ids=str)
def test_delay_windows_never_verify_noise(method, rank, shape):
    for seed in range(2):
        noise = np.random.default_rng(seed).normal(size=shape) + 5 * seed
        assert least_oscillating_residual(method(rank=rank).fit(noise)) > 0.3
