"""Numbers as people write them in tables."""

import re
from contextlib import suppress

import numpy as np

from koopman_core.errors import KoopmanError

TEXT = np.dtypes.StringDType()
MISSING = frozenset(
    spelling
    for word in ("", "NA", "N/A", "NaN", "-NaN", "<NA>", "N.A.", "NULL", "None", "NaT", "missing", "-", "--",
                 "–", "—", "?", ".", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?",
                 "nodata", "no data", "-.-", "M", "MM", "MMM",
                 *(mark * n for mark in "-*/#" for n in range(2, 13)))
    for spelling in (word, word.lower(), word.upper(), word.title())
)  # fmt: skip
MARKERS = (-999, -999.9, -999.99, -9999, -9999.9, -99999)
NINES = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999)
_REAL = r"(?:(?:\d+(?:[.,'\u00a0\u202f ]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)"
NUMBER = re.compile(rf"[+\-−]?{_REAL}|\(?(?:[+-]?{_REAL}(?=[+-]))?[+-]?{_REAL}[ij]\)?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[+\-−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([^\d{mark}]\d*)?") for mark in ".,"}


def decimal_mark(cells: np.ndarray, separator: str) -> str:
    """The decimal mark of numeric `cells`. A comma that could equally group thousands is an error."""
    commas = [cell for cell in cells[np.strings.find(cells, ",") >= 0].tolist() if NUMBER.fullmatch(cell)]
    if not commas:
        return "."
    if not all(_GROUPED[","].fullmatch(cell) for cell in commas):
        return ","
    if any(cell.count(",") > 1 for cell in commas) or (np.strings.find(cells, ".") >= 0).any():
        return "."
    if separator == ";":
        return ","
    raise KoopmanError(
        f"the comma in '{commas[0]}' could mark decimals or thousands. Pass --decimal , or --decimal ."
    )


def parse_numbers(cells: np.ndarray, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The values of `cells`, NaN where missing, and a mask of the cells that are no number."""
    texts = cells.ravel().tolist()
    plain = ["nan" if text in MISSING else text for text in texts]
    if decimal == ",":  # a point then groups thousands, which only the careful route checks
        plain = [text.replace(".", "?").replace(",", ".") for text in plain]
    with suppress(ValueError):
        return np.array(plain, float).reshape(cells.shape), np.zeros(cells.shape, bool)
    parsed = [_parse(text, decimal) for text in texts]
    bad = np.array([value is None for value in parsed], bool).reshape(cells.shape)
    return np.array([np.nan if value is None else value for value in parsed]).reshape(cells.shape), bad


def _parse(cell: str, decimal: str) -> float | complex | None:
    if cell in MISSING:
        return np.nan
    grouping = "," if decimal == "." else "."
    if grouping in cell and not _GROUPED[grouping].fullmatch(cell) or not NUMBER.fullmatch(cell):
        return None
    cell = "".join(cell.split()).replace(grouping, "").replace("'", "").replace(",", ".").replace("−", "-")
    try:
        return complex(cell.strip("()")[:-1] + "j") if cell[-1] in "ij)" else float(cell)
    except ValueError:
        return None


def markers(values: np.ndarray) -> dict[float, np.ndarray]:
    """The customary markers of a missing value that lie far from the rest of their column, and where."""
    real, found = values.real, {}
    suspect = np.isin(np.abs(real), NINES)
    if not suspect.any():
        return {}
    rest = np.where(suspect, np.nan, real)
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    has_fractions = (rest % 1 > 0).any(axis=0)
    for mark in np.unique(real[suspect]).tolist():
        marked = real == mark
        # Other runs of nines are sometimes readings. They must recur, or be whole where the others are not.
        ratio = np.where(marked.sum(axis=0) > 1, 2, np.where(has_fractions & (mark % 1 == 0), 10, np.inf))
        far = (np.maximum(mark - high, low - mark) > 1.5 * (high - low)) & (
            abs(mark) / ratio > np.maximum(-low, high)
        )
        far |= (mark in MARKERS) & (mark < 5 * np.fmin(low, 0))
        if (marked & far).any():
            found[mark] = marked & far
    return found


def format_numbers(values: np.ndarray, decimal: str) -> np.ndarray:
    """The shortest text that reads back as each value; empty where it is missing."""
    text = values.astype(TEXT)
    if values.dtype.kind == "c":
        text = np.strings.strip(text, "()")
    whole = np.strings.endswith(text, ".0")
    text[whole] = np.strings.replace(text[whole], ".0", "")
    text[np.isnan(values)] = ""
    return text if decimal == "." else np.strings.replace(text, ".", decimal)
