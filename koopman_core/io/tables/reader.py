"""A table as a record: wide, with a column for each sensor, or long, with a column that names them."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.formats import format_of
from koopman_core.io.names import listing
from koopman_core.io.options import Reading
from koopman_core.io.record import LINE, Record, as_written, left_alone
from koopman_core.io.stamps import Follower
from koopman_core.io.tables.cells import Grid, read_text
from koopman_core.io.tables.form import long_form, wide_form
from koopman_core.io.tables.header import Table, find_table, kind_of
from koopman_core.io.tables.new_rows import column_follower, constant
from koopman_core.io.tables.numbers import decimal_mark, markers, parse_numbers
from koopman_core.io.tables.roles import find_roles
from koopman_core.io.tables.style import Column, TableStyle
from koopman_core.io.tables.times import read_times
from koopman_core.series.layout import BARE_NAME, unused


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
    times = read_times(table, replace(reading, time=reading.time or _dated_index(grid, table)), decimal)
    if times:
        table = table.rows((table.cells != "").any(axis=1))
    formulas = {at: cell for at, cell in grid.formulas.items() if table.lines[0] <= at[0] <= table.lines[-1]}
    roles = find_roles(table, times, reading, decimal, {column for _, column in formulas})
    values, notes = _measurements(grid, table, roles.measured, reading, decimal)
    form = long_form(table, roles) if roles.sensor else wide_form(table, roles)

    columns = [Column(name, measures=n in roles.unchosen) for n, name in enumerate(table.names)]
    measured = {} if roles.sensor else {unused(BARE_NAME, table.names): xr.Variable(form.dims, values)}
    for part, column in enumerate(roles.measured):
        if roles.sensor:
            measured[table.names[column]] = form.measured(values[:, part], table)
        columns[column] = Column(table.names[column]) if roles.sensor else Column(next(iter(measured)), part)
    carried = {table.names[column]: form.spread(_values(table, column, decimal)) for column in roles.carried}
    dataset = xr.Dataset(measured | carried, form.coords)
    if times and times.unit:
        dataset.variables[roles.time].attrs["units"] = times.unit

    followers: dict[str, Follower] = {LINE: partial(constant, np.zeros(1, int))}
    stored = {LINE: form.spread(table.lines, followers[LINE])}
    for column in (*(times.columns if times else ()), *roles.sensor, *roles.carried):
        name = roles.time if times and [*times.columns] == [column] else table.names[column]
        name = name if column in roles.carried else as_written(name)
        cells = grid.typed(column)[table.lines - 1] if grid.typed else table.labels(column)
        followers[name] = column_follower(table, column, cells, times, form)
        stored[name] = form.spread(cells, followers[name])
        columns[column] = replace(columns[column], variable=name)

    notes = [*table.notes, *(times.notes if times else ()), *notes]
    if not times and reading.dt is None:
        notes.append("No column gives the time, so snapshots are taken to be 1 apart (see --time and --dt).")
    notes += [_about_formulas(list(formulas.values()))] if formulas else []
    notes += left_alone([table.names[c] for c in roles.carried if not reading.var and any(table.cells[:, c])])
    style = TableStyle(
        columns,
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
            *(f"the sheet {name}" for name in style.other_sheets),
        ),
    )


def _dated_index(grid: Grid, table: Table) -> str | None:
    """The dates that pandas saved as the index of a Parquet file. It puts them last."""
    index = (getattr(grid.manner.get("schema"), "pandas_metadata", None) or {}).get("index_columns", [])
    return next(
        (name for name in index if name in table.names and table.kinds[table.names.index(name)] == "date"),
        None,
    )


def _measurements(
    grid: Grid, table: Table, columns: list[int], reading: Reading, decimal: str
) -> tuple[np.ndarray, list[str]]:
    """The values of `columns`, NaN where missing, and which numbers were taken to mean that."""
    values = table.numbers(columns, decimal)
    values[np.isin(values, reading.missing)] = np.nan
    found = markers(values)
    for marked in found.values():
        values[marked] = np.nan
    schema = None if grid.manner.get("transposed") else grid.manner.get("schema")
    if schema and all(schema.types[column] == "float" for column in columns):
        values = values.astype(np.float32)
    return values, [f"{mark:g} is taken to mean missing." for mark in found]


def _values(table: Table, column: int, decimal: str) -> np.ndarray:
    """A carried column as numbers, unless that would lose a leading zero or a last digit."""
    labels = table.labels(column)
    if table.kinds[column] == "number" and not any(re.match(r"0\d|\d{16}", label) for label in set(labels)):
        values, bad = parse_numbers(table.cells[:, column], decimal)
        if not bad.any():
            return values
    return labels
