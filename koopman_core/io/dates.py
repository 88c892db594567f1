"""Dates as text: finding their format and time zone, and writing new ones in the same style."""

import re
import warnings
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from koopman_core.errors import KoopmanError
from koopman_core.io.options import Reading
from koopman_core.series.labels import is_daily, names_time

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d{{4}}[-/]\d\d?$|\d\d?/\d{{4}}$|\d+:\d\d|\d{{8}}[T _]\d\d"
    rf"|\d+ days?,? \d+:"
    rf"|(?:[a-z]+,? )?(?:\d{{1,4}}[-. ]*)?{_MONTH}[-., ]+\d\d?).*",
    re.IGNORECASE,
)
_DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?!\d)(.*)")
_ZONE = re.compile(r"(.*\d:\d\d(?:[:.]\d+)*(?: ?[AP]M)?)( ?(?:Z|[+-]\d\d(?::?\d\d)?|[A-Z]{3,4}))")
ZONE = re.compile(r"Z|[+-]\d\d:?\d\d|[A-Z]{3,4}")
_ELAPSED = re.compile(r"(?:(\d{1,5}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_OFFSET = re.compile(r" ?([+-])(\d\d):?(\d\d)?")
_UNGUESSED = {
    r"\d\d?-[A-Za-z]+-\d\d": "%d-%b-%y",
    r"[A-Za-z]+ \d{4}": "%b %Y",
    r"[A-Za-z]+-\d{4}": "%b-%Y",
    r"[A-Za-z]+-\d\d": "%b-%y",
    r"\d\d?/\d{4}": "%m/%Y",
}
_PACKED = {6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
DAY_FRACTION = "%Y%m%d.day"  # 20240131.25 is six in the morning
# Winter's name, summer's, and winter's hours from UTC. One name may be of several zones, but a pair is not.
_SEASONS = (
    ("AST", "ADT", -4), ("EST", "EDT", -5), ("CST", "CDT", -6), ("MST", "MDT", -7), ("PST", "PDT", -8),
    ("AKST", "AKDT", -9), ("GMT", "BST", 0), ("WET", "WEST", 0), ("CET", "CEST", 1), ("MEZ", "MESZ", 1),
    ("EET", "EEST", 2), ("ACST", "ACDT", 9.5), ("AEST", "AEDT", 10), ("NZST", "NZDT", 12),
)  # fmt: skip
_FIELD_UNITS = {"%f": "us", "%S": "s", "%M": "m", "%H": "h", "%I": "h", "%d": "D", "%j": "D"}


class RowError(KoopmanError):
    """A fault of one row, which a table can give its line."""

    def __init__(self, message: str, row: int | np.integer = 0) -> None:
        super().__init__(message)
        self.row = int(row)


@dataclass(frozen=True)
class DateStyle:
    """`zones` has the `suffix` and the `offset` from our times of each row of the input, indexed by time."""

    format: str = "%Y-%m-%d"
    padded: bool = True
    fraction_digits: int = 3
    zones: pd.DataFrame | None = None
    timezone: str | None = None
    local: bool = True  # our times are those on the wall clock, not UTC
    day_end: bool = False  # midnight is 24:00 of the day before
    zone_apart: bool = False  # the zone has a column of its own

    @property
    def is_plain(self) -> bool:
        """Whether a spreadsheet's own dates say all that this style does."""
        return (
            self.format.startswith("%Y-%m-%d")
            and "|" not in self.format
            and not self.day_end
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
        if times.dtype.kind == "m":
            return elapsed_text(times, self.format)
        wall, suffixes = self.wall(times)
        if self.format == DAY_FRACTION:
            fractions = np.char.mod("%.6f", (wall - wall.normalize()) / pd.Timedelta(1, "D"))
            return np.strings.add(wall.strftime("%Y%m%d").to_numpy(str), np.strings.lstrip(fractions, "0"))
        pattern, days = self._wide_enough(wall.to_numpy()), self.days(wall)
        text = pd.Series(wall.strftime(pattern))
        if (ends := days != wall.normalize()).any():
            text[ends] = days[ends].strftime(pattern.replace("%H", "24"))
        if pattern.endswith("%f"):
            digits = next(
                n for n in range(self.fraction_digits, 7) if not any(wall.microsecond % 10 ** (6 - n))
            )
            text = text.str[: digits - 6 or None]
        if not self.padded:
            text = text.str.replace(r"(?<![\d:])(?<!:\d\d\.)0(?=\d(?!\d))", "", regex=True)
        plain = text.to_numpy(str)
        return plain if suffixes is None or self.zone_apart else np.strings.add(plain, suffixes)

    def wall(self, times: np.ndarray) -> tuple[pd.DatetimeIndex, np.ndarray | None]:
        """`times` on the input's clock, and the zone that it would give each."""
        wall = pd.DatetimeIndex(times).round("us")
        if self.zones is not None:
            zones = self.zones.iloc[self.zones.index.get_indexer(wall, method="nearest")]
            return wall + zones["offset"].to_numpy(), zones["suffix"].to_numpy(str)
        if self.timezone:
            wall = wall.tz_localize("UTC").tz_convert(self.timezone).tz_localize(None)
        return wall, None

    def days(self, wall: pd.DatetimeIndex) -> pd.DatetimeIndex:
        return (wall - pd.Timedelta(int(self.day_end), "us")).normalize()

    def _wide_enough(self, wall: np.ndarray) -> str:
        pattern = self.format
        finer = [("M", "-%d"), ("D", " %H:%M"), ("h", ":%M"), ("m", ":%S"), ("s", ".%f")]
        for unit, addition in finer:
            finest = next((unit for field, unit in _FIELD_UNITS.items() if field in pattern), "M")
            if finest == unit and (wall.astype(f"M8[{unit}]") != wall).any():
                is_packed = pattern in _PACKED.values()
                pattern += addition.translate(dict.fromkeys(b"-: ")) if is_packed else addition
        return pattern


def are_dates(values: np.ndarray) -> bool:
    """NumPy's dates, or cftime's for another calendar."""
    return values.dtype.kind == "M" or (
        values.dtype.kind == "O" and any(hasattr(value, "calendar") for value in values.flat)
    )


def is_text(values: np.ndarray) -> bool:
    return values.dtype.kind in "SUO" and not are_dates(values)


def as_texts(values: np.ndarray) -> list[str]:
    texts = np.where(pd.isna(values), "", values.astype(object)).tolist()
    return [
        (text.decode(errors="replace") if isinstance(text, bytes) else str(text)).strip() for text in texts
    ]


def cell_text(cell: object) -> str:
    """A cell of a format that has types, as text."""
    if isinstance(cell, timedelta):
        return str(elapsed_text(np.array([cell], "m8[us]"), "00:00:00")[0])
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None or cell != cell else str(cell)


def plain_times(values: np.ndarray) -> np.ndarray:
    """A time vector of text that holds no dates, as numbers."""
    try:
        return np.array(texts := as_texts(values), float)
    except ValueError:
        raise KoopmanError(
            f"times such as '{texts[0]}' are no numbers or dates. Pass --date-format."
        ) from None


def packed_format(name: str, cells: np.ndarray) -> str | None:
    """The format of dates such as 20240131, if nearly all `cells` are. Any others are slips."""
    match = re.fullmatch(r"((?:1[89]|20)\d{4,12})(\.\d+)?", cells[len(cells) // 2])
    if not match or len(match[1]) not in _PACKED or (match[2] and len(match[1]) != 8):
        return None
    sample, pattern = cells[:: max(len(cells) // 200, 1)].tolist(), _PACKED[len(match[1])]
    # Six or seven digits are as often a count or a pressure.
    is_named = (names_time(name) or "yy" in name.lower() or name == "1") and not re.match(r"t\b|t_", name)
    if len(match[1]) < 8 and not is_named or (len(set(sample)) == 1 and not is_named):
        return None
    if pattern == "%Y%m%d" and any("." in text for text in sample):
        pattern = DAY_FRACTION
    dates = _to_dates(sample, pattern)[0]
    return pattern if dates.notna().mean() >= (0.9 if len(match[1]) >= 8 else 1) else None


def durations(texts: list[str]) -> np.ndarray:
    """Elapsed times such as 26:30:00."""
    matches = [_ELAPSED.fullmatch(text) for text in texts]
    if None in matches:
        row = matches.index(None)
        raise RowError(f"'{texts[row]}' is no time of the form H:MM:SS. Correct it.", row)
    fields = np.array([match.groups("0") for match in matches if match], float)
    return np.rint(fields @ [86400e6, 3600e6, 60e6, 1e6]).astype("m8[us]")


def elapsed_text(elapsed: np.ndarray, sample: str) -> np.ndarray:
    """Elapsed times as `sample` is written."""
    if "day" in sample:
        return np.array([str(pd.Timedelta(each)) for each in elapsed])
    minutes, seconds = np.divmod(np.round(elapsed / np.timedelta64(1, "s"), 6), 60)
    width, with_seconds = min(sample.index(":"), 2), sample.count(":") > 1 or seconds.any()
    return np.array(
        [
            f"{minute // 60:0{width}.0f}:{minute % 60:02.0f}"
            + (f":{second:09.6f}".rstrip("0").rstrip(".") if with_seconds else "")
            for minute, second in zip(minutes, seconds, strict=True)
        ]
    )


def parse_dates(
    texts: list[str], reading: Reading, pattern: str | None = None, local: bool | None = None
) -> tuple[np.ndarray, DateStyle]:
    """Dates and their style. Those with a zone become UTC unless `local`, as daily ones are by default."""
    return placed(*wall_times(texts, reading, pattern), reading, local)


def wall_times(
    texts: list[str], reading: Reading, pattern: str | None = None
) -> tuple[Any, np.ndarray, DateStyle]:
    """What the clock on the wall showed, or a stopwatch; the zone after each; and their style."""
    if _ELAPSED.fullmatch(texts[0]) and not reading.date_format and all(map(_ELAPSED.fullmatch, texts[-9:])):
        elapsed = durations(texts)
        if "day" in texts[0] or elapsed.max() >= np.timedelta64(1, "D"):
            return pd.TimedeltaIndex(elapsed), np.array([""]), DateStyle(min(texts, key=len))
    zoned = [_ZONE.fullmatch(text) for text in texts]
    walls = [match[1] if match else text for match, text in zip(zoned, texts, strict=True)]
    suffixes = np.array([match[2] if match else "" for match in zoned])
    pattern = reading.date_format.removesuffix("%z").strip() if reading.date_format else pattern
    wall, pattern, day_end = _read(walls, [pattern] if pattern else _patterns(_sample(walls), reading))
    padded = not any(re.search(r"(?<![\d:.])\d(?!\d)|^\d\d?\.\d\.", text) for text in walls[:5000])
    digits = min(len(walls[0].rpartition(".")[2]), 6) if pattern.endswith("%f") else 3
    return wall, suffixes, DateStyle(pattern, padded, digits, day_end=day_end)


def placed(
    wall: Any, suffixes: np.ndarray, style: DateStyle, reading: Reading, local: bool | None = None
) -> tuple[np.ndarray, DateStyle]:
    """Times on the wall as times on one steady clock."""
    if isinstance(wall, pd.TimedeltaIndex):
        return wall.to_numpy(), style
    stays_local = is_daily(wall) if local is None else local
    times = wall if stays_local else _universal(wall, suffixes, reading.timezone)
    zones = None
    if any(suffixes):
        zones = pd.DataFrame({"suffix": suffixes, "offset": wall - times}, index=times)
        zones = zones[~times.duplicated()].sort_index()
    timezone = None if times is wall else reading.timezone
    return times.to_numpy(), replace(style, zones=zones, timezone=timezone, local=times is wall)


def _sample(texts: list[str]) -> str:
    """The fullest of the dates, so that a slip elsewhere is named rather than taken for the format."""
    longest = max(texts, key=len)
    return longest if DATE.fullmatch(longest) else texts[len(texts) // 2]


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
    morning = re.sub(r"(?<![\d:])24(?=:00)", "23", morning.replace("_", " "))
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(morning)
    if pattern is None:
        raise KoopmanError(
            f"'{original}' is not a date in a known format. Pass --date-format, as in %d/%m/%Y."
        )
    pattern = pattern.replace(" ", "_") if "_" in text else pattern
    return pattern.replace("%H", "%I") if "%p" in pattern else pattern


def _read(texts: list[str], patterns: list[str]) -> tuple[pd.DatetimeIndex, str, bool]:
    """The dates by the pattern that makes sense, that pattern, and whether any day ends at 24:00."""
    readings = {pattern: _to_dates(texts, pattern) for pattern in patterns}
    valid = {pattern: dates for pattern, (dates, _) in readings.items() if not dates.hasnans}
    if not valid:
        pattern, (dates, _) = min(readings.items(), key=lambda item: item[1][0].isna().sum())
        row = dates.isna().argmax()
        raise RowError(
            f"'{texts[row]}' is not a date of the form {pattern}. Correct it, or pass --date-format.", row
        )
    (pattern, dates), *others = valid.items()
    if others and not dates.equals(others[0][1]):
        for plausible in (_in_order, _monthly_for_years, _day_and_night):
            if len(chosen := [pattern for pattern, dates in valid.items() if plausible(dates)]) == 1:
                return valid[chosen[0]], chosen[0], readings[chosen[0]][1]
        raise KoopmanError(
            f"dates such as '{texts[(dates != others[0][1]).argmax()]}' could have the day or the month "
            "first. Pass --day-first or --month-first."
        )
    if pattern.startswith(("%H", "%I")) and not _in_order(dates):
        raise KoopmanError("the times of day are out of order, as if past midnight. Add a column of dates.")
    return dates, pattern, readings[pattern][1]


def _to_dates(texts: list[str], pattern: str) -> tuple[pd.DatetimeIndex, bool]:
    if pattern == DAY_FRACTION:
        days, fractions = np.divmod(pd.to_numeric(texts, errors="coerce"), 1)
        dates = _to_dates([f"{day:.0f}" for day in days], "%Y%m%d")[0]
        return dates + pd.to_timedelta(np.rint(fractions * 86400), "s"), False
    if pattern in _PACKED.values():  # strptime would take 2024131 for a date too
        width = len(pd.Timestamp(0).strftime(pattern))
        texts = [text if len(text) == width else "" for text in texts]
    # ISO dates often leave out a zero fraction or a midnight.
    iso = pattern.startswith("%Y-%m-%d") and not re.search("%p|_", pattern)
    try:
        dates = pd.to_datetime(texts, format="ISO8601" if iso else pattern, errors="coerce")
        if "%H" not in pattern or not (dates.hasnans or pattern in _PACKED.values()):
            return dates, False
        ends = pd.to_datetime(texts, format=pattern.replace("%H", "24"), errors="coerce") + pd.Timedelta(
            1, "D"
        )
    except (ValueError, re.error) as error:
        raise KoopmanError(f"the dates cannot be read as {pattern} ({error}). Pass --date-format.") from None
    # In packed digits, strptime would also take the hour 24 for a 2 followed by minutes.
    return dates.where(ends.isna(), ends), bool(ends.notna().any())


def _in_order(dates: pd.DatetimeIndex) -> bool:
    return dates.unique().is_monotonic_increasing or dates.unique().is_monotonic_decreasing


def _monthly_for_years(dates: pd.DatetimeIndex) -> bool:
    return dates.day.nunique() == 1 and dates.year.nunique() > 1


def _day_and_night(dates: pd.DatetimeIndex) -> bool:
    """Whether the readings go on through several midnights, where the other order would skip a month."""
    gaps = np.diff(dates.unique().sort_values())
    return len(gaps) > 20 and bool(gaps.max() < np.timedelta64(1, "D"))


def _universal(wall: pd.DatetimeIndex, suffixes: np.ndarray, timezone: str | None) -> pd.DatetimeIndex:
    """The times on a clock that has no daylight saving."""
    kinds, which = np.unique(suffixes, return_inverse=True)
    offsets = [_OFFSET.fullmatch("+00" if kind.strip() in ("Z", "UTC", "GMT") else kind) for kind in kinds]
    if all(offsets):
        minutes = [int(m[1] + "1") * (60 * int(m[2]) + int(m[3] or 0)) for m in offsets if m]
        return wall - np.array(minutes, "m8[m]")[which]
    for winter, summer, hours in _SEASONS if not timezone else ():
        if {kind.strip() for kind in kinds} == {winter, summer}:
            return wall - pd.to_timedelta(hours + (np.strings.strip(suffixes) == summer), "h")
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
