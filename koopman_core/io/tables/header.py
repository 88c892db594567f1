"""Where a table's data begin and end, what its columns are called, and what kind each is."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DATE
from koopman_core.io.names import is_monotonic, listing
from koopman_core.io.tables.cells import COMMENT_MARKS, Grid
from koopman_core.io.tables.numbers import MISSING, NUMBER, parse_numbers
from koopman_core.io.tables.style import Line
from koopman_core.series.labels import names_time

SAMPLE_CELLS = 20_000
_UNIT = re.compile(r"[(\[].*[)\]]|.*[°%/].*|units?|-|[mk]?[msg]|K|h?Pa|deg ?[CF]?|")


@dataclass(frozen=True)
class Table:
    names: list[str]  # distinct; "1", "2", ... where the file gives none
    kinds: list[str]  # "number", "date" or "text"
    cells: np.ndarray  # (row, column), the data alone
    lines: np.ndarray
    preamble: list[Line]  # titles, names and units, as they stood above the data
    has_header: bool
    notes: list[str] = field(default_factory=list)
    asides: dict[int, list[Line]] = field(default_factory=dict)  # see TableStyle

    def column(self, name: str, option: str) -> int:
        """The column that an option names, or numbers from 1."""
        for spellings in (self.names, [known.lower() for known in self.names]):
            if name in spellings:
                return spellings.index(name)
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise KoopmanError(f"there is no column '{name}' for {option}. It has: {listing(self.names)}.")

    def rows(self, kept: np.ndarray) -> "Table":
        return self if kept.all() else replace(self, cells=self.cells[kept], lines=self.lines[kept])

    def labels(self, column: int) -> np.ndarray:
        codes, distinct = pd.factorize(self.cells[:, column].astype(object))
        return distinct[codes]  # one object for each text, however often it recurs

    def numbers(self, columns: list[int], decimal: str) -> np.ndarray:
        values, bad = parse_numbers(self.cells[:, columns], decimal)
        for problem, wrong in (("not a number", bad), ("infinite", np.isinf(values))):
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                raise KoopmanError(
                    f"'{self.cells[row, columns[column]][:40]}' on line {self.lines[row]}, in column "
                    f"'{self.names[columns[column]]}', is {problem}. Correct it, or leave the cell empty."
                )
        return values


def kind_of(cell: str) -> str:
    if cell in MISSING:
        return "missing"
    return "number" if NUMBER.fullmatch(cell) else "date" if DATE.fullmatch(cell) else "text"


def find_table(grid: Grid, header_line: int | None) -> Table:
    """`header_line` is the line that has the names, 0 for none, or None to look for it."""
    filled = grid.cells != ""
    rows = np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise KoopmanError("it has no rows of data. Export it again.")
    if "schema" in grid.manner and not grid.manner.get("transposed") and len(rows) > 1:
        kinds = [kind.replace("missing", "number") for kind in _column_kinds(grid.cells[1:])]
        titles = grid.cells[0].tolist()
        return Table(_distinct(titles), kinds, grid.cells[1:], grid.lines[1:], [Line(titles)], True)
    comment = _comments(grid, rows)
    plain = rows[~comment[rows]]
    lower = plain[len(plain) // 2 :]
    kinds = _column_kinds(grid.cells[lower])
    if set(kinds) <= {"text", "missing"}:
        raise KoopmanError("it has no column of numbers. Give it a row for each time, with plain numbers.")
    key = next(kinds.index(kind) for kind in ("date", "number") if kind in kinds)

    candidates = plain if not header_line else plain[grid.lines[plain] > header_line]
    data_rows = (row for row in candidates if _is_data(grid.cells[row].tolist(), kinds, key))
    first = next(data_rows, None)
    if (
        first is not None
        and header_line is None
        and _is_numbered_header(grid.cells[plain[plain >= first]], key)
    ):
        first = next(data_rows, None)
    if first is None:
        raise KoopmanError("it has no rows of data. Export it again, or check --header.")
    above = rows[rows < first]
    if header_line is None and len(above) > 1:
        # A row of numbers below the names is data even if its time is unreadable: that must be reported.
        names = _header_row(grid, above, filled[lower].any(axis=0), comment)
        below = plain[(plain > names) & (plain < first)] if names is not None else []
        first = next((row for row in below if _has_values(grid.cells[row].tolist(), kinds, key)), first)
        above = rows[rows < first]
    last = next(row for row in plain[::-1] if row <= first or not _is_footer(grid.cells[row].tolist(), key))
    # Totals would be wrong once rows are added.
    calculated = {line for line, _ in grid.formulas}
    totals = [
        row
        for row in plain[plain > last]
        if "number" in map(kind_of, grid.cells[row].tolist()) or grid.lines[row] in calculated
    ]
    notes = [f"Line {grid.lines[row]} and those below it are not data." for row in plain[plain > last][:1]]
    notes += [f"Totals are not written back: line {listing(grid.lines[totals])}."] if totals else []

    # A row of bare separators may be a missing snapshot. A blank line is one only in a single column.
    body = np.arange(first, last + 1)
    body = body[
        (filled[body].any(axis=1) | (grid.widths[body] > 1) | (grid.cells.shape[1] == 1)) & ~comment[body]
    ]
    asides: dict[int, list[Line]] = {}
    for row in rows[((rows > first) & comment[rows]) | (rows > last)]:
        after = np.searchsorted(body, row)
        if row not in totals:
            asides.setdefault(grid.lines[body[after]] if after < len(body) else -1, []).append(
                _line(grid, row)
            )
    used = filled[body].any(axis=0)
    if header_line is None:
        header = _header_row(grid, above, used, comment)
    else:
        header = next((row for row in above if grid.lines[row] == header_line), None)
    if header is not None:
        used = used | filled[header]
    width = int(np.flatnonzero(used)[-1]) + 1
    _check_widths(grid, body, header, width)
    titles = grid.cells[header, :width].tolist() if header is not None else [""] * width
    if "sheet" in grid.manner or header is not None:  # an empty column with no name is not a sensor
        kinds = [kind if known else "text" for kind, known in zip(kinds, used, strict=True)]
    for column in (column for column in range(width) if kinds[column] == "missing"):  # perhaps rare remarks
        if len(given := body[filled[body, column]]):
            kinds[column] = _column_kinds(grid.cells[given, column : column + 1])[0]
    for row in above[-1:]:  # the first column may be named on a line of its own
        if comment[row] and grid.widths[row] == 1 and names_time(name := grid.cells[row, 0].lstrip("#% ")):
            titles[0] = name
    start = 0 if grid.text else rows[0]
    return Table(
        _distinct(titles),
        ["number" if kind == "missing" else kind for kind in kinds[:width]],
        grid.cells[body, :width],
        grid.lines[body],
        [_line(grid, row, width) for row in range(start, first)],
        header is not None,
        notes,
        asides,
    )


def _comments(grid: Grid, rows: np.ndarray) -> np.ndarray:
    """Which rows begin as comments do, unless that is how the rows of data begin."""
    comment = np.any([np.strings.startswith(grid.cells[:, 0], mark) for mark in COMMENT_MARKS], axis=0)
    comment[comment] = [
        cell not in MISSING or not cell.strip("#") for cell in grid.cells[comment, 0].tolist()
    ]
    return comment & (not comment[rows[-max(len(rows) // 10, 20) :]].all())


def _line(grid: Grid, row: int, width: int = 1) -> Line:
    cells = grid.cells[row, : grid.widths[row]].tolist()
    while len(cells) > width and not cells[-1]:
        cells.pop()
    text = "".join(grid.text[grid.lines[row - 1] if row else 0 : grid.lines[row]])
    return Line(cells, int(grid.lines[row]), text.removesuffix("\n") + "\n" if grid.text else None)


def _column_kinds(cells: np.ndarray) -> list[str]:
    count = min(len(cells), max(SAMPLE_CELLS // cells.shape[1], 3), 200)
    sample = cells[np.linspace(0, len(cells) - 1, count).astype(int)]
    kinds = []
    for column in sample.T.tolist():
        votes = Counter(map(kind_of, column))
        best = max(("date", "number", "text"), key=lambda kind: votes[kind])
        kinds.append(best if votes[best] else "missing")
    return kinds


def _is_data(row: list[str], kinds: list[str], key: int) -> bool:
    if kinds[key] == "date":
        return kind_of(row[key]) == "date"
    found = Counter(kind_of(cell) for cell, kind in zip(row, kinds, strict=True) if kind == "number")
    if kind_of(row[key]) == "text":  # a name, unless it is a number with a slip in it
        return found["text"] == 1 and bool(re.search(r"\d[.,]\d", row[key])) and len(row[key]) < 16
    if not found["number"]:
        return not found["text"] and not found["date"] and row[key].lower() in ("na", "nan", "n/a")
    return found["number"] >= found["text"] + found["date"]


def _has_values(row: list[str], kinds: list[str], key: int) -> bool:
    found = [kind_of(row[column]) for column, kind in enumerate(kinds) if kind == "number" and column != key]
    return "number" in found and "text" not in found


def _is_numbered_header(cells: np.ndarray, key: int) -> bool:
    """Whether the first row is numbers that name columns, as pandas writes them."""
    top = cells[0].tolist()
    is_unnamed = key == 0 and top[0] == "" and all(top[1:])
    if len(top) < 2 or not (is_unnamed or top == list(map(str, range(len(top))))):
        return False
    times, _ = parse_numbers(cells[:, key], ".")
    return is_monotonic(times[1:]) if is_unnamed else len(top) > 3 or not is_monotonic(times)


def _is_footer(row: list[str], key: int) -> bool:
    label = row[key] or next(cell for cell in row if cell)
    return kind_of(label) == "text" and (
        not re.search(r"\d", label) or label[0].isalpha() and not any(row[1:])
    )


def _header_row(grid: Grid, above: np.ndarray, used: np.ndarray, comment: np.ndarray) -> int | None:
    """The row of names among titles, comments, group names and units."""

    def merit(row: int) -> tuple[bool, bool, bool, int, int]:
        names = [name.lstrip("#% ") for name in grid.cells[row, used].tolist()]
        are_units = all(map(_UNIT.fullmatch, names[1:] or names))
        return not are_units, not comment[row], any(map(names_time, names)), len(set(names) - {""}), -row

    def is_wide(row: int) -> bool:
        given = grid.cells[row] != ""
        if grid.separator == " " and given.sum() > used.sum():  # its words cannot be matched with columns
            return False
        if comment[row]:  # one that names the columns has a word for each
            return bool(given[used].all())
        return bool(given[used].sum() >= max(used.sum() / 2, min(used.sum(), 2) - 1))

    return max(filter(is_wide, above), key=merit, default=None)


def _check_widths(grid: Grid, body: np.ndarray, header: int | None, width: int) -> None:
    """Refuse a row that would put its values in the wrong columns, and a last row that was cut short."""
    widths = np.minimum(grid.widths[body], width)
    usual = int(np.median(widths)) if header is None else min(int(grid.widths[header]), width)
    wrong = widths > usual
    wrong[-1] |= widths[-1] < widths[:-1].min(initial=usual)
    if wrong.any():
        row = wrong.argmax()
        raise KoopmanError(
            f"line {grid.lines[body[row]]} has {grid.widths[body[row]]} cells where {usual} are expected. "
            "If the file is truncated, copy it again; otherwise correct that line or pass --header LINE."
        )


def _distinct(titles: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for number, title in enumerate(titles, 1):
        name = " ".join(title.lstrip("#%").split() if number == 1 else title.split()) or str(number)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
