"""What each column of a table is for: naming the sensor, measuring, or only being carried along."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.names import is_label, listing, names_flag
from koopman_core.io.options import Reading
from koopman_core.io.stamps import tells_time
from koopman_core.io.tables.header import Table
from koopman_core.io.tables.numbers import parse_numbers
from koopman_core.io.tables.times import Times
from koopman_core.series.labels import names_time
from koopman_core.series.layout import unused

SENSOR_NAME = re.compile(
    r"(sensor|station|site|channel|detector|node|probe|id|variable|series|parameter|tag)"
    r"([_ ]?(id|no|number|name))?",
    re.I,
)
RUN_NAME = re.compile(r"(run|trial|traj(ectory)?|experiment|member|rep(licate)?)([_ ]?id)?", re.I)
ROW_NUMBER_NAMES = ("1", "index", "no", "no.")
MOST_STRAY_REPEATS = 0.2  # a larger share of repeated times means several sensors or runs
HEAD_ROWS = 60


@dataclass(frozen=True)
class Roles:
    rows: pd.DataFrame  # the run and the time of each row, as far as the table gives them
    time: str
    sensor: dict[int, np.ndarray]  # in long form, with each row's label
    measured: list[int]
    carried: list[int]
    unchosen: list[int]  # those among the carried that are measurements too


def find_roles(
    table: Table, times: Times | None, reading: Reading, decimal: str, calculated: set[int]
) -> Roles:
    """`calculated` are the columns with formulas whose values are unknown."""
    clock = list(times.columns) if times else []
    named = len(clock) == 1 and not table.names[clock[0]].isdecimal()
    time = table.names[clock[0]] if named else unused("time", table.names)
    runs = [table.column(reading.run, "--run")] if reading.run else []
    rows = pd.DataFrame({table.names[column]: table.labels(column) for column in runs})
    free = sorted(set(range(len(table.names))) - {*clock, *runs})
    numeric = [column for column in free if table.kinds[column] == "number"]
    numeric = [c for c in numeric if not (times and tells_time(table.names[c], table.cells[:, c]))]
    labels = _label_columns(table, numeric, decimal, min(clock, default=0))
    sensor = [table.column(name, "--sensor") for name in reading.sensor]
    if times is not None:
        rows[time] = times.values
        sensor = sensor or _sensor_columns(table, rows, free, labels, reading)
    elif sensor:
        raise KoopmanError("a table in long form needs a time column. Name it with --time.")
    free, numeric = sorted({*free} - {*sensor}), sorted({*numeric} - {*sensor})
    numeric = sorted({*numeric} - {*labels}) or numeric
    measured = [table.column(name, "--var") for name in dict.fromkeys(reading.var)]
    measured = measured or sorted({*numeric} - calculated)
    if not measured or not {*measured} <= {*free} - calculated:
        raise KoopmanError(
            f"no column of measurements is left. Check --time and --var. It has: {listing(table.names)}."
        )
    spellings = {column: _one_spelling(table.labels(column), rows) for column in sensor}
    return Roles(
        rows, time, spellings, measured, sorted({*free} - {*measured}), sorted({*numeric} - {*measured})
    )


def _label_columns(table: Table, numeric: list[int], decimal: str, first_time: int) -> list[int]:
    """The columns of numbers that identify, count or flag."""
    head = parse_numbers(table.cells[:HEAD_ROWS, numeric], decimal)[0]
    found = []
    for column, first in zip(numeric, head.T, strict=True):
        name, cells = table.names[column], table.cells[:, column]
        leads = column < first_time and (
            (table.has_header and column == 0 and name.lower() in ROW_NUMBER_NAMES)
            or (cells[0].isdecimal() and (cells == cells[0]).all())
        )
        # No instrument pads a reading so far, or pads one that never changes.
        is_padded = re.fullmatch(r"0\d{2,}", cells[0]) and (len(cells[0]) > 5 or (cells == cells[0]).all())
        may_be = names_flag(name) or is_label(name, first)
        if (
            leads
            or (is_padded and cells[0].strip("0"))
            or (may_be and is_label(name, parse_numbers(cells, decimal)[0]))
        ):
            found.append(column)
    return found


def _one_spelling(labels: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Labels that differ only in case or in spaces are one, unless they share a time."""
    codes, spellings = pd.factorize(labels)
    plain = ["".join(label.casefold().split()) for label in spellings]
    commonest = {plain[code]: spellings[code] for code in np.argsort(np.bincount(codes))}
    if len(commonest) == len(spellings):
        return labels
    merged = np.array([commonest[label] for label in plain], object)[codes]
    repeats = [rows.assign(**{"": each}).duplicated().sum() for each in (labels, merged)]
    return merged if repeats[0] == repeats[1] else labels


def _sensor_columns(
    table: Table, rows: pd.DataFrame, free: list[int], identifiers: list[int], reading: Reading
) -> list[int]:
    """The columns that name each row's sensor, if the table is in long form."""
    repeats = rows.duplicated().mean()
    texts = [column for column in free if table.kinds[column] == "text"]
    candidates = [[column] for column in free if SENSOR_NAME.fullmatch(table.names[column])]
    if repeats > MOST_STRAY_REPEATS:
        runs = [table.names[column] for column in free if RUN_NAME.fullmatch(table.names[column])]
        if runs and not reading.run:
            raise KoopmanError(f"its times repeat. If '{runs[0]}' separates runs, pass --run {runs[0]}.")
        candidates += [[column] for column in texts + identifiers] + [texts] * bool(texts)
        candidates += [free[:1]] * (len(free) == 2 and not names_time(table.names[free[0]]))
    else:  # sensors that never report at the same time, if it is long at all
        candidates = [each for each in candidates if each[0] in texts + identifiers or len(free) == 2]
        candidates = [each for each in candidates if repeats or _take_turns(table.labels(each[0]), rows)]
    for columns in candidates:
        labels = pd.DataFrame({column: _one_spelling(table.labels(column), rows) for column in columns})
        recurring = 1 < len(labels.drop_duplicates()) <= len(rows) / 2
        if recurring and rows.join(labels).duplicated().mean() <= 0.1 * repeats:
            return columns
    _check_daylight_saving(rows, table.cells[:, free])
    return []


def _take_turns(labels: np.ndarray, rows: pd.DataFrame) -> bool:
    """Whether these are several sensors, and not one with a mistyped label, or one that was replaced."""
    codes = pd.factorize(labels)[0][np.argsort(rows.iloc[:, -1].to_numpy(), kind="stable")]
    others = len(codes) - np.bincount(codes).max()
    return bool(others >= max(2, 0.1 * len(codes)) and np.count_nonzero(np.diff(codes)) > codes.max() + 1)


def _check_daylight_saving(rows: pd.DataFrame, cells: np.ndarray) -> None:
    """Refuse times that repeat, with other values, only early on Sundays in spring or autumn."""
    times = rows.iloc[:, -1]
    again = times[rows.duplicated()]
    if again.empty or times.dtype.kind != "M":
        return
    at_a_change = again.dt.month.isin([3, 4, 9, 10, 11]) & (again.dt.day_of_week == 6) & (again.dt.hour < 4)
    same_time = cells[(times == again.iloc[0]).to_numpy()]
    if at_a_change.all() and (same_time != same_time[0]).any():
        raise KoopmanError(
            f"the time {again.iloc[0]} occurs twice, as it does when daylight saving ends. "
            "Pass --timezone, as in Europe/Berlin, or remove one of the rows."
        )
