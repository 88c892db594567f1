"""How a table was laid out, so that a result can be laid out alike."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from koopman_core.io.dates import DateStyle
from koopman_core.io.formats import format_of


@dataclass(frozen=True)
class Line:
    """A row that is no data: a title, names, units or a comment."""

    cells: list[str]
    number: int = 0
    text: str | None = None  # as it stood in a text file


@dataclass(frozen=True)
class Column:
    variable: str  # in the record's dataset, or among its stored variables
    part: int | None = None  # which of its sensors in wide form
    measures: bool = True


@dataclass(frozen=True)
class TableStyle:
    columns: list[Column]
    names: list[str]
    preamble: list[Line]  # the rows above the data
    asides: dict[int, list[Line]] = field(default_factory=dict)  # by the line of data after them; -1 for none
    sensor_dim: str | None = None  # set in long form, where each sensor has rows of its own
    dates: DateStyle | None = None
    source: Path | None = None
    transposed: bool = False
    decimal: str = "."
    foreign_decimal: bool = False  # the input had decimal commas, and the output has points
    separator: str = ","
    brackets: dict[int, tuple[str, str]] = field(default_factory=dict)  # about the components of vectors
    encoding: str = "utf-8"
    newline: str = "\n"
    sheet: str | None = None
    other_sheets: tuple[str, ...] = ()
    schema: Any = None  # a Parquet file's
    step: float = 1.0  # between rows, where no column gives the time

    @property
    def from_text(self) -> bool:
        return self.source is not None and format_of(self.source) == "text"
