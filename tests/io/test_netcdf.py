import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io import read_record, write_result
from koopman_core.reconstruction.api import plan_reconstruction


def field(times, **others):
    values = np.sin(np.arange(len(times))[:, None] / 3 + np.arange(5)).astype("f4")
    return xr.Dataset(
        {"u": (("time", "x"), values, {"units": "K"}), **others},
        {"time": times, "x": np.arange(5.0)},
        {"title": "test"},
    )


def filled(tmp_path, *paths, **options):
    record = read_record(paths or tmp_path / "in.nc", **options)
    write_result(plan_reconstruction(record.series(), method="linear").result, tmp_path / "out.nc", record)
    return xr.load_dataset(tmp_path / "out.nc")


def test_values_beyond_the_packing_do_not_overflow(tmp_path):
    data = field(np.arange(6.0))
    data.u.attrs["valid_range"] = np.array([-32000, 32000], "i2")
    data.to_netcdf(
        tmp_path / "in.nc", encoding={"u": {"dtype": "i2", "scale_factor": 1 / 32000, "_FillValue": -32768}}
    )
    record = read_record(tmp_path / "in.nc")
    result = record.dataset.copy(deep=True)
    result.u[2] = 1.5
    write_result(result, tmp_path / "out.nc", record)
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        np.testing.assert_array_equal(file["u"][:].filled(np.nan), result.u)


def test_every_kind_of_fill_value_is_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createDimension("time", 4), file.createDimension("x", 1)
        both = file.createVariable("both", "f4", ("time", "x"), fill_value=-1)
        both.setncattr("missing_value", 1e20)
        both.set_auto_mask(False)
        both[:] = [[1], [-1], [1e20], [-77]]
        file.createVariable("unwritten", "f4", ("time", "x"))[:2] = 5
    values = read_record(tmp_path / "in.nc", missing=-77).series().snapshots.load()
    np.testing.assert_array_equal(values.T, [[1, np.nan, np.nan, np.nan], [5, 5, np.nan, np.nan]])


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_months_in_any_calendar_get_their_bounds(tmp_path, calendar):
    edges = xr.date_range("2000-01-01", periods=13, freq="MS", calendar=calendar).values
    whole = field(
        edges[:-1] + (edges[1:] - edges[:-1]) / 2,
        time_bnds=(("time", "nv"), np.stack([edges[:-1], edges[1:]], 1)),
    )
    whole.time.attrs["bounds"] = "time_bnds"
    whole.time.encoding = {"units": "hours since 1990-01-01", "calendar": calendar}
    whole.drop_isel(time=[1, 6]).to_netcdf(tmp_path / "in.nc")
    result = filled(tmp_path)
    np.testing.assert_array_equal(result.time, whole.time)
    np.testing.assert_array_equal(result.time_bnds, whole.time_bnds)
    assert (result.time.encoding["units"], result.time.encoding["calendar"]) == (
        "hours since 1990-01-01",
        calendar,
    )


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("suffix", [".nc", ".h5", ".csv"])
def test_other_dates_and_text_along_time_are_missing_at_new_times(tmp_path, calendar, suffix):
    days = xr.date_range("2000-01-01", periods=8, calendar=calendar).values[[0, 1, 3, 4, 5, 6, 7]]
    field(days).assign_coords(issued=("time", days), by=("time", list("abcdefg"))).to_netcdf(
        tmp_path / "in.nc"
    )
    record, path = read_record(tmp_path / "in.nc"), tmp_path / f"out{suffix}"
    write_result(plan_reconstruction(record.series(), method="linear").result, path, record)
    assert list(read_record(path).dataset["by"].values[:4]) == ["a", "b", "", "c"]


def test_months_since_stay_numbers(tmp_path):
    data = field(np.array([0, 1, 3, 4]))
    data.time.attrs["units"] = "months since 1960-01-01"
    data.to_netcdf(tmp_path / "in.nc")
    record = read_record(tmp_path / "in.nc")
    assert record.series().clock.unit == "months"
    write_result(record.dataset, tmp_path / "out.nc", record)
    assert xr.load_dataset(tmp_path / "out.nc", decode_times=False).time.units == "months since 1960-01-01"


def test_layout_and_unselected_variables_are_kept(tmp_path):
    data = field(np.array([0, 1, 2, 4, 5]), depth=("x", np.arange(5)), crs=((), 0, {"name": "flat"}))
    data["flag"] = (("time", "x"), np.ones((5, 5), "i1"), {"flag_values": [0, 1]})
    data["u"] = data.u.expand_dims(level=[10.0]).transpose("level", "x", "time")
    data.assign_coords(name=("x", list("abcde"))).to_netcdf(tmp_path / "in.nc")
    result = filled(tmp_path)
    assert result.u.dtype == result.u_std.dtype == "f4" and result.u_filled.dtype == bool
    xr.testing.assert_identical(result.u.sel(time=data.time).drop_vars("name"), data.u)
    assert result.flag.sel(time=3).isnull().all() and (result.flag.sel(time=4) == 1).all()
    assert list(result.depth) == list(range(5)) and result.crs.attrs["name"] == "flat"
    assert result.title == "test" and list(result.coords["name"]) == list("abcde")
    assert read_record(tmp_path / "out.nc").variables == ("u",)


@pytest.mark.parametrize("split", [[[4, 5], [0, 1]], [5, 0, 1, 4]])
def test_several_files_in_any_order_are_one_record(tmp_path, split):
    data = field(pd.date_range("2020-01-01", periods=6))
    paths = [tmp_path / f"{number}.nc" for number in range(len(split))]
    for path, rows in zip(paths, split, strict=True):
        data.isel(time=rows).to_netcdf(path)
    result = filled(tmp_path, *paths)
    np.testing.assert_array_equal(result.time, data.time)
    np.testing.assert_array_equal(result.u[[0, 1, 4, 5]], data.u[[0, 1, 4, 5]])
    data.isel(time=split[0]).assign_coords(x=data.x + 1).to_netcdf(tmp_path / "moved.nc")
    with pytest.raises(KoopmanError, match="moved.nc: its 'x' differs"):
        read_record([paths[1], tmp_path / "moved.nc"])


def test_a_group_and_a_time_vector_that_is_no_coordinate(tmp_path):
    data = xr.Dataset({"u": (("obs", "x"), np.ones((3, 2))), "t": ("obs", [0, 0.5, 2])})
    data.to_netcdf(tmp_path / "in.nc", group="rig")
    for var in (None, "u", "rig/u"):
        np.testing.assert_array_equal(read_record(tmp_path / "in.nc", var=var).series().times, [0, 0.5, 2])


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4"])
def test_a_truncated_file_is_never_read_as_zeros(tmp_path, version):
    field(np.arange(50.0)).to_netcdf(tmp_path / "in.nc", format=version)
    assert read_record(tmp_path / "in.nc").variables == ("u",)
    (tmp_path / "cut.nc").write_bytes((tmp_path / "in.nc").read_bytes()[:-40])
    with pytest.raises(KoopmanError, match="(?s)cut.nc: .*truncated"):
        read_record(tmp_path / "cut.nc")
