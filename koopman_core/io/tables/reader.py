"""A table as a record: wide, with a column for each sensor, or long, with a column that names them."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, durations
from koopman_core.io.formats import format_of
from koopman_core.io.names import listing, names_flag, words
from koopman_core.io.options import Reading
from koopman_core.io.record import LINE, Record, as_written, left_alone
from koopman_core.io.stamps import Follower, follower, tells_time
from koopman_core.io.tables.cells import Grid, read_text
from koopman_core.io.tables.header import Table, find_table, kind_of
from koopman_core.io.tables.numbers import decimal_mark, markers, parse_numbers
from koopman_core.io.tables.roles import Roles, find_roles
from koopman_core.io.tables.style import Column, TableStyle
from koopman_core.io.tables.times import Times, read_times
from koopman_core.series.grid import shared_times
from koopman_core.series.layout import BARE_NAME, unused

MOST_LONG_ENTRIES = 200_000_000


def read_grid(path: Path, reading: Reading) -> Grid:
    if format_of(path) == "Excel":
        from koopman_core.io.tables.workbook import read_workbook

        return read_workbook(path, reading)
    if format_of(path) == "Parquet":
        from koopman_core.io.tables.parquet import read_parquet

        return read_parquet(path)
    return read_text(path, reading)


def read(path: Path, reading: Reading) -> Record:
    grid = read_grid(path, reading)
    try:
        return _record(
            grid.transposed() if _time_runs_across(grid, reading.time_axis) else grid, path, reading
        )
    except KoopmanError as error:
        if not grid.formulas:
            raise
        raise KoopmanError(f"{error}\n{_about_formulas(list(grid.formulas.values()))}") from None


def _about_formulas(cells: list[str]) -> str:
    return (
        f"The formulas in {listing(cells, 5)} have no stored values, so their columns cannot be filled. "
        "Open the file in a spreadsheet and save it."
    )


def _time_runs_across(grid: Grid, time_axis: int | None) -> bool:
    if time_axis not in (None, 0, 1, -1, -2):
        raise KoopmanError("--time-axis is 0 if each row of a table is a time, and 1 if each column is.")
    if time_axis is not None:
        return time_axis in (1, -1)
    top = grid.cells[:1, 1:].ravel()[:50].tolist()
    return len(top) > 3 and all(kind_of(cell) == "date" for cell in top)


def _record(grid: Grid, path: Path, reading: Reading) -> Record:
    table = find_table(grid, reading.header)
    numeric = [column for column, kind in enumerate(table.kinds) if kind == "number"]
    decimal = reading.decimal or decimal_mark(table.cells[:, numeric], grid.separator)
    index = (getattr(grid.manner.get("schema"), "pandas_metadata", None) or {}).get("index_columns", [])
    dated = [
        name for name, kind in zip(table.names, table.kinds, strict=True) if name in index and kind == "date"
    ]
    times = read_times(table, replace(reading, time=reading.time or next(iter(dated), None)), decimal)
    if times:
        table = table.rows((table.cells != "").any(axis=1))
    formulas = {
        place: cell for place, cell in grid.formulas.items() if table.lines[0] <= place[0] <= table.lines[-1]
    }
    roles = find_roles(table, times, reading, decimal, {column for _, column in formulas})
    values = table.numbers(roles.measured, decimal)
    values[np.isin(values, reading.missing)] = np.nan
    notes = [*table.notes, *(times.notes if times else ())]
    for mark, marked in markers(values).items():
        values[marked] = np.nan
        notes.append(f"{mark:g} is taken to mean missing.")
    if "schema" in grid.manner and not grid.manner.get("transposed"):
        is_single = all(grid.manner["schema"].types[column] == "float" for column in roles.measured)
        values = values.astype(np.float32) if is_single else values

    form = _long_form(table, roles) if roles.sensor else _wide_form(table, roles)
    columns = {
        n: Column(
            name, measures=n in (*roles.measured, *roles.unchosen) if roles.sensor else n in roles.unchosen
        )
        for n, name in enumerate(table.names)
    }
    if roles.sensor:
        measured = {
            table.names[c]: form.measured(each, table)
            for c, each in zip(roles.measured, values.T, strict=True)
        }
    else:
        measured = {unused(BARE_NAME, table.names): xr.Variable((roles.time, form.sensor_dim), values)}
        columns |= {column: Column(next(iter(measured)), part) for part, column in enumerate(roles.measured)}
    carried, stored = {}, {LINE: form.spread(table.lines, partial(_constant, np.zeros(1, int)))}
    followers: dict[str, Follower] = {LINE: partial(_constant, np.zeros(1, int))}
    for column in (*(times.columns if times else ()), *roles.sensor, *roles.carried):
        name = roles.time if times and [*times.columns] == [column] else table.names[column]
        name = name if column in roles.carried else as_written(name)
        cells = grid.typed(column)[table.lines - 1] if grid.typed else table.labels(column)
        followers[name] = _follower(table, column, cells, times, form)
        stored[name] = form.spread(cells, followers[name])
        if column in roles.carried:
            carried[name] = form.spread(_values(table, column, decimal))
        else:
            columns[column] = Column(name, measures=False)
    dataset = xr.Dataset(measured | carried, form.coords)
    if times and times.unit:
        dataset.variables[roles.time].attrs["units"] = times.unit
    if not times and reading.dt is None:
        notes.append("No column gives the time, so snapshots are taken to be 1 apart (see --time and --dt).")
    notes += [_about_formulas(list(formulas.values()))] if formulas else []
    notes += left_alone([table.names[c] for c in roles.carried if not reading.var and any(table.cells[:, c])])
    style = TableStyle(
        list(columns.values()),
        table.names,
        table.preamble,
        table.asides,
        form.sensor_dim if roles.sensor else None,
        times.dates if times else None,
        path.resolve(),
        decimal=decimal,
        step=reading.dt or 1.0,
        **grid.manner,
    )
    run = table.names[table.column(reading.run, "--run")] if reading.run else None
    aside = table.asides or sum(any(line.cells) for line in table.preamble) > 1
    return Record(
        dataset,
        tuple(measured),
        roles.time,
        roles.time,
        run,
        style,
        tuple(notes),
        stored=stored,
        followers=followers,
        native=(
            *["the lines around the table"] * bool(aside),
            *["any other sheets"] * ("sheet" in grid.manner),
        ),
    )


@dataclass(frozen=True)
class Form:
    """Where each row of the table lies in the record."""

    time_dim: str
    sensor_dim: str
    coords: dict[str, tuple[str, np.ndarray]]
    row: np.ndarray | None = None  # in long form
    place: np.ndarray | None = None

    def spread(self, cells: np.ndarray, absent: Follower | None = None) -> xr.Variable:
        """A column as a variable. `absent` gives what a sensor has at a time for which it has no row."""
        if self.place is None:
            return xr.Variable(self.time_dim, cells, fastpath=True)
        times, sensors = self.coords[self.time_dim][1], self.coords[self.sensor_dim][1]
        matrix = np.empty((len(times), len(sensors)), cells.dtype)
        if matrix.size > len(cells):
            matrix[:] = (
                absent(times).reshape(len(times), -1) if absent else "" if cells.dtype == object else np.nan
            )
        matrix[self.row, self.place] = cells
        return xr.Variable((self.time_dim, self.sensor_dim), matrix, fastpath=True)

    def measured(self, given: np.ndarray, table: Table) -> xr.Variable:
        """A column of a long table, whose repeated rows must agree."""
        assert self.row is not None and self.place is not None
        times, sensors = self.coords[self.time_dim][1], self.coords[self.sensor_dim][1]
        seen, matrix = ~np.isnan(given), np.full((len(times), len(sensors)), np.nan, given.dtype)
        matrix[self.row[seen], self.place[seen]] = given[seen]
        if (clashes := seen & (matrix[self.row, self.place] != given)).any():
            at = clashes.argmax()
            raise KoopmanError(
                f"'{sensors[self.place[at]]}' has two values at the time {pd.Index(times)[self.row[at]]} "
                f"(line {table.lines[at]}). Remove one, or pass --run, --sensor or --timezone."
            )
        return xr.Variable((self.time_dim, self.sensor_dim), matrix)


def _wide_form(table: Table, roles: Roles) -> Form:
    sensor = unused("sensor", table.names)
    coords = {str(name): (roles.time, labels.to_numpy()) for name, labels in roles.rows.items()}
    names = np.array([table.names[column] for column in roles.measured])
    return Form(roles.time, sensor, coords | {sensor: (sensor, names)})


def _long_form(table: Table, roles: Roles) -> Form:
    place, sensors = pd.MultiIndex.from_arrays(list(roles.sensor.values())).factorize()
    keys = roles.rows
    if keys.shape[1] == 1:
        keys = pd.DataFrame({roles.time: shared_times(keys[roles.time].to_numpy(), place)})
    row, rows = pd.MultiIndex.from_frame(keys).factorize()
    if len(rows) * len(sensors) > MOST_LONG_ENTRIES:
        raise KoopmanError(
            f"{len(rows):,} times of {len(sensors):,} sensors are too many. Round the times to a shared step."
        )
    names = [table.names[column] for column in roles.sensor]
    dim = names[0] if len(names) == 1 else unused("sensor", table.names)
    coords = {str(name): (roles.time, rows.get_level_values(n).to_numpy()) for n, name in enumerate(keys)}
    coords |= {name: (dim, sensors.get_level_values(n).to_numpy()) for n, name in enumerate(names)}
    coords[dim] = (dim, np.array([" ".join(sensor) for sensor in sensors]))
    return Form(roles.time, dim, coords, row, place)


def _values(table: Table, column: int, decimal: str) -> np.ndarray:
    """A carried column as numbers, unless that would lose a leading zero or a last digit."""
    labels = table.labels(column)
    if table.kinds[column] == "number" and not any(re.match(r"0\d|\d{16}", label) for label in set(labels)):
        values, bad = parse_numbers(table.cells[:, column], decimal)
        if not bad.any():
            return values
    return labels


def _follower(table: Table, column: int, cells: np.ndarray, times: Times | None, form: Form) -> Follower:
    """What a column has at new times: the time, what it nearly always has, such as a unit, or nothing."""
    name, texts = table.names[column], table.cells[:, column]
    follow = times.columns.get(column) if times else None
    if times and not follow and tells_time(name, texts):
        follow = follower(name, texts, times.values, times.dates)
    if times and follow:
        return partial(_typed_like, cells[len(cells) // 2], follow, times.dates)
    place = np.zeros(len(cells), int) if form.place is None else form.place
    usual = np.full(place.max() + 1, "", object)
    for sensor, rows in pd.Series(place).groupby(place).indices.items():
        (text, count), *others = Counter(texts[rows].tolist()).most_common()
        is_usual = count >= (0.5 if [other for other, _ in others] == [""] else 0.9) * len(rows)
        # A new row has earned no mark of quality. A longer code, such as an agency's, is no such mark.
        is_mark = names_flag(name) and (len(text) < 3 or {"code", "cd"}.isdisjoint(words(name)))
        if name in form.coords or (is_usual and not is_mark):
            usual[sensor] = cells[rows[texts[rows] == text][0]]
    return partial(_constant, usual if form.place is not None else usual[0, ...])


def _constant(value: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.broadcast_to(value, (len(times), *value.shape[: value.size > 1]))


def _typed_like(sample: Any, follow: Follower, dates: DateStyle | None, times: np.ndarray) -> np.ndarray:
    """New times as cells of the type of `sample`."""
    texts = follow(times).tolist()
    if isinstance(sample, timedelta) or (isinstance(sample, time) and times.dtype.kind == "m"):
        cells = durations(texts).tolist()
    elif isinstance(sample, date):
        zone = getattr(sample, "tzinfo", None)
        stamps = map(pd.Timestamp, texts)
        if zone and dates and dates.local:  # the nearest row's offset may be that of another season
            stamps = (stamp.tz_localize(None).tz_localize(zone, True, "shift_forward") for stamp in stamps)  # type: ignore[assignment]
        cells = [
            stamp if isinstance(sample, datetime) or stamp != stamp.normalize() else stamp.date()
            for stamp in stamps
        ]
    elif isinstance(sample, time):
        cells = [pd.Timestamp(text).time() for text in texts]
    elif isinstance(sample, int | float):
        cells = [int(text) if text.isdecimal() and isinstance(sample, int) else float(text) for text in texts]
    else:
        cells = texts
    return np.fromiter(cells, object)
