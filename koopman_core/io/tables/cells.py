"""A table as a grid of text cells, to and from delimited text and Excel workbooks."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.formats import format_of
from koopman_core.io.names import listing
from koopman_core.io.options import Reading
from koopman_core.io.tables.numbers import TEXT

SEPARATORS = "\t;|, "  # a comma may be a decimal mark and a space part of a date, so they come last
SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 2000
EXCEL_SHAPE = (1_048_576, 16_384)
_FORMULA = re.compile(r"[=@].|[+-].*[A-Za-z].*[(|!]", re.DOTALL)


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray  # (row, column), stripped, padded with ""
    lines: np.ndarray  # each row's line in the file, from 1
    widths: np.ndarray  # how many cells each row really had
    separator: str = ","
    encoding: str = "utf-8"  # to write in
    sheet: str | None = None

    def transposed(self) -> "Grid":
        cells = self.cells[(self.cells != "").any(axis=1)].T
        return replace(
            self, cells=cells, lines=np.arange(len(cells)) + 1, widths=np.full(len(cells), cells.shape[1])
        )


def read_grid(path: Path, reading: Reading) -> Grid:
    return _read_excel(path, reading) if format_of(path) == "Excel" else _read_text(path, reading)


def _read_text(path: Path, reading: Reading) -> Grid:
    try:
        text = path.read_text(encoding=reading.encoding)
    except (UnicodeError, LookupError):
        raise KoopmanError(
            f"this is not {reading.encoding.removesuffix('-sig')} text. "
            "Pass --encoding, such as cp1252 or utf-16, or save it as UTF-8."
        ) from None
    sample = [line[:SAMPLE_CHARACTERS] for line in islice(io.StringIO(text), SAMPLE_LINES) if line.strip()]
    sample = sample[len(sample) // 2 :]
    separator = next((mark for mark in SEPARATORS if _usual_width(sample, mark) > 1), ",")
    lines = io.StringIO(text)
    reader = _rows(map(str.strip, lines) if separator == " " else lines, separator)
    numbered = [(reader.line_num, row) for row in reader]
    cells, widths = _padded([row for _, row in numbered])
    with path.open("rb") as file:
        marked = file.read(3) == b"\xef\xbb\xbf"
    encoding = "utf-8-sig" if marked else reading.encoding.removesuffix("-sig")
    return Grid(cells, np.array([line for line, _ in numbered]), widths, separator, encoding)


def _rows(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _usual_width(lines: list[str], separator: str) -> int:
    return max(Counter(len(next(_rows([line], separator))) for line in lines).most_common(1), default=(0,))[0]


def _padded(rows: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    widths = np.array([len(row) for row in rows], int)
    width = widths.max(initial=1)
    cells = np.array([row + [""] * (width - len(row)) for row in rows], TEXT).reshape(len(rows), width)
    cells = np.strings.strip(cells)
    for index in zip(*np.nonzero(np.strings.startswith(cells, "'")), strict=True):
        if _FORMULA.match(cells[index][1:]):
            cells[index] = cells[index][1:]
    return cells, widths


def _read_excel(path: Path, reading: Reading) -> Grid:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    names = [name for name, sheet in sheets.items() if sheet.size]
    if reading.sheet is None:
        # A sheet of notes has no numbers, and the sheet "std" is the error bars that we wrote.
        names = [name for name in names if name != "std" and _has_numbers(sheets[name])] or names[:1]
        if len(names) != 1:
            raise KoopmanError(f"choose a sheet with --sheet. Those with data are: {listing(names)}.")
    elif reading.sheet not in names:
        raise KoopmanError(f"there is no sheet '{reading.sheet}' for --sheet. It has: {listing(names)}.")
    name = reading.sheet or names[0]
    rows = sheets[name].to_numpy().tolist()
    cells, widths = _padded([[_cell_text(cell) for cell in row] for row in rows])
    return Grid(cells, np.arange(len(rows)) + 1, widths, sheet=name)


def _has_numbers(sheet: pd.DataFrame) -> bool:
    return sum(isinstance(cell, int | float) for cell in sheet.head(SAMPLE_LINES).to_numpy().ravel()) > 2


def _cell_text(cell: object) -> str:
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)


def write_text(rows: list[list[Any]], path: Path, separator: str, encoding: str) -> None:
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)


def inert(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def write_excel(sheets: dict[str, list[list[Any]]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)

    def cell(sheet: Any, value: Any) -> Any:
        if value is None or value == "" or value != value:
            return None
        if not isinstance(value, str | float | complex):
            return value
        # Set by hand: openpyxl would make "=..." a formula, and round a float to 16 digits.
        typed = WriteOnlyCell(sheet, str(value))
        typed.data_type = "n" if isinstance(value, float) and np.isfinite(value) else "s"
        return typed

    for title, rows in sheets.items():
        if len(rows) > EXCEL_SHAPE[0] or max(map(len, rows)) > EXCEL_SHAPE[1]:
            raise KoopmanError("a sheet holds 1,048,576 rows of 16,384 columns at most. Write .csv or .nc.")
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([cell(sheet, value) for value in row])
    book.save(path)
