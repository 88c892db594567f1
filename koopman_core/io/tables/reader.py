"""A table as a record: wide, with a column for each sensor, or long, with a column that names them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.names import listing, unused
from koopman_core.io.options import Reading
from koopman_core.io.record import Record
from koopman_core.io.tables.cells import Grid, read_grid
from koopman_core.io.tables.header import Table, find_table, kind_of
from koopman_core.io.tables.numbers import decimal_mark, parse_numbers
from koopman_core.io.tables.style import Column, TableStyle
from koopman_core.io.tables.times import read_times, time_columns
from koopman_core.series.labels import names_time
from koopman_core.series.layout import BARE_NAME

SENSOR_NAME = re.compile(
    r"(sensor|station|site|channel|detector|node|probe|id|variable|series|parameter|tag)"
    r"([_ ]?(id|no|number|name))?",
    re.I,
)
RUN_NAME = re.compile(r"(run|trial|traj(ectory)?|experiment|member|rep(licate)?)([_ ]?id)?", re.I)
ROW_NUMBER_NAMES = ("1", "index", "unnamed: 0", "row", "id", "no", "no.", "record")
MOST_STRAY_REPEATS = 0.2  # a larger share of repeated times means several sensors or runs
MOST_LONG_ENTRIES = 200_000_000
MARKERS = (-999, -999.9, -999.99, -9999, -9999.9, -99999)


@dataclass(frozen=True)
class Roles:
    """What each column is for."""

    rows: pd.DataFrame  # the run and the time of each row, as far as the table gives them
    time: str
    sensor: list[int]  # in long form
    measured: list[int]
    carried: dict[int, np.ndarray]  # the other columns, with their values


def read(path: Path, reading: Reading) -> Record:
    grid = read_grid(path, reading)
    transposed = _time_runs_across(grid, reading.time_axis)
    table = find_table(grid.transposed() if transposed else grid, reading.header)
    numeric = [column for column, kind in enumerate(table.kinds) if kind == "number"]
    decimal = reading.decimal or decimal_mark(table.cells[:, numeric], grid.separator)
    clock = time_columns(table, reading, decimal)
    if clock:
        table = table.rows((table.cells != "").any(axis=1))
    times = read_times(table, clock, reading, decimal) if clock else None
    roles = _roles(table, clock, times.values if times else None, reading, decimal)
    values = table.numbers(roles.measured, decimal)
    markers = _markers(values)
    values[np.isin(values, [*reading.missing, *markers])] = np.nan

    columns = [Column(name) for name in table.names]
    for part, column in enumerate(clock):
        columns[column] = Column(roles.time, part)
    if roles.sensor:
        dataset = _long_form(table, roles, values)
        variables = tuple(table.names[column] for column in roles.measured)
    else:
        dataset = _wide_form(table, roles, values)
        variables = (unused(BARE_NAME, table.names),)
        for part, column in enumerate(roles.measured):
            columns[column] = Column(variables[0], part)
    if times and times.unit:
        dataset.variables[roles.time].attrs["units"] = times.unit
    style = TableStyle(
        columns,
        table.preamble,
        str(dataset[variables[0]].dims[1]) if roles.sensor else None,
        times.dates if times else None,
        transposed,
        decimal,
        grid.separator,
        path.suffix.lower(),
        grid.encoding,
        grid.sheet,
        reading.dt or 1.0,
    )
    notes = (
        *_notes(table, clock, roles, reading),
        *(f"{mark:g} is taken to mean missing." for mark in markers),
    )
    run = table.names[table.column(reading.run, "--run")] if reading.run else None
    return Record(dataset, variables, roles.time, roles.time, run, style, notes)


def _markers(values: np.ndarray) -> list[float]:
    """The customary markers of a missing value that lie far below everything else."""
    marked = np.isin(values, MARKERS)
    lowest = np.nanmin(values.real[~marked], initial=0)
    return [mark for mark in np.unique(values[marked]).real.tolist() if mark < 5 * lowest]


def _time_runs_across(grid: Grid, time_axis: int | None) -> bool:
    if time_axis not in (None, 0, 1, -1, -2):
        raise KoopmanError("--time-axis is 0 if each row of a table is a time, and 1 if each column is.")
    if time_axis is not None:
        return time_axis in (1, -1)
    top = grid.cells[:1, 1:].ravel()[:50].tolist()
    return len(top) > 3 and all(kind_of(cell) == "date" for cell in top)


def _roles(table: Table, clock: list[int], times: np.ndarray | None, reading: Reading, decimal: str) -> Roles:
    named = len(clock) == 1 and not table.names[clock[0]].isdecimal()
    time = table.names[clock[0]] if named else unused("time", table.names)
    runs = [table.column(reading.run, "--run")] if reading.run else []
    rows = pd.DataFrame({table.names[column]: _labels(table, column) for column in runs})
    free = sorted(set(range(len(table.names))) - {*clock, *runs})
    sensor = [table.column(name, "--sensor") for name in reading.sensor]
    if times is not None:
        rows[time] = times
        sensor = sensor or _sensor_columns(table, rows, free, reading)
    elif sensor:
        raise KoopmanError("a table in long form needs a time column. Name it with --time.")
    free = sorted(set(free) - set(sensor))
    measured = [table.column(name, "--var") for name in dict.fromkeys(reading.var)]
    counter = [0] if table.has_header and table.names[0].lower() in ROW_NUMBER_NAMES and clock else []
    measured = measured or [c for c in free if table.kinds[c] == "number" and c not in counter]
    if not measured or not set(measured) <= set(free):
        raise KoopmanError(
            f"no column of measurements is left. Check --time and --var. It has: {listing(table.names)}."
        )
    carried = {column: _values(table, column, decimal) for column in sorted(set(free) - set(measured))}
    return Roles(rows, time, sensor, measured, carried)


def _labels(table: Table, column: int) -> np.ndarray:
    return np.array(table.cells[:, column].tolist(), object)


def _values(table: Table, column: int, decimal: str) -> np.ndarray:
    if table.kinds[column] == "number":
        values, bad = parse_numbers(table.cells[:, column], decimal)
        if not bad.any():
            return values
    return _labels(table, column)


def _sensor_columns(table: Table, rows: pd.DataFrame, free: list[int], reading: Reading) -> list[int]:
    """The columns that name each row's sensor, if the table is in long form."""
    repeats = rows.duplicated().mean()
    texts = [column for column in free if table.kinds[column] == "text"]
    candidates = [[column] for column in free if SENSOR_NAME.fullmatch(table.names[column])]
    if repeats > MOST_STRAY_REPEATS:
        runs = [table.names[column] for column in free if RUN_NAME.fullmatch(table.names[column])]
        if runs and not reading.run:
            raise KoopmanError(f"its times repeat. If '{runs[0]}' separates runs, pass --run {runs[0]}.")
        candidates += [[column] for column in texts] + [texts] * bool(texts) + [free[:1]] * (len(free) == 2)
    else:  # sensors that never report at the same time, if it is long at all
        candidates = [columns for columns in candidates if columns[0] in texts or len(free) == 2]
    for columns in candidates:
        labels = pd.DataFrame({column: _labels(table, column) for column in columns})
        recurring = 1 < len(labels.drop_duplicates()) <= len(rows) / 2
        if recurring and rows.join(labels).duplicated().mean() <= 0.1 * repeats:
            return columns
    _check_daylight_saving(rows, table.cells[:, free])
    return []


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


def _wide_form(table: Table, roles: Roles, values: np.ndarray) -> xr.Dataset:
    time, sensor = roles.time, unused("sensor", table.names)
    variables = {unused(BARE_NAME, table.names): ((time, sensor), values)}
    carried = {table.names[column]: (time, values) for column, values in roles.carried.items()}
    coords = {name: (time, labels.to_numpy()) for name, labels in roles.rows.items()}
    return xr.Dataset(
        variables | carried, coords | {sensor: (sensor, [table.names[c] for c in roles.measured])}
    )


def _long_form(table: Table, roles: Roles, values: np.ndarray) -> xr.Dataset:
    row, rows = pd.MultiIndex.from_frame(roles.rows).factorize()
    place, sensors = pd.MultiIndex.from_arrays(
        [_labels(table, column) for column in roles.sensor]
    ).factorize()
    shape = (len(rows), len(sensors))
    if shape[0] * shape[1] > MOST_LONG_ENTRIES:
        raise KoopmanError(
            f"{shape[0]:,} times of {shape[1]:,} sensors are too many. Round the times to a shared step."
        )
    single = len(roles.sensor) == 1
    dims = (roles.time, table.names[roles.sensor[0]] if single else unused("sensor", table.names))
    variables: dict[str, tuple] = {}
    for column, given in zip(roles.measured, values.T, strict=True):
        seen = ~np.isnan(given)
        matrix = np.full(shape, np.nan, values.dtype)
        matrix[row[seen], place[seen]] = given[seen]
        if (clashes := seen & (matrix[row, place] != given)).any():
            at = clashes.argmax()
            raise KoopmanError(
                f"'{' '.join(sensors[place[at]])}' has two values at the time {rows[row[at]][-1]} "
                f"(line {table.lines[at]}). Remove one, or pass --run, --sensor or --timezone."
            )
        variables[table.names[column]] = (dims, matrix)
    for column, given in roles.carried.items():
        labels = np.full(shape, "" if given.dtype == object else np.nan, given.dtype)
        labels[row, place] = given
        variables[table.names[column]] = (dims, labels)
    coords = {name: (dims[0], rows.get_level_values(n).to_numpy()) for n, name in enumerate(roles.rows)}
    coords[dims[1]] = (dims[1], np.array([" ".join(sensor) for sensor in sensors]))
    if not single:
        coords |= {
            table.names[c]: (dims[1], sensors.get_level_values(n).to_numpy())
            for n, c in enumerate(roles.sensor)
        }
    return xr.Dataset(variables, coords)


def _notes(table: Table, clock: list[int], roles: Roles, reading: Reading) -> tuple[str, ...]:
    notes = list(table.notes)
    if not clock and reading.dt is None:
        notes.append("No column gives the time, so snapshots are taken to be 1 apart (see --time and --dt).")
    if clock == [0] and table.kinds[0] == "number" and not reading.time and not names_time(table.names[0]):
        notes.append("The first column is taken as the times. If it is a sensor, pass --dt.")
    if text := [table.names[c] for c in roles.carried if not reading.var and any(table.cells[:, c])]:
        notes.append(f"Columns that are not measurements are left as they are: {listing(text)}.")
    return tuple(notes)
