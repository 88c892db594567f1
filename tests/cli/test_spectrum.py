import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import T, X, koopman, wave


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_table_the_modes_and_the_plot():
    wave(np.random.default_rng(0).uniform(0, 10, 120)).to_netcdf("in.nc")
    koopman("spectrum --scale in.nc -o out.csv --modes modes.nc --plot out.svg")
    table = pd.read_csv("out.csv")
    assert list(table) == [
        *("real", "imag", "growth_rate", "frequency", "period", "amplitude", "residual", "verified", "kind"),
        *("share", "phase", "frequency_std", "growth_rate_std", "mode"),
    ]
    np.testing.assert_allclose(table[["frequency", "growth_rate", "amplitude"]], [[0.5, 0, 1]], atol=1e-6)
    mode = xr.load_dataset("modes.nc", auto_complex=True).u[0]
    np.testing.assert_allclose(mode / mode[0], np.exp(-1j * X), atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "unit", "frequency"),
    [
        (pd.Index(T.round(2), name="time (s)"), "s", 0.5),
        (pd.Index(50 * np.arange(200), name="t_ms"), "ms", 0.0005),
        (pd.date_range("2001-01-01", periods=200, name="date"), "day", 0.025),
        (pd.date_range("2001-01-01", periods=200, freq="MS", name="month").strftime("%Y-%m"), "month", 0.025),
    ],
)
def test_frequencies_are_in_the_files_own_unit(labels, unit, frequency):
    pd.DataFrame(wave().u.values, labels).to_csv("in.csv")
    assert f"cycles per {unit}." in koopman("spectrum in.csv -o out.csv --method dmd")
    assert pd.read_csv("out.csv").frequency[0] == pytest.approx(frequency)


def test_holes_are_filled_first():
    data = wave(T[:80])
    data.where(np.random.default_rng(0).random(data.u.shape) > 0.3).to_netcdf("in.nc")
    assert "missing values first" in koopman("spectrum in.nc -o out.csv --method dmd --rank 2")
    assert pd.read_csv("out.csv").frequency[0] == pytest.approx(0.5, rel=1e-3)


def test_settings_reach_the_method():
    wave().to_netcdf("in.nc")
    printed = koopman(
        "spectrum in.nc --method kedmd --kernel gaussian --bandwidth 7.5 --centers 30 --rank 5 -o out.csv"
    )
    assert "gaussian" in printed and "7.5" in printed and len(pd.read_csv("out.csv")) <= 6


def test_the_density_is_the_same_from_the_record_and_from_its_model():
    (wave() + 0.3 * np.random.default_rng(0).standard_normal(wave().u.shape)).to_netcdf("in.nc")
    koopman("spectrum in.nc --method dmd --rank 2 -o table.csv --density density.csv")
    koopman("fit in.nc --method dmd --rank 2 -o model.nc")
    koopman("spectrum model.nc -o table2.csv --density density2.csv --plot out.png")
    density = pd.read_csv("density.csv")
    assert density.frequency[density.power.idxmax()] == pytest.approx(0.5, abs=0.1)
    assert density.equals(pd.read_csv("density2.csv"))
    assert pd.read_csv("table.csv").equals(pd.read_csv("table2.csv"))


def test_the_measure_and_the_pseudospectrum_point_at_the_wave():
    wave().to_netcdf("in.nc")
    koopman("spectrum in.nc --method dmd --measure measure.csv --pseudospectrum least.csv")
    measure, least = pd.read_csv("measure.csv"), pd.read_csv("least.csv")
    assert abs(measure.frequency[measure.density.idxmax()]) == pytest.approx(0.5, abs=0.04)
    distance = np.abs(least.real + 1j * least.imag.abs() - np.exp(0.05j * np.pi))
    np.testing.assert_allclose(least.residual, distance, atol=0.01)


def test_windows_follow_a_drifting_frequency():
    steps = np.arange(1200)
    chirp = np.cos(2 * np.pi * (0.1 * steps + 2e-5 * steps**2))
    noisy = chirp + 0.3 * np.random.default_rng(0).standard_normal(1200)
    pd.DataFrame({"time": steps, "level": noisy}).to_csv("in.csv", index=False)
    koopman("spectrum in.csv --window 200 -o out.csv --plot out.png")
    leading = pd.read_csv("out.csv").groupby("window").first()
    assert len(leading) == 11 and leading.verified.all()
    np.testing.assert_allclose(leading.frequency, 0.1 + 4e-5 * leading.time, atol=0.003)


def test_spod_and_lag_take_their_options():
    wave().to_netcdf("in.nc")
    koopman("spectrum in.nc --method spod --block 40 --energies energies.csv --modes modes.nc")
    energies = pd.read_csv("energies.csv")
    assert energies.frequency[energies.energy.idxmax()] == pytest.approx(0.5)
    koopman("spectrum in.nc --method dmd --lag 4 -o out.csv")
    first = pd.read_csv("out.csv").iloc[0]
    assert (first.frequency, first["imag"]) == pytest.approx((0.5, np.sin(0.2 * np.pi)))
