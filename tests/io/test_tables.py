"""Tables as people save them: each gives the clean file's record, and is written back in its own style."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io import read_record, write_result

CLEAN = (
    "date,Zürich,Genève\n2021-03-11,1.5,1020.25\n2021-03-12,-2.5,\n2021-03-14,3,1040.5\n2021-03-15,4.5,1050\n"
)
DATES = np.array(["2021-03-11", "2021-03-12", "2021-03-14", "2021-03-15"], "M8[s]")
VALUES = np.array([[1.5, 1020.25], [-2.5, np.nan], [3, 1040.5], [4.5, 1050]])
HEADER, *ROWS = CLEAN.splitlines()


def dated(pattern):
    return "\n".join([HEADER, *(pd.Timestamp(row[:10]).strftime(pattern) + row[10:] for row in ROWS), ""])


@pytest.fixture
def read(tmp_path):
    def read(text, name="in.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_record(tmp_path / name, **options)

    return read


def rewritten(record, tmp_path, times=None):
    data = record.dataset[list(record.variables)]
    data = data if times is None else data.reindex({record.time: times})
    write_result(data, tmp_path / "out.csv", record)
    return (tmp_path / "out.csv").read_text(encoding="utf-8")


KEPT_EXACTLY = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "title": "Lake levels\n" + CLEAN,
    "export details": "Station,7\nExported,2024-01-01\n" + CLEAN,
    "units": CLEAN.replace("\n", "\n,m,hPa\n", 1),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y").replace("03/", "3/"),
    "dots": dated("%d.%m.%y"),
    "month names": dated("%d %b %Y"),
    "compact": dated("%Y%m%d"),
    "date in parts": dated("%Y,%m,%d").replace("date", "year,month,day").replace(",03,", ",3,"),
    "date and time": dated("%d/%m/%Y,00:00").replace("date", "date,time"),
    "twelve hours": dated("%m/%d/%Y 12:00 AM"),
    "long": "date,lake,level\n"
    + "".join(
        f"{row[:10]},{lake},{value}\n"
        for row in ROWS
        for lake, value in zip(["Zürich", "Genève"], row.split(",")[1:], strict=True)
    ),
    "times across": "\n".join(
        map(",".join, zip(*(line.split(",") for line in CLEAN.splitlines()), strict=True))
    )
    + "\n",
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "a column of notes": CLEAN.replace("\n", ",ok\n").replace("ok", "note", 1),
}
READ_ALIKE = {
    "windows": CLEAN.replace("\n", "\r\n"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "NA": CLEAN.replace(",\n", ",NA\n"),
    "marker": CLEAN.replace(",\n", ",-999\n"),
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "totals": CLEAN + "Total,6.5,3110.75\n",
    "thousands": CLEAN.replace(",10", ',"1,0')
    .replace("25\n", '25"\n')
    .replace("0.5\n", '0.5"\n')
    .replace("50\n", '50"\n'),
    "aligned": CLEAN.replace(",\n", ",nan\n").replace(",", "   "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", KEPT_EXACTLY | READ_ALIKE)
def test_every_form_gives_the_clean_record(read, tmp_path, form):
    record = read((KEPT_EXACTLY | READ_ALIKE)[form])
    series = record.series()
    np.testing.assert_array_equal(series.snapshots.load(), VALUES)
    np.testing.assert_array_equal(series.labels, DATES)
    assert list(series.layout.static[series.layout.variables[0].space_dims[0]]) == ["Zürich", "Genève"]
    if form in KEPT_EXACTLY:
        assert rewritten(record, tmp_path) == KEPT_EXACTLY[form]


@pytest.mark.parametrize(
    ("text", "named", "options", "times"),
    [
        ("date,a\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n", "--day-first", {"day_first": True}, [0, 1, 2]),
        ("a,b\n1,5\n2.3,6\n2.9,8\n", "--time 1", {"time": "1"}, [1, 2.3, 2.9]),
        ("3,5,4\n1,6,0\n2,8,9\n", "--time-axis", {"time_axis": 1}, [0, 1, 2]),
        ('t,a\n0,"1,250"\n1,"2,500"\n', "--decimal", {"decimal": ","}, [0, 1]),
        ("t,Ќ\n0,1\n1,2\n".encode("cp1251"), "--encoding", {"encoding": "cp1251"}, [0, 1]),
        ("run,t,a\n1,0,5\n1,1,6\n2,0,7\n2,1,8\n", "--run run", {"run": "run"}, [0, 1, 0, 1]),
        (
            "time,a\n2021-10-31 01:00,1\n2021-10-31 02:00,2\n2021-10-31 02:00,3\n2021-10-31 03:00,4\n",
            "--timezone",
            {"timezone": "Europe/Berlin"},
            [0, 1, 2, 3],
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, named, options, times):
    with pytest.raises(KoopmanError, match=f"in.csv: .*{named}"):
        read(text)
    np.testing.assert_allclose(read(text, **options).series().times, times)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-2.5", "about 2"), "'about 2' on line 3, in column 'Zürich'"),
        (CLEAN.replace("-2.5", "inf"), "line 3.*infinite"),
        (CLEAN[:-8], "line 5 has 2 cells.*truncated"),
        (CLEAN.replace("-2.5", "-2,5,1"), "line 3 has 5 cells"),
        ("t,a,b\n,1,2\n1,2,3\n2,3,1\n", "line 2 has no time"),
        (CLEAN.replace("03-14", "02-30"), "'2021-02-30' is not a date"),
        (HEADER, "no column of numbers"),
    ],
)
def test_a_faulty_cell_is_located(read, text, message):
    with pytest.raises(KoopmanError, match=message):
        read(text)


def test_offsets_that_change_give_even_steps_and_come_back(read, tmp_path):
    stamps = [
        "2021-03-28T00:00:00+01:00",
        "2021-03-28T01:00:00+01:00",
        "2021-03-28T03:00:00+02:00",
        "2021-03-28T05:00:00+02:00",
    ]
    record = read("time,a\n" + "".join(f"{stamp},1\n" for stamp in stamps))
    np.testing.assert_array_equal(record.series().times, [0, 1, 2, 4])
    written = rewritten(record, tmp_path, pd.date_range("2021-03-27 23:00", periods=5, freq="h"))
    assert [line[:25] for line in written.splitlines()[1:]] == [
        *stamps[:3],
        "2021-03-28T04:00:00+02:00",
        stamps[3],
    ]


def test_local_midnights_are_a_day_apart_across_daylight_saving(read):
    days = pd.date_range("2021-03-26", periods=5, tz="Europe/Berlin")
    np.testing.assert_array_equal(
        read("time,a\n" + "".join(f"{day},1\n" for day in days)).series().times, range(5)
    )


@pytest.mark.parametrize("pattern", ["%Y-%m", "%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%Y%m"])
def test_months_in_their_own_style(read, tmp_path, pattern):
    text = "month,a\n" + "".join(
        f"{month:{pattern}},1\n" for month in pd.date_range("2020-10", periods=9, freq="MS")
    )
    assert read(text).series().clock.unit == "months" and rewritten(read(text), tmp_path) == text


def test_a_very_wide_table(read):
    values = np.random.default_rng(0).random((4, 8000))
    record = read(pd.DataFrame(values, pd.Index(range(4), name="t")).to_csv())
    np.testing.assert_array_equal(record.dataset["data"], values)


def test_dates_gain_the_fields_that_finer_times_need(read, tmp_path):
    written = rewritten(
        read(dated("%d/%m/%Y")), tmp_path, pd.date_range("2021-03-11", periods=2, freq="90min")
    )
    assert written.splitlines()[2] == "11/03/2021 01:30,,"


def test_first_days_of_months_over_years_are_monthly(read):
    months = pd.date_range("2020-01-01", periods=20, freq="MS").strftime("%d/%m/%Y")
    assert read("date,a\n" + "".join(f"{month},1\n" for month in months)).series().clock.unit == "months"


@pytest.mark.parametrize("header", ["", "t,0,1\n", ",0,1\n", "# t,a,b\n", "time (s),0.25,0.5\n"])
def test_numbers_as_names_are_not_data(read, header):
    series = read(header + "0,1,2\n0.5,3,4\n1.5,5,6\n").series()
    np.testing.assert_array_equal(series.times, [0, 0.5, 1.5])
    np.testing.assert_array_equal(series.snapshots.load(), [[1, 2], [3, 4], [5, 6]])


def test_without_times_an_empty_row_is_a_missing_snapshot(read):
    series = read("T,rain\n3,1\n,\n1,2\n5,0\n", dt=0.5).series()
    np.testing.assert_array_equal(series.times, [0, 0.5, 1, 1.5])
    np.testing.assert_array_equal(series.coverage.rows, [True, False, True, True])


def test_dt_scales_a_count_of_frames_but_never_overrides_times(read):
    np.testing.assert_array_equal(read("frame,a\n0,1\n1,2\n3,1\n", dt=0.5).series().times, [0, 0.5, 1.5])
    with pytest.raises(KoopmanError, match="Leave out --dt"):
        read(CLEAN, dt=0.5)


def test_columns_that_were_not_chosen_are_kept(read, tmp_path):
    record = read(CLEAN, var="Zürich")
    assert record.series().layout.sensors == 1
    written = rewritten(record, tmp_path, pd.date_range("2021-03-11", periods=5))
    assert written == CLEAN.replace("2021-03-14", "2021-03-13,,\n2021-03-14")


def test_long_form_with_numbered_sensors_and_absent_rows(read):
    record = read("t,probe,u,v\n0,7,1,2\n0,9,3,4\n1,9,5,6\n2,7,7,8\n2,9,9,10\n")
    np.testing.assert_array_equal(record.dataset["u"], [[1, 3], [np.nan, 5], [7, 9]])
    assert record.variables == ("u", "v")


def test_long_form_whose_sensors_never_share_a_time(read):
    record = read("t,station,value\n0,a,1\n1,b,20\n2,a,3\n3,b,40\n")
    np.testing.assert_array_equal(
        record.dataset["value"].T, [[1, np.nan, 3, np.nan], [np.nan, 20, np.nan, 40]]
    )


def test_one_repeated_time_is_merged_or_named_and_is_no_long_form(read):
    text = "t,on,y\n" + "".join(f"{t},{t % 2},{t * t}\n" for t in range(9))
    assert read(text + "4,0,16\n").series().snapshots.shape == (9, 2)
    with pytest.raises(KoopmanError, match="in.csv: the time 4.0 occurs twice"):
        read(text + "4,1,17\n").series()


def test_a_workbook_keeps_its_dates_and_its_names_stay_text(tmp_path):
    table = pd.DataFrame(VALUES + 1 / 3, pd.Index(DATES, name="date"), ["a", "b"])
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        pd.DataFrame({"About": ["Lake levels"]}).to_excel(book, sheet_name="notes", index=False)
        table.to_excel(book, sheet_name="levels", startrow=2, startcol=1)
    record = read_record(tmp_path / "in.xlsx")
    np.testing.assert_allclose(record.dataset["data"], table, rtol=1e-15)
    write_result(record.dataset, tmp_path / "out.xlsx", record)
    xr.testing.assert_equal(read_record(tmp_path / "out.xlsx").dataset, record.dataset)
    assert openpyxl.load_workbook(tmp_path / "out.xlsx")["levels"]["B2"].is_date

    risky = record.dataset[["data"]].assign_coords(sensor=["=1+1", "@b"])
    write_result(risky, tmp_path / "risky.xlsx")
    assert openpyxl.load_workbook(tmp_path / "risky.xlsx").active["B1"].data_type == "s"
    write_result(risky, tmp_path / "risky.csv")
    assert (tmp_path / "risky.csv").read_text().startswith("date,'=1+1,'@b\n")
    assert list(read_record(tmp_path / "risky.csv").dataset.sensor) == ["=1+1", "@b"]
