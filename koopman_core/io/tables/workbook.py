"""Excel workbooks. A result goes into a copy of the input, so that its other sheets and its formats stay."""

from collections.abc import Iterator
from contextlib import closing
from copy import copy
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from openpyxl import Workbook, load_workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils import get_column_letter, range_boundaries

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import cell_text
from koopman_core.io.names import listing
from koopman_core.io.options import Reading
from koopman_core.io.tables.cells import SAMPLE_LINES, Grid, padded
from koopman_core.io.tables.style import Line, TableStyle
from koopman_core.series.layout import unused

MOST_EDITED_CELLS = 250_000  # a workbook that is edited is held whole, at about 400 bytes a cell
LOOKS = ("font", "fill", "border", "alignment", "number_format")


def read_workbook(path: Path, reading: Reading) -> Grid:
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheet = book[_sheet_name(book, reading.sheet)]
        manner = {
            "sheet": sheet.title,
            "other_sheets": tuple(name for name in book.sheetnames if name != sheet.title),
        }
        rows, unknown = [], set()
        for line, row in enumerate(_rows(sheet), 1):
            rows.append([_value(cell) for cell in row])
            # A formula that was never calculated looks like an empty cell that has a format.
            unknown |= {(line, n) for n, cell in enumerate(row) if _is_unknown(cell)}
    typed = np.full((len(rows), max(map(len, rows), default=1)), None)
    for line, row in enumerate(rows):
        typed[line, : len(row)] = row
    cells, _ = padded([[cell_text(cell) for cell in row] for row in typed.tolist()])
    formulas = {}
    if unknown:
        with closing(load_workbook(path, read_only=True)) as book:
            for cell in (cell for row in _rows(book[sheet.title]) for cell in row if cell.data_type == "f"):
                if (place := (cell.row, cell.column - 1)) in unknown:
                    formulas[place] = cell.coordinate
                    typed[cell.row - 1, cell.column - 1] = str(getattr(cell.value, "text", cell.value))
    lines, widths = np.arange(len(rows)) + 1, np.full(len(rows), cells.shape[1])
    return Grid(cells, lines, widths, manner, [], lambda column: typed[:, column], formulas)


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state them wrongly
    return sheet.iter_rows()


def _sheet_name(book: Any, asked: str | None) -> str:
    tops = {
        sheet.title: [cell.value for row in islice(_rows(sheet), SAMPLE_LINES) for cell in row]
        for sheet in book.worksheets
    }
    names = [name for name, top in tops.items() if any(cell is not None for cell in top)]
    if asked is not None:
        if asked not in names:
            raise KoopmanError(f"there is no sheet '{asked}' for --sheet. It has: {listing(names)}.")
        return asked
    # A sheet of notes has few numbers beside one of data, and "std" has the error bars that we wrote.
    counts = {name: sum(isinstance(cell, int | float) for cell in tops[name]) for name in names}
    counts = {name: count for name, count in counts.items() if name.rstrip("_0123456789") != "std"}
    names = [
        name for name, count in counts.items() if count > max(2, min(max(counts.values()) / 5, 19))
    ] or names[:1]
    if len(names) != 1:
        raise KoopmanError(f"choose a sheet with --sheet. Those with data are: {listing(names)}.")
    return names[0]


def _is_unknown(cell: Any) -> bool:
    return cell.value is None and isinstance(cell, ReadOnlyCell) and cell.data_type == "n"


def _value(cell: Any) -> Any:
    """A time of day that has run past midnight is an elapsed time, not a date in January 1900."""
    value = cell.value
    if isinstance(value, datetime) and value.year == 1900 and is_datetime(cell.number_format) == "time":
        return value - datetime(1899, 12, 31)
    return value


def write_workbook(numbered: list[list[tuple[int, Any]]], path: Path, style: TableStyle) -> list[str]:
    """`numbered` has the rows of the values and perhaps of their errors, each with its line in the input."""
    lines = [line for line, _ in numbered[0]]
    tables = [[row.cells if isinstance(row, Line) else row for _, row in rows] for rows in numbered]
    title, others, notes = style.sheet or "data", {}, []
    if style.sheet and style.source:
        with closing(load_workbook(style.source, read_only=True)) as source:
            size = sum((sheet.max_row or 0) * (sheet.max_column or 0) for sheet in source.worksheets)
            if max(size, len(lines) * len(style.columns)) > MOST_EDITED_CELLS:
                others = {sheet.title: sheet for sheet in source.worksheets}
                others = {name: [] if name == title else list(sheet.values) for name, sheet in others.items()}
                notes.append("The workbook is large, so its cells are copied without their formats.")
    if style.sheet and style.source and not others:
        book = load_workbook(style.source, rich_text=True)
        rows = [
            None if isinstance(row, Line) and line else cells
            for (line, row), cells in zip(numbered[0], tables[0], strict=True)
        ]
        notes += _edit(book[title], rows, lines)
        notes += _keep_others(book)
    else:
        book = Workbook(write_only=True)
        for name, rows in (others | {title: tables[0]}).items():
            _append(book.create_sheet(name), rows, are_formulas=name != title)
    if len(tables) > 1:
        name = unused("std", map(str.lower, book.sheetnames))
        _append(book.create_sheet(name), tables[1])
        notes += (
            [f"The sheet std is taken, so the standard deviations are in {name}."] if name != "std" else []
        )
    book.save(path)
    return notes


def _append(sheet: Any, rows: list[Any], are_formulas: bool = False) -> None:
    for row in rows:
        sheet.append(
            [
                _set(WriteOnlyCell(sheet), value)
                if isinstance(value, float | complex) or (isinstance(value, str) and not are_formulas)
                else value
                for value in row
            ]
        )


def _set(cell: Any, value: Any) -> Any:
    if value is None or value == "" or value != value:
        cell.value = None
    elif isinstance(value, str | float | complex):
        # Typed by hand: openpyxl would make "=..." a formula, and round a float to 16 digits.
        cell.value = ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value))
        cell.data_type = "n" if isinstance(value, float) and np.isfinite(value) else "s"
    else:
        cell.value = value.replace(tzinfo=None) if isinstance(value, datetime) else value
    return cell


def _edit(sheet: Any, rows: list[Any], lines: list[int]) -> list[str]:
    """Move the sheet's rows to their new places, and write the data over them. A row of None only moves."""
    height, last = max(sheet.max_row, len(rows)), get_column_letter(sheet.max_column)
    places = {line: place for place, line in enumerate(lines, 1) if line}
    merged = [span for span in list(sheet.merged_cells.ranges) if places.get(span.min_row) != span.min_row]
    for span in merged:
        sheet.unmerge_cells(span.coord)
    moved = {line: place for line, place in places.items() if line != place}
    for line in range(1, sheet.max_row + 1):
        if places.get(line) != line:  # out of the way first, since rows may change their order
            sheet.move_range(f"A{line}:{last}{line}", rows=height, translate=line in moved)
    for line, place in moved.items():
        sheet.move_range(
            f"A{line + height}:{last}{line + height}", rows=place - line - height, translate=True
        )
    sheet.delete_rows(len(rows) + 1, 2 * height)
    for span in merged:
        if rows[places.get(span.min_row, 0) - 1] is None and span.min_row in places:
            span.shift(row_shift=places[span.min_row] - span.min_row)
            sheet.merge_cells(span.coord)
    model = next((place for place, row in enumerate(rows, 1) if row is not None and lines[place - 1]), 0)
    replaced, bottom = [], max(place for place, row in enumerate(rows, 1) if row is not None)
    for place, row in enumerate(rows, 1):
        for column, value in enumerate(row or (), 1):
            cell = sheet.cell(place, column)
            if cell.data_type == "f" and str(value).startswith("="):
                continue
            replaced += [cell.coordinate] if cell.data_type == "f" else []
            if model and not lines[place - 1] and sheet.cell(model, column).has_style:
                for look in LOOKS:
                    setattr(cell, look, copy(getattr(sheet.cell(model, column), look)))
            _set(cell, value)
    for table in sheet.tables.values():
        left, top, right, _ = range_boundaries(table.ref)
        table.ref = (
            f"{get_column_letter(left)}{places.get(top, top)}:{get_column_letter(right)}{max(bottom, 2)}"
        )
        if table.autoFilter:
            table.autoFilter.ref = table.ref
    return (
        [f"Formulas among the data are written as their values: {listing(replaced, 5)}."] if replaced else []
    )


def _keep_others(book: Any) -> list[str]:
    calculated = set()
    for sheet in book.worksheets:
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            calculated |= {sheet.title} if cell.data_type == "f" else set()
            if isinstance(cell.value, float):
                _set(cell, cell.value)
    if not calculated:
        return []
    return [
        f"The formulas in {listing(sorted(calculated))} have no values until a spreadsheet opens the file, "
        "and their ranges do not grow with new rows."
    ]
