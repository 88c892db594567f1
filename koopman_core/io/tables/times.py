"""Which columns of a table give the time, and what they say."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, RowError
from koopman_core.io.names import is_monotonic
from koopman_core.io.options import Reading
from koopman_core.io.stamps import Follower, find_stamps
from koopman_core.io.tables.header import Table
from koopman_core.io.tables.numbers import MISSING, format_numbers, parse_numbers
from koopman_core.series.labels import names_time

COUNTERS = re.compile(r"(steps?|frames?|years?|months?|weeks?|days?|hours?|minutes?)", re.IGNORECASE)


@dataclass(frozen=True)
class Times:
    values: np.ndarray  # for each row that is not empty
    columns: dict[int, Follower]
    dates: DateStyle | None = None
    unit: str = ""
    notes: tuple[str, ...] = ()


def read_times(table: Table, reading: Reading, decimal: str) -> Times | None:
    """None if the rows are just steps."""
    free = [
        column
        for column, name in enumerate(table.names)
        if name not in (*reading.var, reading.run, *reading.sensor)
    ]
    chosen = None if reading.time is None else table.column(reading.time, "--time")
    given = table.rows((table.cells != "").any(axis=1))
    dated = _dates(given, free, reading, chosen)
    if dated is None and chosen is None:
        chosen = _time_column(table, free, reading, decimal)
        dated = _dates(given, free, reading, chosen) if chosen is not None and reading.date_format else None
    if dated is not None or chosen is None:
        return dated
    _check_given(given, chosen)
    name, values = table.names[chosen], given.numbers([chosen], decimal)[:, 0]
    if values.dtype.kind == "c":
        raise KoopmanError(f"the times in '{name}' are complex numbers. Check --time.")
    unit = re.search(r"[(\[/]\s*([^\W\d_]+)|_(s|ms|us|ns|min|h|sec|seconds|hours|days)$", name)
    whole_name = name.lower().removesuffix("s") + "s" if COUNTERS.fullmatch(name) else ""
    is_assumed = chosen == 0 and not reading.time and not names_time(name)
    notes = ("The first column is taken as the times. If it is a sensor, pass --dt.",) if is_assumed else ()
    spell = partial(format_numbers, decimal=decimal)
    return Times(values, {chosen: spell}, None, unit[1] or unit[2] if unit else whole_name, notes)


def _dates(table: Table, free: list[int], reading: Reading, chosen: int | None) -> Times | None:
    columns = (
        {table.names[column]: table.cells[:, column] for column in sorted({*free, chosen or free[0]})}
        if free or chosen
        else {}
    )
    try:
        stamps = find_stamps(columns, reading, None if chosen is None else table.names[chosen])
    except RowError as error:
        if str(error).split("'")[1:2] in [[word] for word in MISSING]:
            raise KoopmanError(
                f"line {table.lines[error.row]} has no time. Give it one, or remove the line."
            ) from None
        raise KoopmanError(f"line {table.lines[error.row]}: {error}") from None
    if stamps is None:
        return None
    spellers = {table.names.index(name): spell for name, spell in stamps.columns.items()}
    for column in spellers:
        _check_given(table, column)
    return Times(stamps.values, spellers, stamps.style, notes=stamps.notes)


def _check_given(table: Table, column: int) -> None:
    if absent := [row for row, cell in enumerate(table.cells[:, column].tolist()) if cell in MISSING]:
        raise KoopmanError(
            f"line {table.lines[absent[0]]} has no time in column '{table.names[column]}'. "
            "Give it one, or remove the line."
        )


def _time_column(table: Table, free: list[int], reading: Reading, decimal: str) -> int | None:
    """The column of times that are plain numbers."""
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
        return min(named, key=lambda column: COUNTERS.fullmatch(table.names[column]) is not None)
    first = _numbers(table, 0, decimal)
    first = first[np.diff(first, prepend=np.nan) != 0]
    if reading.dt is not None or 0 not in free or len(table.names) == 1:
        return None
    if not is_monotonic(first) or (len(first) < len(table.cells) / 2 and len(table.names) > 3):
        if table.has_header or reading.time_axis is not None:
            return None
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
        return 0
    raise KoopmanError(
        f"the first column, '{table.names[0]}', could be times or a sensor. "
        "Pass --time 1 if it is times, or else --dt with the time between rows."
    )


def _numbers(table: Table, column: int, decimal: str) -> np.ndarray:
    cells = table.cells[:, column]
    return parse_numbers(cells[cells != ""], decimal)[0]
