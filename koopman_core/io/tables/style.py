"""How a table was laid out, so that a result can be laid out alike."""

from dataclasses import dataclass, field

from koopman_core.io.dates import DateStyle


@dataclass(frozen=True)
class Column:
    variable: str  # in the record's dataset
    part: int | None = None  # which of its sensors in wide form, or which part of a date


@dataclass(frozen=True)
class TableStyle:
    columns: list[Column]
    preamble: list[list[str]] = field(default_factory=list)  # the rows above the data, names among them
    sensor_dim: str | None = None  # set in long form, where each sensor has rows of its own
    dates: DateStyle | None = None
    transposed: bool = False
    decimal: str = "."
    separator: str | None = None
    suffix: str = ""
    encoding: str = "utf-8"
    sheet: str | None = None
    step: float = 1.0  # between rows, where no column gives the time
