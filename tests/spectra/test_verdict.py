"""Records with known spectra. benchmarks/spectra.py measures the same rates on hundreds of them."""

import os
import pickle
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import koopman_core as kc
from benchmarks import spectrum_cases as cases
from benchmarks.spectrum_cases import oscillations

STEPS = np.arange(1000.0)


def rng(seed=0):
    return np.random.default_rng(seed)


def statsmodels_table(name):
    if (package := find_spec("statsmodels")) is None:
        pytest.skip("needs the data that comes with statsmodels")
    return (
        pd.read_csv(Path(package.origin).parent / "datasets" / name / f"{name}.csv").to_numpy()[:, 1:].ravel()
    )


def test_few_records_of_any_colour_have_a_verified_oscillation():
    alarms = []
    for seed, colour in enumerate(list(cases.COLOURS) * 6):
        steps = cases.with_gaps(rng(seed), 300) if seed % 2 else np.arange(300)
        values = cases.noise(colour, rng(seed), 300, 4 if seed % 3 == 0 else 1)[steps]
        alarms.append(len(cases.significant_frequencies(values, steps)) > 0)
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("method", [kc.DMD(), kc.HankelDMD(), kc.MpEDMD()], ids=lambda each: each.name)
def test_smoothed_noise_has_small_residuals_and_no_verified_oscillation(method):
    assert oscillations(method.fit(cases.noise("smoothed", rng(), 1000, 20))).empty


def test_random_walks_have_no_verified_oscillation_even_where_their_components_are_cosines():
    assert oscillations(kc.Auto().fit(cases.noise("integrated", rng(), 1000, 10))).empty
    assert oscillations(kc.DMD().fit(cases.noise("smoothed", rng(), 100, 400))).empty


@pytest.mark.parametrize("steps", [STEPS, cases.with_gaps(rng(), 1000), np.sort(rng().uniform(0, 1000, 800))])
def test_a_row_has_the_kind_share_amplitude_and_phase_of_each_part(steps):
    tones = 2 * np.cos(0.4 * (steps - steps[0]) + 1) + 0.7 * np.cos(1.3 * (steps - steps[0]) - 2)
    values = 10 + tones + 0.003 * steps + 0.3 * cases.red_noise_at(steps, rng(2), 3)
    table = kc.Auto().fit(values, times=steps).spectrum_table().query("verified")
    assert list(table.kind) == ["tone", "trend", "tone", "mean"]
    np.testing.assert_allclose(table.share, np.array([2, 0.75, 0.245, 0]) / values.var(), atol=0.03)
    np.testing.assert_allclose(table.amplitude, [2, 0.866, 0.7, values.mean()], atol=0.08)
    np.testing.assert_allclose(table.phase[[0, 2]], [1, -2], atol=0.15)


def test_a_complex_tone_keeps_its_direction():
    values = np.exp(-0.7j * STEPS) + rng().standard_normal((1000, 2)) @ [1, 1j]
    found = oscillations(kc.Auto().fit(values))[["frequency", "amplitude"]]
    np.testing.assert_allclose(found, [[-0.7 / (2 * np.pi), 1]], rtol=0.1)


@pytest.mark.parametrize("name", ["tone, uneven times", "ring-down"])
def test_errors_are_as_large_as_the_standard_deviations_say(name):
    make, rate = cases.PLANTED[name]
    rows = pd.concat(oscillations(kc.Auto().fit(*make(rng(seed)))).head(1) for seed in range(12))
    scores = [(rows.frequency - rate.imag / (2 * np.pi)) / rows.frequency_std]
    scores += [(rows.growth_rate - rate.real) / rows.growth_rate_std] * bool(rate.real)
    assert len(rows) == 12 and 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.5


@pytest.mark.parametrize("sensor_noise", [0, 3])
def test_a_driven_rotation_is_a_damped_resonance(sensor_noise):
    [row] = oscillations(kc.Auto().fit(cases.driven_rotation(rng(), 4000, sensor_noise))).itertuples()
    assert row.kind == "resonance" and row.residual > 0.3
    assert abs(row.growth_rate - np.log(0.95)) < 3 * row.growth_rate_std < 0.02
    assert abs(row.frequency - 0.3 / (2 * np.pi)) < 2.5 * row.frequency_std < 0.003


def test_dozens_of_close_tones_are_resolved():
    steps, amplitudes = np.arange(3000.0), np.geomspace(100, 2, 30)
    cycles = rng().permutation(
        np.add.outer([120, 240, 360], [0, 2.1, 9, 13.3, 22, 25, 33, 40.4, 47, 55]).ravel()
    )
    values = np.cos(2 * np.pi * np.outer(steps, cycles / 3000) + cycles) @ amplitudes
    found = oscillations(kc.Auto().fit(values + cases.noise("red", rng(), 3000)[:, 0]))
    np.testing.assert_allclose(found.amplitude, amplitudes, atol=0.5)


def test_each_wavering_tone_in_turbulence_is_one_row_at_a_peak_of_spod():
    values = cases.turbulence(rng(), 2000, 60)
    table = kc.Auto().fit(values).spectrum_table()
    np.testing.assert_allclose(
        table.query("verified and kind != 'mean'").frequency, [0.11, 0.19, 0.31], atol=1e-3
    )
    np.testing.assert_allclose(table.amplitude[:3], [0.5, 0.25, 0.167], rtol=0.15)
    np.testing.assert_allclose(
        oscillations(kc.SPOD().fit(values)).frequency, [0.11, 0.19, 0.31], atol=1 / 256
    )


def test_a_tone_whose_phase_wanders_slowly_is_not_split():
    records = (cases.turbulence(rng(seed), 2000, 20, jitter=0.04) for seed in range(5))
    assert [len(cases.significant_frequencies(values)) for values in records] == [3] * 5


def test_two_resonances_are_not_taken_for_a_filter_s_sidelobes():
    white = rng().standard_normal((3, 4000))
    both = sum(
        lfilter([1], [1, -1.92 * np.cos(angle), 0.96**2], white[index])
        for index, angle in enumerate([0.5, 0.9])
    )
    np.testing.assert_allclose(
        np.sort(2 * np.pi * cases.significant_frequencies(both)), [0.5, 0.9], atol=0.015
    )
    assert not len(cases.significant_frequencies(lfilter(np.ones(12), 1, white[2])))


def test_the_tide_gauge_has_utide_s_constituents():
    path = Path(os.environ.get("KOOPMAN_DATA_MIRROR", "")) / "HNL2010.asc"
    if not path.is_file():
        pytest.skip("HNL2010.asc is not in the folder KOOPMAN_DATA_MIRROR")
    level = np.loadtxt(path)[:, 1]
    found = oscillations(kc.Auto().fit(np.where(np.abs(level) < 9000, level, np.nan)))
    # Hours and millimetres of M2, K1, O1, S2 and N2 from UTide 0.4.0, without nodal corrections.
    for period, amplitude in {12.421: 175.6, 23.934: 155.8, 25.819: 86.4, 12.0: 52.3, 12.658: 34.8}.items():
        [row] = found[np.abs(found.period / period - 1) < 2e-3].itertuples()
        assert row.kind == "tone" and row.amplitude == pytest.approx(amplitude, rel=0.05)


def test_the_sunspot_cycle_comes_first_and_is_damped():
    first = kc.Auto().fit(statsmodels_table("sunspots")).spectrum_table().iloc[0]
    assert first.verified and first.kind == "resonance" and 10 < first.period < 11.5
    assert first.growth_rate < -2 * first.growth_rate_std


def test_el_nino_has_an_annual_tone_and_a_broad_peak():
    model = kc.Auto().fit(statsmodels_table("elnino"), dt=1 / 12)
    first, density = model.spectrum_table().iloc[0], model.density().query("frequency < 0.8")
    assert first.verified and first.kind == "tone" and first.period == pytest.approx(1, abs=1e-3)
    assert 2 < 1 / density.frequency[density.power.idxmax()] < 7


@pytest.mark.parametrize("lag", [1, 5])
def test_a_diffusion_has_its_generator_s_eigenvalues_and_no_delays(lag):
    path, rates = cases.diffusion(rng(), 40_000)
    model = kc.Auto(lag=lag).fit(path, dt=0.002)
    found = model.spectrum_table().query("verified and kind == 'decay'").nlargest(3, "real")
    np.testing.assert_allclose(found["real"], np.exp(rates * 0.002 * lag), atol=0.02)
    assert (np.abs(found.growth_rate - rates) < 3 * found.growth_rate_std).all()
    assert model.dynamics.memory == kc.EDMD().fit(path).dynamics.memory == 1
    slowest = model.eigenfunctions(np.array([-0.75, -0.25, 0.25, 0.75]))[:, found["mode"].iloc[0]].real
    assert np.sign(slowest * slowest[0]).tolist() == [1, 1, -1, -1]


def test_a_lag_forecasts_in_its_own_steps_and_has_no_error_bars():
    values = np.sin(np.arange(4) - 0.1 * STEPS[:, None])
    for count in (199, 200):
        np.testing.assert_allclose(
            kc.DMD(lag=3).fit(values[:count]).forecast(2), values[[count + 2, count + 5]]
        )
    with pytest.raises(kc.KoopmanError, match="without a lag"):
        kc.DMD(lag=3).fit(values).forecast(2, return_std=True)


@pytest.mark.parametrize("method", [kc.DMD(), kc.EDMD(), kc.MpEDMD()], ids=lambda each: each.name)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_two_standing_waves_get_delays(method, noise):
    t, x = 0.05 * np.arange(300), np.linspace(-5, 5, 8)
    values = np.outer(np.cos(2.3 * t), 1 / np.cosh(x + 3)) + np.outer(
        np.sin(2.8 * t), np.tanh(x) / np.cosh(x)
    )
    found = oscillations(method.fit(values + noise * rng().standard_normal(values.shape), times=t)).head(2)
    np.testing.assert_allclose(2 * np.pi * found.frequency, [2.3, 2.8], atol=1e-8 + 2 * noise)


def test_mpedmd_keeps_the_norm_of_a_noisy_pulse():
    pulse = np.exp(
        (np.cos(np.linspace(0, 2 * np.pi, 128, endpoint=False) - 0.049 * STEPS[:200, None]) - 1) / 0.01
    )
    forecast = kc.MpEDMD().fit(pulse + 0.05 * rng().standard_normal(pulse.shape)).forecast(300)
    np.testing.assert_allclose(np.linalg.norm(forecast, axis=1), np.linalg.norm(pulse[0]), rtol=0.05)


@pytest.mark.parametrize("steps", [np.arange(4000), cases.with_gaps(rng(), 4000)], ids=["whole", "gaps"])
def test_the_density_of_red_noise_is_its_formula(steps):
    values = 1000 * cases.noise("red", rng(), 4000, 3)[steps]
    density = kc.DMD().fit(values, times=0.5 * steps).density()
    truth = 1e6 / np.abs(1 - 0.9 * np.exp(1j * np.pi * density.frequency)) ** 2
    assert 0.88 < np.mean((density.lower < truth) & (truth < density.upper)) < 0.995
    assert np.median(np.abs(np.log(density.background / truth))) < 0.08


def test_eigenfunctions_advance_by_their_eigenvalues_on_new_wide_data():
    waves = np.sin(np.linspace(0, 6, 500) - 0.3 * STEPS[:90, None]) + np.cos(
        np.arange(500) + 0.7 * STEPS[:90, None]
    )
    field = xr.DataArray(waves, {"time": STEPS[:90], "x": np.arange(500)})
    model = kc.DMD(delays=2).fit(field[:50])
    values = model.eigenfunctions(field[60:, ::-1].T)
    assert values.dims == ("time", "mode") and values[0].isnull().all() and (np.abs(values[1:]) > 1).all()
    np.testing.assert_allclose(values[2:], values[1:-1] * model.eigenvalues, atol=1e-8)


def test_pickled_and_loaded_models_give_the_same_tables(tmp_path):
    model = kc.Auto().fit(cases.driven_rotation(rng(), 300) + 3 * np.cos(1.3 * STEPS[:300, None]))
    model.save(tmp_path / "model.nc")
    for copy in (kc.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert copy.spectrum_table().equals(model.spectrum_table()) and copy.density().equals(model.density())


def test_a_version_1_file_is_judged_by_its_residuals():
    model = kc.load(Path(__file__).parents[1] / "io" / "fixtures" / "v1-linear.nc")
    np.testing.assert_allclose(oscillations(model)[["frequency", "amplitude"]], [[0.3 / (2 * np.pi), 1]])
    with pytest.raises(kc.KoopmanError, match="fit the model again"):
        model.density()
