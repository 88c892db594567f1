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
    assert list(table) == ["real", "imag", "growth_rate", "frequency", "period", "amplitude", "residual"]
    np.testing.assert_allclose(table[["frequency", "growth_rate"]][:2], [[0.5, 0], [-0.5, 0]], atol=1e-6)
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
