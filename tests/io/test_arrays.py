"""HDF5, MATLAB and NumPy files, made and checked with the libraries themselves."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from koopman_core.errors import KoopmanError
from koopman_core.io import read_record, write_result

T = np.array([0, 0.5, 1.5, 2])
U = np.arange(12.0).reshape(3, 4) * (1 + 0.5j)  # time last
STAMPS = ["2020-01-01 00:00", "2020-01-01 06:00", "2020-01-01 18:00", "2020-01-02 00:00"]


def rewrite(record, path):
    write_result(record.dataset[list(record.variables)], path, record)


@pytest.mark.parametrize("shape", [(1, 4), (4, 1)])
def test_a_struct_comes_back_as_it_was(tmp_path, shape):
    flow = {
        "u": U,
        "t": T.reshape(shape),
        "x": np.arange(3.0),
        "Re": 100.0,
        "name": "wake",
        "cells": np.array([1.0, "a"], object),
    }
    scipy.io.savemat(tmp_path / "in.mat", {"flow": flow})
    for var in (None, "u", "flow.u"):
        record = read_record(tmp_path / "in.mat", var=var)
        np.testing.assert_array_equal(record.series().snapshots.load(), U.T)
        np.testing.assert_array_equal(record.series().times, T)
    rewrite(record, tmp_path / "out.mat")
    before, after = (scipy.io.loadmat(tmp_path / name)["flow"][0, 0] for name in ("in.mat", "out.mat"))
    for field in flow:
        np.testing.assert_array_equal(after[field], before[field], strict=True)


def test_version_7_3_keeps_its_version_axes_and_classes(tmp_path):
    with h5py.File(tmp_path / "in.mat", "w", userblock_size=512) as file:
        file["s/u"] = np.rec.fromarrays([U.real.T, U.imag.T], names="real,imag")
        file["s/t"], file["title"] = T[:, None], np.array([[104], [105]], "u2")
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
    record = read_record(tmp_path / "in.mat")
    np.testing.assert_array_equal(record.dataset["s/u"], U)
    rewrite(record, tmp_path / "out.mat")
    assert scipy.io.matlab.matfile_version(tmp_path / "out.mat") == (2, 0)
    with h5py.File(tmp_path / "in.mat") as before, h5py.File(tmp_path / "out.mat") as after:
        for name in ("s/u", "s/t", "title"):
            np.testing.assert_array_equal(after[name][()], before[name][()], strict=True)
        assert [after[name].attrs["MATLAB_class"] for name in ("s", "s/u", "title")] == [
            b"struct",
            b"double",
            b"char",
        ]


def test_groups_attributes_and_times_as_byte_strings(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["rig/u"], file["rig/stamp"] = U.astype("c8"), np.array(STAMPS, "S")
        file["rig/u"].attrs["units"], file["rig"].attrs["operator"], file.attrs["gain"] = "m/s", "A", [1, 2]
    record = read_record(tmp_path / "in.h5")
    np.testing.assert_array_equal(record.series().times, [0, 6, 18, 24])
    rewrite(record, tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["rig/u"][()], U.astype("c8"), strict=True)
        assert list(file["rig/stamp"].asstr()) == STAMPS
        assert (file["rig/u"].attrs["units"], file["rig"].attrs["operator"]) == ("m/s", "A")
        assert list(file.attrs["gain"]) == [1, 2]


@pytest.mark.parametrize("stamps", [np.array(STAMPS), np.array(STAMPS, object)])
def test_matlab_times_as_characters_or_cells(tmp_path, stamps):
    scipy.io.savemat(tmp_path / "in.mat", {"u": U, "when": stamps})
    np.testing.assert_array_equal(read_record(tmp_path / "in.mat").series().times, [0, 6, 18, 24])


def test_one_sensor_as_a_row_stays_a_row(tmp_path):
    scipy.io.savemat(tmp_path / "in.mat", {"y": U.real[0], "t": T})
    rewrite(read_record(tmp_path / "in.mat"), tmp_path / "out.mat")
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "out.mat")["y"], U.real[:1], strict=True)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"u": np.eye(4)}, {}, "--time-axis"),
        ({"u": np.eye(4), "t": T}, {}, "--time-axis"),
        ({"u": U, "x": np.arange(3)}, {}, "--time-axis"),
        ({"u": U, "tau": T}, {"time_axis": 1}, "--time tau"),
        ({"u": U, "t": T[:2]}, {}, "2 times in 't' do not fit"),
        ({"u": U, "t": T}, {"var": "w"}, r"no variable 'w'.*u \(3 x 4\), t \(4\)"),
        ({"u": np.array([{}, {}])}, {}, "pickle"),
    ],
)
def test_what_cannot_be_told_is_asked_for(tmp_path, arrays, options, message):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(KoopmanError, match=f"in.npz: .*{message}"):
        read_record(tmp_path / "in.npz", **options)


def test_a_meshgrid_is_not_data(tmp_path):
    times, places = np.meshgrid(T, np.arange(3.0))
    scipy.io.savemat(tmp_path / "in.mat", {"X": places, "T": times, "Y": U, "t": T})
    assert read_record(tmp_path / "in.mat").variables == ("Y",)


def test_a_pickle_named_npy_is_never_loaded(tmp_path):
    np.save(tmp_path / "in.npy", np.array([{}, {}]))
    with pytest.raises(KoopmanError, match="pickle"):
        read_record(tmp_path / "in.npy", time_axis=0)


def test_runs_along_an_axis_and_the_files_own_dt(tmp_path):
    np.savez(tmp_path / "in.npz", u=np.zeros((2, 5, 3)), dt=0.25)
    series = read_record(tmp_path / "in.npz", time_axis=1, run="0").series()
    assert (series.snapshots.shape, series.run.max(), series.clock.dt) == ((10, 3), 1, 0.25)


@pytest.mark.parametrize(
    ("name", "time_axis", "shape", "step"),
    [
        ("burgers.mat", None, (101, 256), 0.1),
        ("NLS.mat", None, (201, 256), np.pi / 400),
        ("kuramoto_sivishinky.mat", None, (251, 1024), 0.4),
        ("hungary_chickenpox.csv", None, (522, 20), 7),
        ("ostia_monthly.nc", None, (54, 18 * 432), 1),
        ("toy_data.npy", -1, (72, 75), 1),
        ("weather_anamoly.npz", -1, (10, 2592), 1),
    ],
)
def test_real_files(name, time_axis, shape, step):
    path = Path(os.environ.get("KOOPMAN_DATA_MIRROR", "")) / name
    if not path.exists():
        pytest.skip(f"{name} is not in KOOPMAN_DATA_MIRROR")
    series = read_record(path, time_axis=time_axis).series()
    assert (series.snapshots.shape, series.on_grid, series.clock.dt) == (shape, True, pytest.approx(step))
