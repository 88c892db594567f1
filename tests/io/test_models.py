import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import koopman_core as kc
from koopman_core.io import models
from koopman_core.io.model_parts import MODULES
from koopman_core.io.models import KINDS, is_model_file
from koopman_core.series.snapshots import Snapshots

FIXTURES = Path(__file__).parent / "fixtures"


def wave(times=60, sensors=5, noise=0.0):
    values = np.sin(np.arange(sensors) - 0.3 * np.arange(times)[:, None])
    return values + noise * np.random.default_rng(0).standard_normal(values.shape)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def reloaded(model, path):
    model.save(path)
    return kc.load(path)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "spod"])
def test_version_1_files_still_give_their_forecast(kind):
    model = kc.load(FIXTURES / f"v1-{kind}.nc")
    expected = np.loadtxt(FIXTURES / f"v1-{kind}.txt", ndmin=2)
    assert model.dynamics.kind == kind
    np.testing.assert_allclose(np.asarray(model.forecast(10)).reshape(10, -1), expected, atol=1e-8)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v2-*.nc")), ids=lambda path: path.stem)
def test_version_2_files_still_give_their_forecast_and_band(path):
    found = np.reshape(kc.load(path).forecast(10, return_std=True), (20, -1))
    np.testing.assert_allclose(found, np.loadtxt(path.with_suffix(".txt"), ndmin=2), rtol=1e-6, atol=1e-7)


def test_the_version_2_files_hold_every_part_that_the_format_names():
    documents = b""
    for path in FIXTURES.glob("v2-*.nc"):
        with netCDF4.Dataset(path) as file:
            documents += file["outlook/scalars"][...].tobytes()
    assert [name for name in MODULES if f'"$part": "{name}"'.encode() not in documents] == []


def test_a_version_1_file_says_what_it_lacks_and_can_be_saved_again(path):
    model = reloaded(kc.load(FIXTURES / "v1-linear.nc"), path)
    np.testing.assert_allclose(model.forecast(10), np.loadtxt(FIXTURES / "v1-linear.txt"), atol=1e-8)
    assert list(kc.forecast(model, 10)) == ["height"]
    for ask in (lambda: model.forecast(10, return_std=True), lambda: kc.pseudospectrum(model, [1j])):
        with pytest.raises(kc.KoopmanError, match="version 1"):
            ask()


@pytest.mark.parametrize(
    "method", [kc.DMD(), kc.EDMD(), kc.MpEDMD(), kc.KernelEDMD(centers=10), kc.HankelDMD()]
)
def test_a_loaded_model_gives_its_pseudospectrum_and_spectral_measure(path, method):
    model, points = method.fit(wave(noise=0.1)), np.linspace(-3, 3, 7)
    loaded = reloaded(model, path)
    for analysis, where in ((kc.pseudospectrum, np.exp(1j * points)), (kc.spectral_measure, points)):
        np.testing.assert_allclose(analysis(loaded, where), analysis(model, where), rtol=1e-9)


def test_a_new_process_predicts_identically_without_jax(path):
    model = kc.HankelDMD().fit(wave(noise=0.1))
    model.save(path)
    script = (
        "import sys, numpy, koopman_core as kc;"
        "numpy.save(sys.argv[2], kc.load(sys.argv[1]).forecast(20)); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path, path.with_suffix(".npy")], check=True)
    np.testing.assert_array_equal(np.load(path.with_suffix(".npy")), model.forecast(20))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_wide_models_keep_their_answers_and_mask(path, dtype, noise):
    values = wave(30, 500, noise).astype(dtype) * (1j if dtype == "c16" else 1)
    values[:, 7] = np.nan
    model = kc.DMD(rank=2).fit(values)
    loaded = reloaded(reloaded(model, path), path)
    assert loaded.forecast(40).dtype == dtype
    assert np.isnan(loaded.forecast(40)[:, 7]).all()
    np.testing.assert_allclose(loaded.forecast(40), model.forecast(40), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(loaded.forecast(3, values[4]), model.forecast(3, values[4]), atol=1e-12)
    np.testing.assert_allclose(loaded.modes, model.modes, atol=1e-12)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_labels_and_awkward_names_come_back(path, calendar):
    coords = {
        "when": xr.date_range("2001-01-01", periods=60, freq="MS", calendar=calendar),
        "site/name": ["Zürich", "=1+1", "a b", "", "$x$"],
        "level": ((), np.float32(2.5), {"units": "m"}),
        "opened": ("site/name", np.arange(5).astype("M8[D]").astype("M8[ns]")),
    }
    attrs = {"units": "m/s", "range": np.array([0.0, 1.0]), "count": np.int16(3), "nothing": None}
    field = xr.DataArray(wave().T, coords, ("site/name", "when"), attrs=attrs)
    model = kc.HankelDMD().fit(xr.Dataset({"u (m/s)": field, "v": field[:, ::-1].assign_coords(coords)}))
    loaded = reloaded(model, path)
    xr.testing.assert_identical(loaded.forecast(14), model.forecast(14))
    assert loaded.spectrum_table().equals(model.spectrum_table())
    assert (loaded.notes, loaded.time_unit) == (model.notes, "months")


def test_only_the_ends_are_kept_even_when_they_are_lone_snapshots(path):
    steps = np.r_[0, 3:5000, 5002, 5005]
    model = kc.HankelDMD(delays=6).fit(np.sin(0.3 * steps), times=steps)
    loaded = reloaded(model, path)
    assert len(loaded.states) == 14
    np.testing.assert_allclose(loaded.forecast(5), np.sin(0.3 * np.arange(5006, 5011)), atol=1e-8)
    np.testing.assert_array_equal(loaded.predict([0, 7.5]), model.predict([0, 7.5]))


def test_a_saved_havok_model_says_that_it_cannot_replay(path):
    with pytest.raises(kc.KoopmanError, match="does not hold its record"):
        reloaded(kc.HAVOK().fit(wave()), path).replay()


def test_a_wide_basis_moves_in_blocks(path, monkeypatch):
    values, widths = wave(20, 40_000), []
    model = kc.DMD().fit(values)

    def read(columns):
        widths.append(columns.stop - columns.start)
        return values[:, columns]

    basis = replace(model.frame.basis, snapshots=Snapshots(values.shape, values.dtype, read, True))
    monkeypatch.setattr(models, "IN_MEMORY_ENTRIES", 1000)
    loaded = reloaded(replace(model, frame=replace(model.frame, basis=basis)), path)
    assert max(widths) < 20_000 and not loaded.frame.basis.snapshots.in_memory
    assert path.stat().st_size < values.nbytes / 3
    np.testing.assert_allclose(loaded.forecast(5), wave(25, 40_000)[20:], atol=1e-9)
    kc.DMD().fit(wave()).save(path)
    with pytest.raises(kc.KoopmanError, match="has changed"):
        loaded.forecast(5)


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [("koopman_model_version", 3, "version 3.*newer.*upgrade"), ("kind", "json.loads", "unknown kind")],
)
def test_files_from_the_future_are_refused(path, attribute, value, message):
    kc.DMD().fit(wave()).save(path)
    with netCDF4.Dataset(path, "a") as file:
        file.setncattr(attribute, value)
    assert is_model_file(path)
    with pytest.raises(kc.KoopmanError, match=message):
        kc.load(path)


def test_other_files_are_refused(path):
    with pytest.raises(kc.KoopmanError, match="no such file"):
        kc.load(path)
    for write in (
        xr.Dataset({"x": ("time", [1.0])}).to_netcdf,
        lambda path: path.write_text("1,2"),
        Path.touch,
    ):
        write(path)
        assert not is_model_file(path)
        with pytest.raises(kc.KoopmanError, match="not a model file"):
            kc.load(path)
        path.unlink()


def test_truncated_or_altered_files_are_refused(path):
    model = kc.HankelDMD().fit(wave(noise=0.1))
    model.save(path)
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(model.dynamics.start.tobytes())] ^= 1
    for damaged in (whole[: len(whole) // 2], flipped):
        path.write_bytes(damaged)
        with pytest.raises(kc.KoopmanError, match="damaged"):
            kc.load(path)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    kc.DMD().fit(wave()).save(path)
    earlier = path.read_bytes()
    with pytest.raises(kc.KoopmanError, match="cannot hold your function"):
        kc.EDMD(dictionary=lambda x: np.hstack([x, x**2])).fit(wave()).save(path)

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(models, "_write_basis", full_disk)
    with pytest.raises(OSError, match="No space"):
        kc.HankelDMD().fit(wave()).save(path)
    assert path.read_bytes() == earlier and list(path.parent.iterdir()) == [path]
