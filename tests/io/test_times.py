"""Time is found in each form that files give it, and new times are written in that form."""

import datetime

import h5py
import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from filling import FILLED, fill

from koopman_core.errors import KoopmanError
from koopman_core.io import read_record

HOURS = pd.date_range("2020-12-30 01:00", periods=96, freq="h")
LOST = [5, 23, 47, 48]  # two midnights, one of them the year's last
VALUES = np.round(10.0005 + np.sin(np.arange(96) / 2), 4)


def ending_at_24(time, pattern):
    before = time - pd.Timedelta(1, "h")
    return f"{before:{pattern.replace('%H', '24')}}" if time.hour == 0 else f"{time:{pattern}}"


FORMS = {
    "#YY MM DD hh mm": lambda t: f"{t:%Y %m %d %H %M}",
    "yr,mo,dy,hr": lambda t: f"{t:%y},{t.month},{t.day},{t.hour}",
    "Tag;Monat;Jahr;Stunde": lambda t: f"{t.day};{t.month};{t.year};{t.hour}",
    "YEAR,DOY,Hour (UTC)": lambda t: f"{t.year},{t.day_of_year},{t.hour}.0",
    "Year,Day,HHMM": lambda t: ending_at_24(t, "%Y,%j,%H%M"),
    "Year,Month,Day,Hour": lambda t: ending_at_24(t, "%Y,%m,%d,%H"),
    "year,month,day,time": lambda t: f"{t:%Y,%m,%d,%H:%M}",
    "rok,miesiac,dzien,godzina": lambda t: f"{t:%Y,%m,%d,%H}",
    "rok,mies,dzien,hh,mm": lambda t: f"{t:%Y,%m,%d,%H,%M}",
    "Date,Time": lambda t: ending_at_24(t, "%d.%m.%Y,%H:%M"),
    "when": lambda t: ending_at_24(t, "%Y-%m-%d %H:%M:%S"),
    "date,hour": lambda t: f"{t:%Y-%m-%d},{t.hour}",
    "STN,YYYYMMDD,HH": lambda t: ending_at_24(t, "260,%Y%m%d,%H"),
    "STATIONS_ID;MESS_DATUM": lambda t: f"00044;{t:%Y%m%d%H}",
    "day,time": lambda t: f"{t:%Y%m%d,%H%M%S}",
    "stamp": lambda t: ending_at_24(t, "%Y%m%d%H%M"),
    "from,to": lambda t: f"{t:%Y%m%d%H%M%S},{t + pd.Timedelta(1, 'h'):%Y%m%d%H%M%S}",
    "utc,local": lambda t: f"{t:%Y-%m-%dT%H:%M},{t + pd.Timedelta(9, 'h'):%d/%m/%Y %H:%M}",
    "time,unix_time,month,hour": lambda t: f"{t},{t.timestamp():.0f},{t.month},{t.hour}",
    "timestamp,date,clock": lambda t: f"{t},{t:%Y-%m-%d},{t:%H:%M}",
}


def table(header, stamps, lost=()):
    mark = next((mark for mark in ", ;" if mark in header), ",")
    rows = [
        f"{stamp}{mark}{value}"
        for n, (stamp, value) in enumerate(zip(stamps, VALUES, strict=False))
        if n not in lost
    ]
    return "\n".join([f"{header}{mark}level", *rows, ""])


def assert_filled_alike(tmp_path, header, stamps, lost):
    (tmp_path / "in.csv").write_text(table(header, stamps, lost))
    record, notes = fill(tmp_path / "in.csv", tmp_path / "out.csv")
    expected = table(header, stamps).splitlines()
    for row in lost:
        expected[row + 1] = expected[row + 1].removesuffix(str(VALUES[row])) + str(FILLED)
    assert (tmp_path / "out.csv").read_text().splitlines() == expected
    assert list(record.dataset.sensor) == ["level"]
    return record.series()


@pytest.mark.parametrize("header", FORMS)
def test_every_form_of_a_date(tmp_path, header):
    series = assert_filled_alike(tmp_path, header, list(map(FORMS[header], HOURS)), LOST)
    np.testing.assert_array_equal(series.labels, HOURS.delete(LOST))


@pytest.mark.parametrize(
    ("header", "frequency", "spell"),
    [
        ("Year,DoY,Hour", "10min", lambda t: f"{t.year},{t.day_of_year},{t.hour + t.minute / 60:.2f}"),
        ("year,doy", "6h", lambda t: f"{t.year},{t.day_of_year + t.hour / 24:g}"),
        ("month,day", "D", lambda t: f"{t.month},{t.day}"),
        ("date", "D", lambda t: f"{t:%Y%j}"),
        ("year,week", "W-MON", lambda t: "{},{}".format(*t.isocalendar())),
        ("year,quarter", "QS", lambda t: f"{t.year},{t.quarter}"),
        ("elapsed", "30min", lambda t: f"{(t.day - 1) * 24 + t.hour}:{t:%M:%S}"),
        ("elapsed", "h", lambda t: str(t - pd.Timestamp("2001"))),
    ],
)
def test_other_steps(tmp_path, header, frequency, spell):
    stamps = list(map(spell, pd.date_range("2001", periods=96, freq=frequency)))
    series = assert_filled_alike(tmp_path, header, stamps, [1, 52, 60])
    assert series.on_grid and series.steps[-1] == 95


@pytest.mark.parametrize(
    ("zone", "start"), [("America/New_York", "2021-03-13"), ("Europe/Berlin", "2021-10-30")]
)
def test_a_column_of_zones_steadies_the_clock(tmp_path, zone, start):
    times = pd.date_range(start, periods=96, freq="h", tz=zone)
    series = assert_filled_alike(tmp_path, "datetime,tz_cd", times.strftime("%Y-%m-%d %H:%M,%Z"), LOST)
    np.testing.assert_array_equal(series.labels, times.delete(LOST).tz_convert(None))


def test_files_of_winter_and_of_summer_are_joined_only_on_one_clock(tmp_path):
    times = pd.date_range("2021-03-13", periods=96, freq="h", tz="America/New_York")
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, part in zip(paths, (times[:20], times[30:]), strict=True):
        path.write_text(table("datetime,tz", part.strftime("%Y-%m-%d %H:%M,%Z")))
    with pytest.raises(KoopmanError, match="--timezone"):
        read_record(paths)
    assert read_record(paths, timezone="America/New_York").series().times[-1] == 95


def test_readings_through_the_night_settle_which_is_the_day(tmp_path):
    hours = pd.date_range("2021-03-01", periods=96, freq="h")
    for pattern in ("%m/%d/%y %H:%M", "%d/%m/%y %H:%M"):
        series = assert_filled_alike(tmp_path, "when", hours.strftime(pattern), LOST)
        np.testing.assert_array_equal(series.labels, hours.delete(LOST))


def test_an_unnamed_column_of_times_is_written_once(tmp_path):
    (tmp_path / "in.txt").write_text("0.00 5\n0.50 6\n1.50 4\n2.00 5\n")
    fill(tmp_path / "in.txt", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "0.00 5\n0.50 6\n1 7.25\n1.50 4\n2.00 5\n"


def test_a_table_without_names_may_begin_with_the_parts_of_a_date(tmp_path):
    (tmp_path / "in.txt").write_text(
        table("", HOURS.strftime("%Y,%m,%d,%H")).partition("\n")[2].replace(",", " ")
    )
    np.testing.assert_array_equal(read_record(tmp_path / "in.txt").series().labels, HOURS)


@pytest.mark.parametrize("shown", ["[h]:mm:ss", "h:mm"])
def test_elapsed_time_in_a_workbook(tmp_path, shown):
    book = openpyxl.Workbook()
    book.active.append(["time", "a"])
    for hour in np.delete(np.arange(40), [5, 30]).tolist():
        book.active.append([hour / 24, VALUES[hour]])
        book.active.cell(book.active.max_row, 1).number_format = shown
    book.save(tmp_path / "in.xlsx")
    fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    assert list(read_record(tmp_path / "out.xlsx").series().times) == list(range(40))
    assert isinstance(
        openpyxl.load_workbook(tmp_path / "out.xlsx").active["A7"].value, datetime.timedelta | datetime.time
    )


@pytest.mark.parametrize(
    ("header", "slip"),
    [("#YY MM DD hh mm", "2020 13 30 09 00"), ("stamp", "20201230090"), ("Date,Time", "32.12.2020,09:00")],
)
def test_a_slip_in_a_date_is_named_with_its_line(tmp_path, header, slip):
    stamps = [slip if n == 8 else FORMS[header](time) for n, time in enumerate(HOURS)]
    (tmp_path / "in.csv").write_text(table(header, stamps))
    with pytest.raises(KoopmanError, match="line 10"):
        read_record(tmp_path / "in.csv")


VECTORS = {
    "characters": lambda t: {"Times": t.strftime("%Y-%m-%d_%H:%M:%S").to_numpy("S")},
    "digits": lambda t: {"time": t.strftime("%Y%m%d%H").to_numpy(int)},
    "digits and a fraction": lambda t: {"time": t.strftime("%Y%m%d").to_numpy(int) + t.hour.to_numpy() / 24},
    "parts": lambda t: {name: getattr(t, name).to_numpy("i2") for name in ("year", "month", "day", "hour")},
}


@pytest.mark.parametrize("form", VECTORS)
@pytest.mark.parametrize("suffix", [".nc", ".h5", ".mat"])
def test_dates_in_vectors(tmp_path, form, suffix):
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    arrays = VECTORS[form](HOURS.delete(LOST)) | {"u": np.delete(VALUES, LOST)}
    if suffix == ".nc":
        xr.Dataset({name: ("obs", values) for name, values in arrays.items()}).to_netcdf(source)
    elif suffix == ".h5":
        with h5py.File(source, "w") as file:
            file.update(arrays)
    else:
        scipy.io.savemat(
            source, {name: each.astype(str) if name == "Times" else each for name, each in arrays.items()}
        )
    assert fill(source, target)[0].variables == ("u",)
    np.testing.assert_array_equal(read_record(target).series().labels, HOURS)
    written = (
        scipy.io.loadmat(target)
        if suffix == ".mat"
        else xr.load_dataset(target)
        if suffix == ".nc"
        else h5py.File(target)
    )
    for name, expected in VECTORS[form](HOURS).items():
        found = np.ravel(written[name])
        if name == "Times":
            assert list(found.astype("S")) == list(expected)
        else:
            assert found.dtype == expected.dtype and np.abs(found - expected).max() < 1e-5


@pytest.mark.parametrize(
    "clock", [{"units": "months since 1960-01-01", "calendar": "360_day"}, {"units": "hr since 2000-1-1"}]
)
@pytest.mark.parametrize("suffix", [".nc", ".h5"])
def test_units_that_xarray_reads_and_does_not_write(tmp_path, clock, suffix):
    xr.Dataset({"u": ("time", VALUES[:5])}, {"time": ("time", [0.5, 1.5, 3.5, 4.5, 5.5], clock)}).to_netcdf(
        tmp_path / "in.nc"
    )
    fill(tmp_path / "in.nc", tmp_path / f"out{suffix}")
    with h5py.File(tmp_path / f"out{suffix}") as file:
        assert list(file["time"]) == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]


def test_time_in_a_parent_group_and_variables_without_time(tmp_path):
    root = xr.Dataset({"bed": (("y", "x"), np.eye(2))}, {"time": HOURS.delete(LOST)})
    root.to_netcdf(tmp_path / "in.nc")
    with netCDF4.Dataset(tmp_path / "in.nc", "a") as file:
        file.createVariable("obs/u", "f8", "time")[:] = np.delete(VALUES, LOST)
        file.createGroup("other").createDimension("time", 92)
        file.createVariable("other/v", "f8", "time")[:] = 1
    with pytest.raises(KoopmanError, match="several groups"):
        read_record(tmp_path / "in.nc")
    fill(tmp_path / "in.nc", tmp_path / "out.nc", var="u")
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert (len(file["time"]), len(file["obs/u_std"]), len(file["other/v"])) == (96, 96, 92)
    xr.Dataset({"depth": ("z", VALUES)}).to_netcdf(tmp_path / "profile.nc")
    with pytest.raises(KoopmanError, match="--time"):
        read_record(tmp_path / "profile.nc")


def stations(layout, hours):
    """A CF file in which station n has the value 100 n + hour, and a flag."""
    station = np.repeat(np.arange(len(hours)), list(map(len, hours)))
    clock, flat = {"units": "hours since 2020-01-01"}, np.concatenate(hours).astype(float)
    data = xr.Dataset(
        {
            "u": ("obs", 100 * station + flat),
            "qc": ("obs", station.astype("i1")),
            "time": ("obs", flat, clock),
        }
    )
    if layout == "counted":
        return data.assign(row_size=("station", np.bincount(station), {"sample_dimension": "obs"}))
    if layout == "indexed":
        data = data.assign(which=("obs", station, {"instance_dimension": "station"}))
        return data.sortby("time").assign(height=("station", np.ones(len(hours))))
    parts = [data.isel(obs=station == n).assign_coords(obs=range(len(each))) for n, each in enumerate(hours)]
    padded = xr.concat(parts, "station", join="outer").drop_vars("obs")
    padded.qc.encoding = {"dtype": "i1", "_FillValue": -1}
    return padded.transpose(*(("obs", "station") if layout == "transposed" else ()))


@pytest.mark.parametrize("layout", ["counted", "indexed", "padded", "transposed"])
def test_stations_stay_apart_and_keep_their_layout(tmp_path, layout):
    late = np.where(np.arange(5, 30) == 9, 9.05, np.arange(5, 30))
    whole = [np.arange(20), late, np.arange(0, 30, 3)]
    stations(layout, [np.delete(each, [2, 7]) for each in whole]).to_netcdf(tmp_path / "in.nc")
    assert fill(tmp_path / "in.nc", tmp_path / "out.nc")[0].variables == ("u",)
    result, expected = xr.load_dataset(tmp_path / "out.nc", decode_times=False), stations(layout, whole)
    kept = ~result.u_filled.values
    assert (~kept).sum() == 6 and (result.u.values[~kept] == FILLED).all()
    for name, array in expected.variables.items():
        chosen = kept if name in ("u", "qc") else ...
        assert result[name].dims == array.dims
        np.testing.assert_array_equal(result[name].values[chosen], array.values[chosen])
