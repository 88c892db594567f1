"""Dates as text: finding their format and time zone, and writing new ones in the same style."""

import re
import warnings
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from koopman_core.errors import KoopmanError
from koopman_core.io.options import Reading

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d{{4}}[-/]\d\d?$|\d\d?/\d{{4}}$|\d\d?:\d\d|\d{{8}}[T ]\d\d"
    rf"|(?:[a-z]+,? )?(?:\d{{1,4}}[-. ]*)?{_MONTH}[-., ]+\d\d?).*",
    re.IGNORECASE,
)
_DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?!\d)(.*)")
_ZONE = re.compile(r"(.*\d:\d\d(?:[:.]\d+)*(?: ?[AP]M)?)( ?(?:Z|[+-]\d\d(?::?\d\d)?|[A-Z]{3,4}))")
_OFFSET = re.compile(r" ?([+-])(\d\d):?(\d\d)?")
_UNGUESSED = {
    r"\d\d?-[A-Za-z]+-\d\d": "%d-%b-%y",
    r"[A-Za-z]+ \d{4}": "%b %Y",
    r"[A-Za-z]+-\d{4}": "%b-%Y",
    r"[A-Za-z]+-\d\d": "%b-%y",
    r"\d\d?/\d{4}": "%m/%Y",
}
_FIELD_UNITS = {"%f": "us", "%S": "s", "%M": "m", "%H": "h", "%I": "h", "%d": "D"}


@dataclass(frozen=True)
class DateStyle:
    """`zones` has the `suffix` and the `offset` from our times of each row of the input, indexed by time."""

    format: str = "%Y-%m-%d"
    padded: bool = True
    fraction_digits: int = 3
    zones: pd.DataFrame | None = None
    timezone: str | None = None
    local: bool = True  # our times are those on the wall clock, not UTC

    @property
    def is_plain(self) -> bool:
        """Whether a spreadsheet's own dates say all that this style does."""
        return (
            self.format.startswith("%Y-%m-%d")
            and "|" not in self.format
            and self.zones is None
            and not self.timezone
        )

    def text(self, times: np.ndarray) -> np.ndarray:
        """`times` in this style, with finer fields added if they need them."""
        if (absent := pd.isna(times)).any():
            text = np.full(len(times), "", object)
            text[~absent] = self.text(times[~absent])
            return text.astype(str)
        if times.dtype.kind == "O":  # another calendar
            return np.array([str(time) for time in times])
        wall, suffixes = pd.DatetimeIndex(times).round("us"), None
        if self.zones is not None:
            zones = self.zones.iloc[self.zones.index.get_indexer(wall, method="nearest")]
            wall, suffixes = wall + zones["offset"].to_numpy(), zones["suffix"].to_numpy(str)
        elif self.timezone:
            wall = wall.tz_localize("UTC").tz_convert(self.timezone).tz_localize(None)
        pattern = self._wide_enough(wall.to_numpy())
        text = pd.Series(wall.strftime(pattern))
        if pattern.endswith("%f"):
            digits = next(
                n for n in range(self.fraction_digits, 7) if not any(wall.microsecond % 10 ** (6 - n))
            )
            text = text.str[: digits - 6 or None]
        if not self.padded:
            text = text.str.replace(r"(?<![\d:])(?<!:\d\d\.)0(?=\d(?!\d))", "", regex=True)
        return text.to_numpy(str) if suffixes is None else np.strings.add(text.to_numpy(str), suffixes)

    def _wide_enough(self, wall: np.ndarray) -> str:
        pattern = self.format
        finer = [("M", "-%d"), ("D", " %H:%M"), ("h", ":%M"), ("m", ":%S"), ("s", ".%f")]
        for unit, addition in finer:
            finest = next((unit for field, unit in _FIELD_UNITS.items() if field in pattern), "M")
            if finest == unit and (wall.astype(f"M8[{unit}]") != wall).any():
                pattern += addition
        return pattern


def are_dates(values: np.ndarray) -> bool:
    """NumPy's dates, or cftime's for another calendar."""
    return values.dtype.kind == "M" or (
        values.dtype.kind == "O" and any(hasattr(value, "calendar") for value in values.flat)
    )


def as_texts(values: np.ndarray) -> list[str]:
    texts = np.where(pd.isna(values), "", values.astype(object)).tolist()
    return [(text.decode() if isinstance(text, bytes) else str(text)).strip() for text in texts]


def text_times(values: np.ndarray, reading: Reading) -> tuple[np.ndarray, DateStyle | None]:
    texts = as_texts(values)
    if DATE.fullmatch(texts[0]) or reading.date_format:
        return parse_dates(texts, reading)
    try:
        return np.array(texts, float), None
    except ValueError:
        raise KoopmanError(
            f"times such as '{texts[0]}' are no numbers or dates. Pass --date-format."
        ) from None


def parse_dates(
    texts: list[str], reading: Reading, pattern: str | None = None, local: bool | None = None
) -> tuple[np.ndarray, DateStyle]:
    """Dates and their style. Those with a zone become UTC unless `local`, as daily ones are by default."""
    zoned = [_ZONE.fullmatch(text) for text in texts]
    walls = [match[1] if match else text for match, text in zip(zoned, texts, strict=True)]
    suffixes = np.array([match[2] if match else "" for match in zoned])
    pattern = reading.date_format.removesuffix("%z").strip() if reading.date_format else pattern
    wall, pattern = _wall_times(walls, [pattern] if pattern else _patterns(max(walls, key=len), reading))
    padded = not any(re.search(r"(?<![\d:.])\d(?!\d)|^\d\d?\.\d\.", text) for text in walls[:5000])
    digits = min(len(walls[0].rpartition(".")[2]), 6) if pattern.endswith("%f") else 3
    if local is None:  # a day is one step, even when it has 23 hours
        local = len(wall) > 1 and (wall - wall.normalize()).nunique() == 1
    times = wall if local else _universal(wall, suffixes, reading.timezone)
    zones = None
    if any(suffixes):
        zones = pd.DataFrame({"suffix": suffixes, "offset": wall - times}, index=times)
        zones = zones[~times.duplicated()].sort_index()
    timezone = None if times is wall else reading.timezone
    return times.to_numpy(), DateStyle(pattern, padded, digits, zones, timezone, times is wall)


def _patterns(sample: str, reading: Reading) -> list[str]:
    """The formats that `sample` could be in."""
    if numeric := _DAY_AND_MONTH.fullmatch(sample):
        mark, year, clock = numeric.groups()
        rest = mark + ("%Y" if len(year) == 4 else "%y") + _guess("2001-02-03" + clock, sample)[8:]
        day_first = True if reading.day_first is None and mark == "." else reading.day_first
        orders = {True: f"%d{mark}%m", False: f"%m{mark}%d"}
        return [order + rest for first, order in orders.items() if day_first in (None, first)]
    if re.match(r"\d\d?:", sample):
        return [_guess("2001-02-03 " + sample, sample)[9:]]
    known = (pattern for shape, pattern in _UNGUESSED.items() if re.fullmatch(shape, sample))
    pattern = next(known, None) or _guess(sample, sample)
    # "May" is both a short and a full name.
    return list(dict.fromkeys([pattern.replace("%B", "%b"), pattern.replace("%b", "%B")]))


def _guess(text: str, original: str) -> str:
    # pandas recognises a twelve-hour clock only in the morning.
    morning = re.sub(r"\d\d?(:\d\d.*?)[AP]M", r"10\1AM", text)
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(morning)
    if pattern is None:
        raise KoopmanError(
            f"'{original}' is not a date in a known format. Pass --date-format, as in %d/%m/%Y."
        )
    return pattern.replace("%H", "%I") if "%p" in pattern else pattern


def _wall_times(texts: list[str], patterns: list[str]) -> tuple[pd.DatetimeIndex, str]:
    readings = {pattern: _to_dates(texts, pattern) for pattern in patterns}
    valid = {pattern: dates for pattern, dates in readings.items() if not dates.hasnans}
    if not valid:
        pattern, dates = min(readings.items(), key=lambda item: item[1].isna().sum())
        raise KoopmanError(
            f"'{texts[dates.isna().argmax()]}' is not a date of the form {pattern}. "
            "Correct it, or pass --date-format."
        )
    (pattern, dates), *others = valid.items()
    if others and not dates.equals(others[0][1]):
        for plausible in (_in_order, _monthly_for_years):
            if len(chosen := [pattern for pattern, dates in valid.items() if plausible(dates)]) == 1:
                return valid[chosen[0]], chosen[0]
        raise KoopmanError(
            f"dates such as '{texts[(dates != others[0][1]).argmax()]}' could have the day or the month "
            "first. Pass --day-first or --month-first."
        )
    if pattern.startswith(("%H", "%I")) and not _in_order(dates):
        raise KoopmanError("the times of day are out of order, as if past midnight. Add a column of dates.")
    return dates, pattern


def _to_dates(texts: list[str], pattern: str) -> pd.DatetimeIndex:
    # ISO dates often leave out a zero fraction or a midnight.
    iso = pattern.startswith("%Y-%m-%d") and "%p" not in pattern
    return pd.to_datetime(texts, format="ISO8601" if iso else pattern, errors="coerce")


def _in_order(dates: pd.DatetimeIndex) -> bool:
    return dates.unique().is_monotonic_increasing or dates.unique().is_monotonic_decreasing


def _monthly_for_years(dates: pd.DatetimeIndex) -> bool:
    return dates.day.nunique() == 1 and dates.year.nunique() > 1


def _universal(wall: pd.DatetimeIndex, suffixes: np.ndarray, timezone: str | None) -> pd.DatetimeIndex:
    """The times on a clock that has no daylight saving."""
    kinds, which = np.unique(suffixes, return_inverse=True)
    offsets = [_OFFSET.fullmatch("+00" if kind.strip() in ("Z", "UTC", "GMT") else kind) for kind in kinds]
    if all(offsets):
        minutes = [int(m[1] + "1") * (60 * int(m[2]) + int(m[3] or 0)) for m in offsets if m]
        return wall - pd.to_timedelta(np.array(minutes)[which], "min")
    if not timezone and len(kinds) == 1:
        return wall
    if not timezone:
        raise KoopmanError(
            f"the times are in several zones ({' '.join(kinds).strip()}). Pass --timezone NAME."
        )
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise KoopmanError(
            f"there is no time zone '{timezone}'. Give --timezone as in Europe/Berlin."
        ) from None
    order = slice(None, None, -1 if wall[0] > wall[-1] else 1)
    try:
        return wall[order].tz_localize(zone, ambiguous="infer").tz_convert(None)[order]
    except ValueError as error:
        cause = str(error).split(". ")[0]
        raise KoopmanError(f"the times do not fit {timezone}: {cause}. Add their UTC offsets.") from None
