"""A table as a grid of text cells, to and from delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from koopman_core.errors import KoopmanError
from koopman_core.io.options import Reading
from koopman_core.io.tables.numbers import NUMBER, TEXT
from koopman_core.io.tables.style import TableStyle

SEPARATORS = "\t;|, "  # a comma may be a decimal mark and a space part of a date, so they come last
SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 2000
# Among all code pages, a table has too few letters to tell which is meant.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
COMMENT_MARKS = ("#", "%")
_VECTOR = re.compile(r"\s\(+\s*[-+.\de]+\s+[-+.\de]+[\s)]", re.IGNORECASE)
_FORMULA = re.compile(r"[=@].|[+-].*[A-Za-z].*[(|!]", re.DOTALL)


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray  # (row, column), stripped, padded with ""
    lines: np.ndarray  # each row's line in the file, from 1
    widths: np.ndarray  # how many cells each row really had
    manner: dict[str, Any] = field(default_factory=dict)  # the fields of TableStyle that the format decides
    text: list[str] = field(default_factory=list)  # the lines of a text file
    typed: Callable[[int], np.ndarray] | None = None  # a column as objects, where the format has types
    formulas: dict[tuple[int, int], str] = field(default_factory=dict)  # without values, by (line, column)

    @property
    def separator(self) -> str:
        return self.manner.get("separator", ",")

    def transposed(self) -> "Grid":
        cells = self.cells[(self.cells != "").any(axis=1)].T
        widths = np.full(len(cells), cells.shape[1])
        return Grid(cells, np.arange(len(cells)) + 1, widths, self.manner | {"transposed": True})


def read_text(path: Path, reading: Reading) -> Grid:
    text, encoding = _decoded(path.read_bytes(), reading.encoding)
    manner: dict[str, Any] = {"encoding": encoding, "newline": "\r\n" if "\r\n" in text else "\n"}
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
    del text
    last = [line[:SAMPLE_CHARACTERS] for line in lines[-SAMPLE_LINES:] if line.strip()]
    sample = [line for line in last if not line.startswith(COMMENT_MARKS)] or last
    sample = sample[len(sample) // 2 :]
    separator = next((mark for mark in SEPARATORS if _usual_width(sample, mark) > 1), ",")
    if separator == "\t" and sample and all(map(_VECTOR.search, sample)):
        separator = " "
    reader = _rows(map(_between_spaces, lines) if separator == " " else lines, separator)
    try:
        numbered = [(reader.line_num, row) for row in reader]
    except csv.Error:
        raise KoopmanError(f"a quotation mark before line {reader.line_num} is never closed.") from None
    cells, widths = padded([row for _, row in numbered])
    manner |= {"separator": separator, "brackets": _without_brackets(cells)}
    return Grid(cells, np.array([line for line, _ in numbered]), widths, manner, lines)


def _decoded(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that writes it again."""
    # No text is too disorderly to be a table, and a comment that names an encoding proves nothing.
    match = from_bytes(
        data,
        cp_isolation=[encoding.removesuffix("-sig")] if encoding else ENCODINGS,
        threshold=10,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise KoopmanError(
            f"this is not {encoding or 'UTF-8, UTF-16 or cp1252'} text. "
            "Pass its --encoding, or save it as UTF-8."
        )
    return str(match), "utf-8-sig" if match.bom and match.encoding == "utf_8" else match.encoding


def _between_spaces(line: str) -> str:
    """A line without the spaces that would make a cell of a comment's mark, of a unit or of a bracket."""
    line = line.strip().replace("\t", " ")
    if "(" not in line and not line.startswith(COMMENT_MARKS):
        return line
    return re.sub(r"(?<=^[#%]) +|(?<=\() +| +(?=\))|(?<=[^\W\d]) +(?=\([^\d\s().+-])", "", line)


def _without_brackets(cells: np.ndarray) -> dict[int, tuple[str, str]]:
    """Take the brackets off the components of vectors, as in (1 2 3), and say which columns had which."""
    brackets = {}
    for column, cell in enumerate(cells[np.flatnonzero(cells[:, 0] != "")[-1:]].ravel().tolist()):
        if (cell[:1] == "(") != (cell[-1:] == ")") and NUMBER.fullmatch(cell.strip("()")):
            brackets[column] = "(" * cell.count("("), ")" * cell.count(")")
            cells[:, column] = np.strings.strip(cells[:, column], "()")
    return brackets


def _rows(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _usual_width(lines: list[str], separator: str) -> int:
    widths = Counter(len(next(_rows([line.strip(" \n")], separator))) for line in lines)
    return max(widths.most_common(1), default=(0,))[0]


def padded(rows: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    widths = np.array([len(row) for row in rows], int)
    width = widths.max(initial=1)
    cells = np.array([row + [""] * (width - len(row)) for row in rows], TEXT).reshape(len(rows), width)
    cells = np.strings.strip(cells)
    for index in zip(*np.nonzero(np.strings.startswith(cells, "'")), strict=True):
        if _FORMULA.match(cells[index][1:]):
            cells[index] = cells[index][1:]
    return cells, widths


def write_text(rows: Iterable[Any], path: Path, style: TableStyle) -> None:
    """Each of `rows` is a list of cells, or a line that is written as it is."""
    try:
        with path.open("w", encoding=style.encoding, newline=style.newline) as file:
            writer = csv.writer(file, delimiter=style.separator, lineterminator="\n")
            for row in rows:
                file.write(row) if isinstance(row, str) else writer.writerow(row)
    except UnicodeEncodeError as error:
        raise KoopmanError(
            f"{style.encoding} has no '{error.object[error.start]}'. Save the input as UTF-8."
        ) from None


def inert(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) else text
