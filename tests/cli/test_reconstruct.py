import warnings
from pathlib import Path

import h5py
import matplotlib.image
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from click.testing import CliRunner
from commands import KEPT, T, koopman, wave

from koopman_core.cli import main
from koopman_core.io.preview import Preview
from koopman_core.reconstruction.api import plan_reconstruction
from koopman_core.series.build import as_series


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_absent_times_are_filled_flagged_and_drawn():
    wave().isel(time=KEPT).to_netcdf("in.nc")
    assert "Wrote out.nc, out.png" in koopman("reconstruct in.nc -o out.nc --plot out.png")
    result = xr.load_dataset("out.nc")
    np.testing.assert_allclose(result.u, wave().u, atol=1e-6)
    np.testing.assert_array_equal(result.u[KEPT], wave().u[KEPT])
    np.testing.assert_array_equal(np.flatnonzero(~result.u_filled.any("x")), KEPT)
    assert result.u.units == result.u_std.units == "m" and matplotlib.image.imread("out.png").std() > 0.1


def test_a_grid_gives_the_same_result_in_every_layout():
    grid = np.sin(np.arange(35).reshape(5, 7) / 4 - np.pi * T[:40, None, None])
    kept = [time for time in KEPT if time < 38] + [39]
    data = xr.Dataset({"u": (("t", "y", "x"), grid[kept])}, {"t": T[kept]})
    data.to_netcdf("first.nc")
    data.transpose().to_netcdf("last.nc")
    scipy.io.savemat("v5.mat", {"u": grid[kept].T, "t": T[kept]})
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file["u"], file["t"] = grid[kept], T[kept, None]
    for name in ("first.nc", "last.nc", "v5.mat", "v73.mat"):
        koopman(f"reconstruct {name} -o out_{name} --method optdmd")
    first = xr.load_dataset("out_first.nc").u.values
    np.testing.assert_allclose(first, grid, atol=1e-8)
    np.testing.assert_allclose(xr.load_dataset("out_last.nc").u, first.T, atol=1e-9)
    version_5 = scipy.io.loadmat("out_v5.mat")
    np.testing.assert_allclose(version_5["u"], first.T, atol=1e-9)
    assert version_5["t"].shape == (1, 40) and version_5["u_filled"].shape == version_5["u_std"].shape == (
        7,
        5,
        40,
    )
    with h5py.File("out_v73.mat") as file:
        np.testing.assert_allclose(file["u"], first, atol=1e-9)


def test_a_table_keeps_its_style_with_error_bars_beside_it():
    Path("in.csv").write_text(
        "Tag;a;b;dead\n" + "".join(f"{d}.01.2024;{d},5;7;\n" for d in (18, 17, 15, 14, 13, 12, 11))
    )
    koopman("reconstruct in.csv -o out.csv --method linear")
    expected = "Tag;a;b;dead\n" + "".join(f"{day}.01.2024;{day},5;7;\n" for day in range(11, 19))
    values, errors = (pd.read_csv(name, sep=";", decimal=",") for name in ("out.csv", "out.std.csv"))
    Path("expected.csv").write_text(expected)
    pd.testing.assert_frame_equal(values, pd.read_csv("expected.csv", sep=";", decimal=","))
    assert list(errors) == list(values) and errors.a[0] == 0 and errors.a[5] >= 0 and errors.dead.isna().all()


def test_holes_in_a_complex_array_with_time_last():
    truth = (10 + np.exp(1j * (np.arange(12)[:, None] / 2 - np.pi * T[:60]))).astype("c8")
    holes = np.random.default_rng(0).random(truth.shape) < 0.2
    np.save("in.npy", np.where(holes, np.nan, truth))
    koopman("reconstruct in.npy --time-axis -1 -o out.npy")
    values, std = np.load("out.npy"), np.load("out.std.npy")
    np.testing.assert_array_equal(values[~holes], truth[~holes], strict=True)
    np.testing.assert_allclose(values, truth, atol=0.02)
    assert std.dtype == "f4" and not std[~holes].any()


@pytest.mark.parametrize("form", ["column", "dimension"])
def test_runs_are_filled_apart(form):
    times = np.array([0, 1, 2, 4, 5, 6, 7])
    runs = xr.Dataset(
        {"y": (("trial", "t"), [times + 10.0, -times + 0.0])}, {"trial": ["b", "a"], "t": times}
    )
    runs.to_netcdf("dimension.nc")
    runs.to_dataframe().assign(note="fine").to_csv("column.csv")
    koopman(f"reconstruct {next(Path().glob(form + '.*'))} --run trial --method linear -o out.csv")
    result = pd.read_csv("out.csv")
    assert list(result.trial) == ["b"] * 8 + ["a"] * 8
    np.testing.assert_allclose(result.y, [*range(10, 18), *range(0, -8, -1)], atol=1e-9)


@pytest.mark.parametrize("at", ["at.txt", "at.csv", "at.npy", "at.mat", "at.nc"])
def test_times_from_a_file(at):
    times = np.array([0.123, 1.0, 4.56])
    wave().to_netcdf("in.nc")
    np.savetxt("at.txt", times), np.save("at.npy", times), scipy.io.savemat("at.mat", {"tq": times})
    wave(times).to_netcdf("at.nc"), pd.DataFrame({"a": 1, "time": times}).to_csv("at.csv", index=False)
    koopman(f"reconstruct in.nc --at {at} -o out.nc --method optdmd")
    xr.testing.assert_allclose(xr.load_dataset("out.nc").u, wave(times).u, atol=1e-8)


@pytest.mark.parametrize("at", ["2024-06-01T03:30+02:00", "2024-06-01 01:30Z", "2024-06-01 03:30"])
def test_a_requested_date_is_read_on_the_records_clock(at):
    Path("in.csv").write_text(
        "time,a\n" + "".join(f"2024-06-01T0{hour}:00+02:00,{hour}\n" for hour in range(8))
    )
    Path("at.txt").write_text(at)
    koopman("reconstruct in.csv --at at.txt -o out.csv --method linear")
    result = pd.read_csv("out.csv")
    assert list(result.time) == ["2024-06-01T03:30+02:00"] and result.a[0] == pytest.approx(3.5)


def test_a_table_without_times_gains_them_at_another_step():
    Path("in.csv").write_text("a,b\n" + "".join(f"{n % 2},{n}\n" for n in range(8)))
    koopman("reconstruct in.csv --dt 2 --step 1 --method linear -o out.csv")
    result = pd.read_csv("out.csv")
    np.testing.assert_allclose(result[["time", "b"]], np.arange(15)[:, None] * [1, 0.5], atol=1e-9)


def test_a_plot_samples_the_values_that_were_written():
    data = xr.Dataset(
        {name: (("x", "time", "y"), np.random.default_rng(0).random((20, 9, 30))) for name in "uv"}
    )
    series = as_series(data.assign_coords(time=np.arange(9)))
    preview = Preview(plan_reconstruction(series).result, series.layout)
    preview.result.load()
    np.testing.assert_array_equal(preview.values[""], series.snapshots.load()[:, preview.sensors])
    assert len(preview.labels()) == 256 and preview.labels()[-1] == "v, x 19, y 29"


@pytest.mark.parametrize("chosen", ["", "--var u"])
def test_no_name_of_the_users_is_overwritten(chosen):
    data = wave(T[:12]).drop_isel(time=4)
    data = data.assign(u_std=data.u + 2, u_filled=data.u + 4).assign_attrs(reconstruction="by hand")
    data.to_netcdf("in.nc")
    printed = koopman(f"reconstruct in.nc -o out.nc --method linear --plot out.png {chosen}")
    result = xr.load_dataset("out.nc")
    xr.testing.assert_equal(result[list(data)].drop_isel(time=4), data)
    assert "of u is u_std_2" in printed and "of u is u_filled_2" in printed
    assert result.u_filled_2[4].all() and result.u_std_2[4].all() and result.reconstruction == "by hand"
    koopman(f"reconstruct out.nc -o again.nc --method linear {chosen}")
    assert set(xr.load_dataset("again.nc")) == set(result)


def test_an_output_keeps_its_mode_and_a_link_leads_to_the_new_file():
    wave(T[:12]).to_netcdf("in.nc")
    Path("private.nc").touch(0o600)
    Path("out.nc").symlink_to("private.nc")
    koopman("reconstruct in.nc -o out.nc")
    assert Path("private.nc").stat().st_mode & 0o777 == 0o600 and "u_std" in xr.load_dataset("private.nc")


def test_an_uneven_record_says_so():
    wave(np.sort(np.random.default_rng(0).uniform(0, 9, 40))).to_netcdf("in.nc")
    printed = koopman("reconstruct in.nc -o out.nc")
    assert "--step" in printed and "Nothing is missing" not in printed


def test_a_librarys_warning_is_not_shown(monkeypatch, recwarn):
    monkeypatch.setattr("koopman_core.cli.job.say", lambda _: warnings.warn("of a library", stacklevel=1))
    wave(T[:12]).to_netcdf("in.nc")
    assert CliRunner().invoke(main, "reconstruct in.nc -o out.nc", env={"KOOPMAN_DEBUG": ""}).exit_code == 0
    assert not [warning for warning in recwarn if "of a library" in str(warning.message)]


def test_compare_ranks_the_methods():
    wave(T[:60]).isel(x=slice(8)).to_netcdf("in.nc")
    assert "linear" in koopman("compare in.nc -o scores.csv")
    errors = pd.read_csv("scores.csv", index_col="method").error
    assert errors["auto"] < 1e-6 < errors["linear"] < errors["mean"]
