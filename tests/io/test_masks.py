"""Missing is what the format says."""

import h5py
import netCDF4
import numpy as np
import pytest
from filling import FILLED, fill

from koopman_core.io import read_record


def generated(seed):
    """Stored numbers, with some of every kind that could be missing, and attributes that say which are."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["i1", "u1", "i2", "u2", "i4", "f4", "f8"]))
    values = rng.integers(1, 100, (12, 3)[: rng.integers(1, 3)]).astype(dtype)
    values.flat[:4] = np.array([5, 7, 120, -3]).astype(dtype)
    choices = {
        "_FillValue": dtype.type(5),
        "missing_value": np.array([7, 9], dtype)[: rng.integers(1, 3)],
        "valid_range": np.array([3, 110], dtype),
        "valid_min": dtype.type(6),
        "valid_max": dtype.type(90),
        "scale_factor": rng.choice([np.float32, np.float64])(0.1),
        "add_offset": np.float32(273.15),
        "_Unsigned": "true",
    }
    attrs = {key: value for key, value in choices.items() if rng.random() < 0.35}
    return values, {key: attrs[key] for key in attrs if key != "_Unsigned" or dtype.kind == "i"}


def as_netcdf(path, values, attrs, unwritten=0):
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(*each) for each in zip(("time", "x"), values.shape, strict=False)]
        variable = file.createVariable("u", values.dtype, dims, fill_value=attrs.get("_FillValue"))
        variable.setncatts({key: attrs[key] for key in attrs if key != "_FillValue"})
        variable.set_auto_maskandscale(False)
        variable[: len(values) - unwritten] = values[: len(values) - unwritten]
    with netCDF4.Dataset(path) as file:
        return file["u"][:].astype(float).filled(np.nan)


@pytest.mark.parametrize("seed", range(60))
def test_our_values_are_those_of_netcdf4(tmp_path, seed):
    values, attrs = generated(seed)
    expected = as_netcdf(tmp_path / "in.nc", values, attrs, unwritten=1)
    np.testing.assert_allclose(read_record(tmp_path / "in.nc", var="u").dataset.u, expected, rtol=1e-6)
    expected = as_netcdf(tmp_path / "whole.nc", values, attrs | {"_FillValue": values.dtype.type(5)})
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["u"] = values
        for key, value in (attrs | {"_FillValue": values.dtype.type(5)}).items():
            file["u"].attrs[key] = np.array([value], "S") if isinstance(value, str) else np.ravel(value)
    found = read_record(tmp_path / "in.h5", var="u", time_axis=0, dt=1).dataset.u
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(("marker", "last"), [(-9999, np.nan), (0, 0)])
def test_unwritten_rows_of_hdf5(tmp_path, marker, last):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["t"] = np.arange(4)
        file.create_dataset("u", (4,), "i2", fillvalue=marker)[:3] = [5, 0, 2]
    np.testing.assert_array_equal(read_record(tmp_path / "in.h5").dataset.u, [5, 0, 2, last])


@pytest.mark.parametrize("marker", [-99, -9.9])
def test_an_undeclared_marker_is_given_as_stored_or_unpacked(tmp_path, marker):
    as_netcdf(tmp_path / "in.nc", np.array([5, -99, 7], "i2"), {"scale_factor": np.float32(0.1)})
    assert list(read_record(tmp_path / "in.nc", missing=marker).dataset.u.isnull()) == [False, True, False]


@pytest.mark.parametrize(("highest", "is_kept"), [(50, True), (5, False)])
def test_a_valid_range_stays_unless_it_would_hide_a_filled_value(tmp_path, highest, is_kept):
    attrs = {"valid_range": np.array([0, 10 * highest], "i2"), "scale_factor": 0.1}
    as_netcdf(tmp_path / "in.nc", np.array([10, 999, 30], "i2"), attrs)
    _, notes = fill(tmp_path / "in.nc", tmp_path / "out.nc")
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert file["u"][:].tolist() == [1, FILLED, 3] and ("valid_range" in notes) != is_kept
        assert list(getattr(file["u"], "valid_range", [])) == [0, highest] * is_kept
