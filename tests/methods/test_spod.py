import pickle

import numpy as np
import pytest
from scipy.signal import csd

import koopman_core as kc
from benchmarks import spectrum_cases as cases


def record(count, sensors):
    return cases.turbulence(np.random.default_rng(0), count, sensors) + 5


@pytest.mark.parametrize(("count", "sensors"), [(2000, 6), (100, 120)], ids=["long", "wide"])
def test_energies_and_modes_are_those_of_welch_s_cross_spectra(count, sensors):
    values = record(count, sensors)
    centred = (values - values.mean(axis=0)).T
    cross = csd(centred, centred[:, None], fs=2, window=np.hamming(16), detrend=False)[1].transpose(2, 0, 1)
    energies, vectors = np.linalg.eigh(cross)
    model = kc.SPOD(block=16).fit(values, dt=0.5)
    np.testing.assert_allclose(model.energies().energy[:, :3], energies[:, :-4:-1], rtol=1e-7)
    np.testing.assert_allclose(
        np.abs(model.modes_at(0.25) @ vectors[2, :, :-4:-1].conj()), np.eye(3), atol=1e-6
    )


def test_a_long_wide_record_agrees_with_pyspod(tmp_path):
    pytest.importorskip("pyspod")
    from benchmarks.spectra import pyspod_of

    values = record(1600, 1100)
    model, theirs = kc.SPOD(block=64).fit(values), pyspod_of(values, 64, str(tmp_path))
    ratio = model.energies().energy.values[1:-1, :5] / theirs.eigs[1:-1, :5].real
    np.testing.assert_allclose(ratio, ratio[0, 0], rtol=1e-8)
    assert abs(np.vdot(model.modes_at(7 / 64)[0], theirs.get_modes_at_freq(7)[:, 0, 0])) == pytest.approx(1)


def test_intervals_cover_a_known_density_despite_gaps():
    steps = np.delete(np.arange(20_000), np.r_[3000:3700, 9000:9003, 15_000])
    values = cases.noise("white", np.random.default_rng(0), 20_000)[steps]
    energies = kc.SPOD(block=512).fit(values, times=steps).energies().isel(frequency=slice(1, -1))
    assert 0.9 < ((energies.lower < 2) & (energies.upper > 2)).mean() < 0.99


@pytest.mark.parametrize("shape", [(300, 4), (150, 400)], ids=["long", "wide"])
def test_a_model_is_saved_and_says_that_it_cannot_forecast(tmp_path, shape):
    model = kc.SPOD().fit(record(*shape))
    model.save(tmp_path / "model.nc")
    for copy in (kc.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert copy.energies().equals(model.energies()) and copy.density().equals(model.density())
        assert copy.spectrum_table().equals(model.spectrum_table())
        np.testing.assert_allclose(copy.modes_at(0.11), model.modes_at(0.11), atol=1e-9)
    with pytest.raises(kc.KoopmanError, match="auto"):
        model.forecast(3)
    with pytest.raises(kc.KoopmanError, match="shorter block"):
        kc.SPOD(block=256).fit(record(*shape))
