"""Which columns of a table give the time, and what they say."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, parse_dates
from koopman_core.io.names import is_monotonic
from koopman_core.io.options import Reading
from koopman_core.io.tables.header import Table
from koopman_core.io.tables.numbers import MISSING, parse_numbers
from koopman_core.series.labels import names_time

CALENDAR_FIELDS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}
COUNTERS = re.compile(r"(steps?|frames?|years?|months?|weeks?|days?|hours?|minutes?)", re.IGNORECASE)
_COMPACT = {"%Y%m%d": r"(19|20)\d\d[01]\d[0-3]\d", "%Y%m": r"(19|20)\d\d[01]\d"}


@dataclass(frozen=True)
class Times:
    values: np.ndarray
    dates: DateStyle | None  # where several columns make up a date, its format has | between their parts
    unit: str = ""


def time_columns(table: Table, reading: Reading, decimal: str) -> list[int]:
    """The time column; those that make up a date between them; or none, if the rows are just steps."""
    if reading.time is not None:
        return [table.column(reading.time, "--time")]
    free = [column for column, name in enumerate(table.names) if name not in (*reading.var, reading.run)]
    if dates := [column for column in free if table.kinds[column] == "date"]:
        clocks = [
            column for column in dates if re.match(r"\d\d?:", table.cells[len(table.cells) // 2, column])
        ]
        return [column for column in dates if column not in clocks][:1] + clocks[:1]
    lowered = {table.names[column].lower(): column for column in free if table.kinds[column] == "number"}
    fields = list(takewhile(lowered.__contains__, CALENDAR_FIELDS))
    if len(fields) > 1:
        return [lowered[name] for name in fields]
    named = [column for column in free if names_time(table.names[column])]
    # T is as often a temperature, and "reaction time" is a measurement.
    named = [
        column
        for column in named
        if re.match(r"t\b|(?i:time|date|zeit)", table.names[column])
        or is_monotonic(pd.unique(_numbers(table, column, decimal)))
        or (column == 0 and table.names[0][:1] + table.names[0][1:2].strip(" ([/") != "T")
    ]
    if named:
        return [min(named, key=lambda column: COUNTERS.fullmatch(table.names[column]) is not None)]
    first = _numbers(table, 0, decimal)
    first = first[np.diff(first, prepend=np.nan) != 0]
    if reading.dt is not None or 0 not in free or len(table.names) == 1:
        return []
    if not is_monotonic(first) or (len(first) < len(table.cells) / 2 and len(table.names) > 3):
        if table.has_header or reading.time_axis is not None:
            return []
        raise KoopmanError(
            "it has no header and no column of ordered times. Pass --time 1 if the first column is times, "
            "or else --time-axis 0 if each row is a time, or --time-axis 1 if each column is."
        )
    steps = np.abs(np.diff(first))
    multiples = steps / steps.min()
    on_grid = (
        len(steps) > 1 and np.abs(multiples - np.rint(multiples)).max() < 1e-2 and np.median(multiples) < 10
    )
    if on_grid or (not table.has_header and reading.time_axis is None and first[0] < first[-1]):
        return [0]
    raise KoopmanError(
        f"the first column, '{table.names[0]}', could be times or a sensor. "
        "Pass --time 1 if it is times, or else --dt with the time between rows."
    )


def _numbers(table: Table, column: int, decimal: str) -> np.ndarray:
    cells = table.cells[:, column]
    return parse_numbers(cells[cells != ""], decimal)[0]


def read_times(table: Table, columns: list[int], reading: Reading, decimal: str) -> Times:
    texts = [table.cells[:, column].tolist() for column in columns]
    for column, cells in zip(columns, texts, strict=True):
        if absent := [row for row, cell in enumerate(cells) if cell in MISSING]:
            raise KoopmanError(
                f"line {table.lines[absent[0]]} has no time in column '{table.names[column]}'. "
                "Give it one, or remove the line."
            )
    name = table.names[columns[0]]
    if len(columns) > 1 and table.kinds[columns[0]] == "number":
        fields = list(CALENDAR_FIELDS.values())[: len(columns)]
        values, style = parse_dates(list(map("|".join, zip(*texts, strict=True))), reading, "|".join(fields))
        return Times(values, style)
    if len(columns) > 1:
        values, style = parse_dates(list(map(" ".join, zip(*texts, strict=True))), reading)
        return Times(values, replace(style, format=re.sub(" (?=%[HI])", "|", style.format)))
    compact = _compact_format(name, texts[0])
    if table.kinds[columns[0]] != "number" or reading.date_format or compact:
        values, style = parse_dates(texts[0], reading, compact)
        return Times(values, style)
    values = table.numbers(columns, decimal)[:, 0]
    unit = re.search(r"[(\[/]\s*([^\W\d_]+)|_(s|ms|us|ns|min|h|sec|seconds|hours|days)$", name)
    whole_name = name.lower().removesuffix("s") + "s" if COUNTERS.fullmatch(name) else ""
    return Times(values, None, unit[1] or unit[2] if unit else whole_name)


def _compact_format(name: str, texts: list[str]) -> str | None:
    """20240131 is a date if every value of the column is one."""
    for pattern, digits in _COMPACT.items():
        if all(re.fullmatch(digits, text) for text in texts) and (
            len(pattern) > 4 or not name.lower().startswith("t")
        ):
            return None if pd.to_datetime(texts, format=pattern, errors="coerce").hasnans else pattern
    return None
