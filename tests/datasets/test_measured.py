import numpy as np
import pandas as pd
import pytest
import xarray as xr

from koopman_core.datasets import make_dataset
from koopman_core.errors import KoopmanError


def test_seattle_is_the_real_file_with_time_first(real_file):
    stand_in = make_dataset("seattle")
    published = np.load(real_file("toy_data.npy"))
    real = make_dataset("seattle")
    assert real.attrs["source"] == "measured"
    np.testing.assert_array_equal(real.seattle.sel(detector=218), published[52])
    assert all(real[name].identical(stand_in[name]) for name in real.dims)


def test_noaa_is_the_real_file_the_right_way_up(real_file):
    stand_in = make_dataset("noaa")
    published = np.load(real_file("weather_anamoly.npz"))["arr_0"]
    real = make_dataset("noaa")
    assert real.attrs["source"] == "measured"
    np.testing.assert_array_equal(real.noaa.sel(time=2023).values.ravel(), published[:, 8])
    assert real.noaa.sel(lat=77.5).mean() > real.noaa.sel(lat=-62.5).mean() + 1  # the Arctic warms fastest
    assert all(real[name].identical(stand_in[name]) for name in real.dims)


@pytest.mark.parametrize("name", ["seattle", "noaa"])
def test_stand_ins_repeat_and_say_what_they_are(name, caplog):
    first = make_dataset(name)
    assert f"stand-in for {name}" in caplog.text
    assert first.attrs["title"].startswith("Stand-in")
    xr.testing.assert_identical(first, make_dataset(name))


@pytest.fixture
def monthly():
    time = pd.date_range("2013-01", "2025-01", freq="MS") + pd.Timedelta(days=14)
    grid = xr.Dataset(
        coords={"time": time, "z": [0.0], "lat": np.arange(-87.5, 90, 5), "lon": np.arange(2.5, 360, 5)}
    )
    anomaly = grid.time.dt.year - 2000 + grid.time.dt.month + grid.z + grid.lat / 100 + grid.lon / 1000
    return anomaly.astype("float32").to_dataset(name="anom")


def test_the_monthly_file_gives_annual_means(monthly, tmp_path):
    monthly.to_netcdf(tmp_path / "monthly.nc", encoding={"time": {"units": "days since 1800-01-01"}})
    annual = make_dataset("noaa", path=tmp_path / "monthly.nc")
    assert annual.attrs["source"] == "file"
    assert annual.time.values.tolist() == list(range(2015, 2025))
    expected = annual.time - 2000 + 6.5 + annual.lat / 100 + annual.lon / 1000
    np.testing.assert_allclose(annual.noaa, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.isel(time=slice(-3)), "each month"),
        (lambda file: file.isel(time=slice(12)), "each month"),
        (lambda file: file.where(file.lat < 80), "complete map"),
        (lambda file: file.rename(anom="sst"), "anom"),
        (lambda file: file.isel(lat=slice(5)), "5-degree"),
        (lambda file: file.drop_vars("time"), "dated times"),
    ],
)
def test_an_incomplete_monthly_file_is_refused(monthly, spoil, message, tmp_path):
    spoil(monthly).to_netcdf(tmp_path / "monthly.nc")
    with pytest.raises(KoopmanError, match=message):
        make_dataset("noaa", path=tmp_path / "monthly.nc")
