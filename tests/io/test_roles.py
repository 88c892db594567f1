"""Only measurements are modelled."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from filling import fill

from koopman_core.io import read_record

N = np.arange(40)
LEVEL = np.round(10 + np.sin(N), 3)
LABELS = {
    "RECORD": N + 7,
    "n": N + N // 15,
    "site_no": ["01234567"] * 40,
    "gauge": ["0042"] * 40,
    "Station": [7] * 40,
    "loggerId": 5 + N // 30,
    "TA_F_QC": N % 3,
    "status": ["A"] + [0] * 39,
    "weather code": N % 7 * 10,
    "remark": ["cleaned"] + [""] * 39,
    "sample_no": 10 * N,
    "valid": N % 9 // 8,
    "decimal date": 2021 + N / 365,
    "doy": N + 1,
    "elapsed_time": N * 86400.5,
}
MEASUREMENTS = {
    "station 3": N % 5,
    "stn_12": N % 6,
    "QC": N * 7 % 31,
    "NO": N % 9,
    "sunspot number": N * 7 % 50,
    "rain": (N % 9 == 0) * 1,
    "min": N % 11,
    "DD": N * 37 % 360,
    "pressure": 190000 + N % 12 * 101,
    "direction": [f"{n * 37 % 360:03}" for n in N],
    "air quality": LEVEL,
}


def saved(tmp_path, **columns):
    pd.DataFrame({"date": pd.date_range("2021", periods=40), **columns}).drop(20).to_csv(
        tmp_path / "in.csv", index=False
    )
    return tmp_path / "in.csv"


@pytest.mark.parametrize("name", LABELS)
def test_a_label_is_carried_as_it_was_and_named(tmp_path, name):
    record, notes = fill(saved(tmp_path, level=LEVEL, **{name: LABELS[name]}), tmp_path / "out.csv")
    before, after = (
        pd.read_csv(tmp_path / each, dtype=str)[name].fillna("") for each in ("in.csv", "out.csv")
    )
    assert list(record.dataset.sensor) == ["level"] and name in notes and list(after.drop(20)) == list(before)


def test_measurements_that_resemble_labels_are_modelled(tmp_path):
    assert list(read_record(saved(tmp_path, **MEASUREMENTS)).dataset.sensor) == list(MEASUREMENTS)
    assert list(read_record(saved(tmp_path, **LABELS), var="TA_F_QC").dataset.sensor) == ["TA_F_QC"]


@pytest.mark.parametrize("head", ["# t a b", "% t a b", "t (s) a (m) b (m)", "time in s, then a and b"])
def test_names_between_spaces_never_slip_into_another_column(tmp_path, head):
    (tmp_path / "in.txt").write_text("\n".join([head, *(f"{n / 2} {LEVEL[n]} 1.5" for n in N)]))
    series = read_record(tmp_path / "in.txt").series()
    assert (series.snapshots.shape, series.clock.dt) == ((40, 2), 0.5)


def test_a_new_row_has_the_site_but_no_flag(tmp_path):
    fill(saved(tmp_path, agency_cd="USGS", level=LEVEL, level_cd="A"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[21] == "2021-01-21,USGS,7.25,"
    fill(saved(tmp_path, site="007", level=LEVEL), tmp_path / "out.nc")
    assert set(xr.load_dataset(tmp_path / "out.nc").site.values) == {"007"}


def test_labels_in_netcdf(tmp_path):
    columns = {"level": LEVEL, "record": N, "level_qc": N % 2, "month": [1] * 31 + [2] * 9}
    pd.DataFrame(columns, pd.date_range("2021", periods=40, name="time")).to_xarray().drop_isel(
        time=35
    ).to_netcdf(tmp_path / "in.nc")
    record, notes = fill(tmp_path / "in.nc", tmp_path / "out.nc")
    assert record.variables == ("level",) and "record, level_qc, month" in notes
    assert list(xr.load_dataset(tmp_path / "out.nc").month) == columns["month"]


@pytest.mark.parametrize(
    "sites", [["north"] + ["North"] * 39, ["Nort"] * 2 + ["North"] * 38, ["old"] * 20 + ["new"] * 20]
)
def test_one_site_is_no_long_table(tmp_path, sites):
    assert read_record(saved(tmp_path, site=sites, level=LEVEL)).series().snapshots.shape == (39, 1)


def test_a_long_table_with_a_slip_of_case_and_a_late_stamp(tmp_path):
    rows = [f"2021-01-01 {hour:02}:00,{site},{hour}.5" for hour in range(24) for site in ("North", "South")]
    rows[4], rows[9] = rows[4].lower(), rows[9].replace(":00", ":02")
    rows[7] = rows[7].replace("South", "So\u00a0uth")
    (tmp_path / "in.csv").write_text("\n".join(["time,site,level", *rows[:20], *rows[21:]]))
    fill(tmp_path / "in.csv", tmp_path / "out.csv")
    rows[20] = "2021-01-01 10:00,North,7.25"
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == rows


@pytest.mark.parametrize(
    ("marker", "missing"), [("MM", 2), ("***", 2), ("99.00", 2), ("-99.9", 2), ("12", 0)]
)
def test_markers_of_missing_values(tmp_path, marker, missing):
    path = saved(tmp_path, level=np.where(N % 30 == 3, marker, LEVEL), humidity=60 + N)
    assert list(read_record(path, var=["level", "humidity"]).dataset["data"].isnull().sum("date")) == [
        missing,
        0,
    ]


@pytest.mark.parametrize(
    ("row", "sensors"),
    [("{0} {1} {1}", 2), ("  {0}  ({1} {1} {1})  ( {1} {1} {1} )", 6), ("{0}\t(({1} {1}) ({1} {1}))", 4)],
)
def test_comments_as_a_header_and_vectors_in_brackets(tmp_path, row, sensors):
    head = "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n#    Probe 0 1\n#    Time\n"
    (tmp_path / "in.dat").write_text(head + "".join(row.format(n / 10, LEVEL[n]) + "\n" for n in N if n != 5))
    record, _ = fill(tmp_path / "in.dat", tmp_path / "out.dat")
    written = (tmp_path / "out.dat").read_text()
    assert record.series().layout.sensors == sensors and written.startswith(head)
    assert written.splitlines()[9] == " ".join(
        row.format(0.5, 7.25).replace("( ", "(").replace(" )", ")").split()
    )
