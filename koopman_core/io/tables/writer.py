"""A result as a table: laid out as the input was, or else with a column for each sensor."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product, zip_longest
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, are_dates, as_texts, cell_text
from koopman_core.io.formats import format_of
from koopman_core.io.names import companions, listing
from koopman_core.io.record import LINE, as_written
from koopman_core.io.tables.cells import inert, write_text
from koopman_core.io.tables.numbers import NUMBER, format_numbers
from koopman_core.io.tables.style import Column, Line, TableStyle
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.layout import BARE_NAME

MOST_CELLS = 50_000_000
EXCEL_SHAPE = (1_048_576, 16_384)


def _main_names(result: BlockedDataset) -> list[str]:
    roles = companions(result.skeleton)
    return [name for name in result.pending if name not in roles]


def check_size(result: BlockedDataset, path: Path, style: Any, row_dims: tuple[str, ...]) -> None:
    cells = sum(result.skeleton[name].size for name in _main_names(result))
    if cells > MOST_CELLS:
        raise KoopmanError(f"{cells:,} values are too many for a table (at most {MOST_CELLS:,}). Write .nc.")
    is_table = isinstance(style, TableStyle)
    row_dims += (style.sensor_dim,) if is_table and style.sensor_dim else ()
    rows = prod(result.skeleton.sizes[dim] for dim in row_dims)
    shape = (
        (rows + len(style.preamble), len(style.columns))
        if is_table
        else (rows + 1, cells // rows + len(row_dims))
    )
    if (
        format_of(path) == "Excel"
        and np.greater(shape[:: -1 if is_table and style.transposed else 1], EXCEL_SHAPE).any()
    ):
        raise KoopmanError("a sheet holds 1,048,576 rows of 16,384 columns at most. Write .csv or .nc.")


def write(
    result: BlockedDataset,
    path: Path,
    style: Any,
    row_dims: tuple[str, ...],
    time: str,
    std_path: Path | None = None,
) -> list[str]:
    """`row_dims` are the dimensions that run down the table: time, after the run if that is one."""
    check_size(result, path, style, row_dims)
    names, dataset, kind, notes = _main_names(result), result.load(), format_of(path), []
    if not isinstance(style, TableStyle):
        style = _plain_style(dataset, names, row_dims, time)
        shown = {*result.pending, *(column.variable for column in style.columns), *dataset.dims}
        if lost := [name for name in dataset.variables if name not in shown]:
            notes.append(f"A table has no place for these, so they are left out: {listing(lost)}.")
    style = _in_format(_with_times(style, dataset, time, kind), path)
    row_dims += (style.sensor_dim,) if style.sensor_dim else ()
    bodies = _bodies(dataset, result.pending, style, row_dims, time, kind)
    targets = [path, *filter(None, [std_path])]
    if kind == "Parquet":
        from koopman_core.io.tables.parquet import write_parquet

        types = {
            n: dataset[each.variable].dtype for n, each in enumerate(style.columns) if each.variable in names
        }
        for each, target in zip(bodies, targets, strict=False):
            write_parquet(each, types, target, style)
        return notes
    lines = dataset.variables.get(LINE, xr.Variable((), 0))
    lines = lines.set_dims({dim: dataset.sizes[dim] for dim in row_dims})
    tables = (_rows(body, lines.values.ravel(), style) for body in bodies)
    if kind == "Excel":
        from koopman_core.io.tables.workbook import write_workbook

        return notes + write_workbook([list(rows) for rows in tables], path, style)
    for target, rows in zip(targets, tables, strict=False):
        write_text((_as_text(row) if isinstance(row, Line) else row for _, row in rows), target, style)
    return notes


def _bodies(
    dataset: xr.Dataset, pending: tuple[str, ...], style: TableStyle, *layout: Any
) -> Iterator[np.ndarray]:
    """The cells of the values, and then if there are any, the same with the standard deviations."""
    yield (body := _body(dataset, style, *layout))
    roles = companions(dataset)
    errors = {roles[name][0]: name for name in pending if name in roles and roles[name][1] == "_std"}
    if errors:
        places = [place for place, column in enumerate(style.columns) if column.measures]
        columns = [
            replace(each, variable=errors.get(each.variable, "")) for each in style.columns if each.measures
        ]
        body[:, places] = _body(dataset, replace(style, columns=columns), *layout)
        yield body


def _with_times(style: TableStyle, dataset: xr.Dataset, time: str, kind: str) -> TableStyle:
    """Real dates where the format has them, and a column of times once the rows are not just steps."""
    written = as_written(time)
    if written not in dataset or (
        style.from_text and kind != "text" and style.dates and style.dates.is_plain
    ):
        columns = [
            replace(each, variable=time) if each.variable == written else each for each in style.columns
        ]
        style = replace(style, columns=columns)
    times = dataset[time].values
    if times.dtype.kind not in "fiu" or any(each.variable in (time, written) for each in style.columns):
        return style
    steps = np.diff(times)
    if np.allclose(steps[steps > 0], style.step, atol=0):
        return style
    preamble = [
        Line([time, *line.cells] if len(line.cells) == len(style.columns) else line.cells)
        for line in style.preamble
    ]
    return replace(
        style,
        columns=[Column(time, measures=False), *style.columns],
        names=[time, *style.names],
        preamble=preamble,
        brackets={},
    )


def _in_format(style: TableStyle, path: Path) -> TableStyle:
    """`style`, less what only the input's own kind of file has."""
    suffix = path.suffix.lower()
    if style.source and (
        suffix == style.source.suffix.lower() or format_of(style.source) == format_of(path) != "text"
    ):
        return style

    def as_cells(lines: list[Line]) -> list[Line]:
        given = [line for line in lines if any(line.cells)]
        is_prose = [style.separator == " " and len(line.cells) != len(style.columns) for line in given]
        return [
            Line([" ".join(line.cells)] if prose else line.cells)
            for line, prose in zip(given, is_prose, strict=True)
        ]

    return replace(
        style,
        preamble=as_cells(style.preamble),
        asides={after: as_cells(lines) for after, lines in style.asides.items()},
        separator="\t" if suffix == ".tsv" else ",",
        decimal=".",
        foreign_decimal=style.decimal == ",",
        brackets={},
        sheet=style.sheet if format_of(path) == "Excel" else None,
        schema=None,
    )


def _plain_style(dataset: xr.Dataset, names: list[str], row_dims: tuple[str, ...], time: str) -> TableStyle:
    along = [str(name) for name in dataset.coords if dataset[name].dims == row_dims[-1:] and name != time]
    titles = [*row_dims[:-1], time, *along]
    columns = [Column(name, measures=False) for name in titles]
    for name in names:
        space = [
            as_texts(
                dataset[dim].values.astype(str, copy=False)
                if dataset[dim].dtype.kind != "S"
                else dataset[dim].values
            )
            for dim in dataset[name].dims
            if dim not in row_dims
        ]
        labels = [" ".join(position) for position in product(*space)]
        alone = len(names) == 1 and len(space) == 1 and (name == BARE_NAME or not labels[0][:1].isdigit())
        titles += labels if alone else [f"{name} {label}".strip() for label in labels]
        columns += [Column(name, part) for part in range(len(labels))]
    return TableStyle(columns, titles, [Line(titles)])


def _body(
    dataset: xr.Dataset, style: TableStyle, row_dims: tuple[str, ...], time: str, kind: str
) -> np.ndarray:
    sizes = {dim: dataset.sizes[dim] for dim in row_dims}
    count = prod(sizes.values())
    body, matrices = np.full((count, len(style.columns)), "", object), {}
    for name in {column.variable for column in style.columns} & {*dataset.variables, *sizes}:
        variable = dataset.variables[name] if name in dataset.variables else dataset[name].variable
        values = variable.values.ravel()
        if "as_stored" in variable.encoding and values.dtype.kind in "Mm":  # xarray converts such objects
            values = np.where(np.isnat(values), "", pd.Index(values).astype(object))
        cells = _cells(values, style if name == time else replace(style, dates=None), kind)
        dims = [*row_dims, *(dim for dim in variable.dims if dim not in row_dims)]
        order = xr.Variable(variable.dims, np.arange(variable.size).reshape(variable.shape))
        matrices[name] = cells[order.set_dims(sizes | dict(variable.sizes)).transpose(*dims).values].reshape(
            count, -1
        )
    for index, column in enumerate(style.columns):
        if column.variable in matrices:
            body[:, index] = matrices[column.variable][:, column.part or 0]
    if style.separator == " " and kind == "text":  # an empty cell would move its neighbours
        body[body == ""] = "NaN"
    return body


def _rows(body: np.ndarray, lines: np.ndarray, style: TableStyle) -> Iterator[tuple[int, Any]]:
    """Every row, as a list of cells if it is data or else as a Line, with its line in the input or 0."""
    if style.transposed:
        names = [line.cells if style.sheet else list(map(inert, line.cells)) for line in style.preamble]
        yield from ((0, list(row)) for row in zip_longest(*names, *body.tolist(), fillvalue=""))
        return
    asides = dict(style.asides)
    yield from ((line.number, line) for line in style.preamble)
    for number, row in zip(lines.tolist(), map(np.ndarray.tolist, body), strict=True):
        if number in asides:
            yield from ((line.number, line) for line in asides.pop(number))
        for column, (before, after) in style.brackets.items():
            row[column] = before + row[column] + after
        yield number, row
    yield from ((line.number, line) for rest in asides.values() for line in rest)


def _as_text(line: Line) -> Any:
    cells = [inert(cell) for cell in line.cells]
    return cells if line.text is None or cells != line.cells else line.text


def _cells(values: np.ndarray, style: TableStyle, kind: str) -> np.ndarray:
    """Text, or typed cells for the formats that have types."""
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if are_dates(values):
        dates = style.dates or DateStyle()
        if kind != "text" and values.dtype.kind == "M" and dates.is_plain:
            is_daily = kind == "Excel" and (values.astype("M8[D]") == values).all()
            return values.astype("M8[D]" if is_daily else "M8[us]").astype(object)
        return dates.text(values).astype(object)
    if values.dtype.kind in "fc":
        return (format_numbers(values, style.decimal) if kind == "text" else values).astype(object)
    cells = as_texts(values) if values.dtype.kind == "S" else values.tolist()
    if style.foreign_decimal:
        cells = [
            each.replace(".", "").replace(",", ".")
            if isinstance(each, str) and NUMBER.fullmatch(each)
            else each
            for each in cells
        ]
    if kind == "text":
        return np.array([inert(cell_text(cell)) for cell in cells], object)
    return np.fromiter(map(_typed, cells) if style.from_text else cells, object)


def _typed(cell: Any) -> Any:
    """Text that is plainly a number goes into a workbook as one. An identifier such as 007 is not."""
    if not isinstance(cell, str) or not re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]?\d+)?", cell):
        return cell
    return int(cell) if cell.lstrip("-").isdecimal() else float(cell)
