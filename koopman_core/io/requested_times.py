"""The times that `--at FILE` asks for."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DATE, as_texts, durations, is_text, packed_format, parse_dates
from koopman_core.io.decoding import decoded
from koopman_core.io.formats import TABLES, format_module, format_of
from koopman_core.io.labelled import Tree
from koopman_core.io.names import leaf, listing
from koopman_core.io.options import Reading
from koopman_core.io.read import read_file
from koopman_core.io.record import Record
from koopman_core.io.tables.header import find_table, kind_of
from koopman_core.io.tables.numbers import decimal_mark
from koopman_core.io.tables.reader import read_grid
from koopman_core.series.labels import names_time


def read_requested_times(path: Path, record: Record, reading: Reading) -> np.ndarray:
    """The time vector or column of any data file, or its only one, on the same clock as `record`."""
    return read_file(path, replace(reading, sheet=None), partial(_times, record))


def _times(record: Record, path: Path, reading: Reading) -> np.ndarray:
    values = _column(path, reading) if format_of(path) in TABLES else _vector(path, record.time)
    is_dated = (
        getattr(record.style, "dates", None) and values.dtype.kind in "fiu" and np.isfinite(values).all()
    )
    if is_dated and packed_format("time", digits := np.char.mod("%.15g", values)):
        values = digits
    if is_text(values):
        values = _dates(as_texts(values), record, reading)
    if not values.size or pd.isna(values).any() or values.dtype.kind in "cb":
        raise KoopmanError("--at needs a list of times with none missing.")
    return values


def _column(path: Path, reading: Reading) -> np.ndarray:
    grid = read_grid(path, reading)
    if grid.separator == " " and "date" in map(kind_of, grid.cells[grid.widths > 1][-1].tolist()):
        return np.array([" ".join(row).strip() for row in grid.cells.tolist() if re.search(r"\d", row[0])])
    table = find_table(grid, None)
    table = table.rows((table.cells != "").any(axis=1))
    if len(table.cells) == 1 and not table.has_header and set(table.kinds) == {"number"}:  # all on one line
        return table.numbers(list(range(len(table.names))), ".")[0]
    named = (n for n, name in enumerate(table.names) if names_time(name) or table.kinds[n] == "date")
    column = next(named, 0)
    cells = table.cells[:, column]
    if table.kinds[column] != "number":
        return np.array(cells.tolist())
    return table.numbers([column], reading.decimal or decimal_mark(cells, grid.separator))[:, 0]


def _vector(path: Path, preferred: str) -> np.ndarray:
    file = format_module(path).load(path)
    arrays = decoded(file.values, {}).variables if isinstance(file, Tree) else file.arrays
    return _time_vector(dict(arrays), preferred)


def _time_vector(arrays: dict, preferred: str) -> np.ndarray:
    vectors = [name for name, array in arrays.items() if array.size == max(array.shape, default=1)]
    named = [name for name in vectors if name == preferred] or [n for n in vectors if names_time(leaf(n))]
    if len(named or vectors) != 1:
        raise KoopmanError(f"--at needs one vector of times, or one named time. It has: {listing(arrays)}.")
    return arrays[(named or vectors)[0]].values.ravel()


def _dates(texts: list[str], record: Record, reading: Reading) -> np.ndarray:
    packed = packed_format("time", np.array(texts))
    if not DATE.fullmatch(texts[0]) and not reading.date_format and not packed:
        raise KoopmanError(f"'{texts[0]}' is not a time. Give --at one number or date on each line.")
    if record.time in record.dataset.variables and record.dataset[record.time].dtype.kind == "O":
        return np.array(texts)  # only the record's own calendar can read 30 February
    if record.time in record.dataset.variables and record.dataset[record.time].dtype.kind == "m":
        return durations(texts)
    style = getattr(record.style, "dates", None)
    if style and reading.day_first is None and style.format.startswith(("%d", "%m")):
        reading = replace(reading, day_first=style.format.startswith("%d"))
    times, own = parse_dates(texts, reading, packed, local=bool(style and style.local))
    if own.local and style and style.zones is not None:  # no zone is given, so the record's is meant
        nearest = style.zones.index.get_indexer(pd.DatetimeIndex(times), method="nearest")
        return times - style.zones["offset"].to_numpy()[nearest]
    return times
