"""A date that is split into numbers: year, month, day or day of the year, hour, minute."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, RowError, durations, elapsed_text
from koopman_core.io.names import words

# field: its range, its plain names, and the short ones that count only beside the other parts
FIELDS = {
    "year": (0, 2300, "year yyyy jahr annee année año ano anno jaar", "yr yy y"),
    "month": (1, 12, "month monat mois mes mese maand", "mon mo mm mnth mth m"),
    "day": (1, 31, "day dayofmonth tag jour dia día giorno dag", "dd dy da dom d"),
    "doy": (1, 366, "doy dayofyear yday jday julianday ddd day", "jd julian dy"),
    "quarter": (1, 4, "quarter quartal trimestre", "qtr"),
    "week": (1, 53, "week woche semaine semana", "wk kw"),
    "hour": (0, 24, "hour stunde heure hora ora uur", "hr hh h hours hod time"),
    "hhmm": (0, 2400, "hhmm hrmn hourminute", "hour hr time"),
    "hhmmss": (0, 240000, "hhmmss hms", "time"),
    "minute": (0, 59, "minute minuto", "min mn mi mm"),
    "second": (0, 60, "second sekunde", "sec ss s"),
    "weekday": (0, 7, "weekday dayofweek dow", ""),
}
FOLLOWS = {
    "day": {"month"},
    "minute": {"hour"},
    "second": {"minute", "hhmm"},
}
EXCLUDES = {
    "doy": {"day"},
    "quarter": {"month", "doy"},
    "week": {"month", "doy", "quarter"},
    "hhmm": {"hour"},
    "hhmmss": {"hour", "hhmm"},
}
WITHIN_DAY = {"hour": 3600, "hhmm": 60, "hhmmss": 1, "minute": 60, "second": 1}
SECONDS = {"day": 86400, "doy": 86400, "week": 7 * 86400, **WITHIN_DAY}


def numbers(cells: np.ndarray) -> np.ndarray:
    return np.asarray(
        pd.to_numeric([cell.replace(",", ".") for cell in cells.tolist()], errors="coerce"), float
    )


def decimals(cells: np.ndarray) -> int:
    return max(len(cell.replace(",", ".").partition(".")[2]) for cell in cells[:500].tolist())


def _plain(name: str) -> str:
    return "".join(word for word in words(name) if word not in ("utc", "gmt", "lst", "local"))


def fields_named(name: str) -> list[str]:
    plain = _plain(name)
    return [field for field, (_, _, full, short) in FIELDS.items() if plain in f"{full} {short}".split()]


def _fits(field: str, cells: np.ndarray) -> bool:
    """Whether nearly all `cells` could be this field. The few others are slips, to be named."""
    values = numbers(cells[:: max(len(cells) // 2000, 1) | 1])
    low, high = FIELDS[field][:2]
    whole = values % 1 == 0 if field in ("year", "month", "week", "hhmm", "hhmmss") else True
    if field == "hhmm":
        whole &= values % 100 < 60
    return bool(((values >= low) & (values < high + 1) & whole).mean() >= 0.9)


def is_plainly_part(name: str, cells: np.ndarray) -> bool:
    if _plain(name) == "time" and {len(cell) for cell in cells[:500].tolist()} == {4}:
        return _fits("hhmm", cells)
    return any(
        _plain(name) in FIELDS[field][2].split() and _fits(field, cells) for field in fields_named(name)
    )


def find(columns: Mapping[str, np.ndarray]) -> dict[str, str]:
    """The column of each field, coarsest first."""
    named = {name: fields for name in columns if (fields := fields_named(name))}
    if any(_plain(name) == "max" for name in columns):  # beside which "min" is no minute
        named = {name: fields for name, fields in named.items() if _plain(name) != "min"}
    found: dict[str, str] = {}
    for field in list(FIELDS)[:-1]:
        is_due = field not in FOLLOWS or FOLLOWS[field] & found.keys()
        for name in named if is_due and not EXCLUDES.get(field, set()) & found.keys() else ():
            is_letter = len(_plain(name)) == 1 or (field == "month" and _plain(name) == "mm")
            is_free = field in named[name] and name not in found.values()
            if (
                is_free
                and (not is_letter or _comes_next(name, field, found, [*columns]))
                and _fits(field, columns[name])
            ):
                found[field] = name
                break
    return found if "year" in found and len(found) > 1 else _by_values(columns) or found


def _comes_next(name: str, field: str, found: dict[str, str], names: list[str]) -> bool:
    """A mere letter is a part of the date only next to the others."""
    at = names.index(name)
    if field == "year":
        return [_plain(other) for other in names[at + 1 : at + 3]] == ["m", "d"]
    return any(abs(names.index(other) - at) <= 1 + (field == "month") for other in found.values())


def _by_values(columns: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Columns of any names that begin with a year, and go on until they tell the rows apart."""
    names = list(columns)
    starts = (at for at, name in enumerate(names[:3]) if columns[name][0][:2] in ("18", "19", "20"))
    for start in starts:
        years = numbers(columns[names[start]])
        if not ((years >= 1800) & (years <= 2100) & (years % 1 == 0)).all():
            continue
        for order in (
            ("month", "day", "hour", "minute", "second"),
            ("doy", "hour", "minute"),
            ("doy", "hhmm"),
        ):
            found, rows = {"year": names[start]}, pd.DataFrame({"year": years})
            for field, name in zip(order, names[start + 1 : -1], strict=False):
                is_needed = rows.duplicated().any() or field in fields_named(name)
                if not is_needed or not _fits(field, columns[name]):
                    break
                found[field], rows[field] = name, numbers(columns[name])
            index = pd.MultiIndex.from_frame(rows)
            # Two columns with names of their own are as likely a year and a station.
            is_enough = len(found) > 2 or (len(found) == 2 and names[start + 1].isdecimal())
            if is_enough and index.is_unique and index.is_monotonic_increasing:
                return found
    return {}


def assembled(
    cells: Mapping[str, np.ndarray], days: pd.DatetimeIndex | None
) -> tuple[pd.DatetimeIndex, bool]:
    """The times that the fields give, within `days` if those are known, and whether a day ends at hour 24."""
    values = {field: numbers(column) for field, column in cells.items() if field != "clock"}
    for field, given in values.items():
        wrong = ~((given >= FIELDS[field][0]) & (given < FIELDS[field][1] + 1))
        wrong |= given % 100 >= 60 if field == "hhmm" else (given % 1 != 0) & (field in ("year", "month"))
        if wrong.any():
            raise RowError(f"'{cells[field][wrong.argmax()]}' is no {field}. Correct it.", wrong.argmax())
    if "hhmm" in values:
        values["hhmm"] = values["hhmm"] - 40 * (values["hhmm"] // 100)
    if "hhmmss" in values:
        values["hhmmss"] = (
            values["hhmmss"] - 40 * (values["hhmmss"] // 100) - 2400 * (values["hhmmss"] // 10000)
        )
    within = np.sum([values[field] * WITHIN_DAY[field] for field in values.keys() & WITHIN_DAY], axis=0)
    if "clock" in cells:
        within = durations(cells["clock"].tolist()) / np.timedelta64(1, "s")
    finest = list(cells)[-1]
    seconds = within + (values[finest] % 1 * 86400 if finest in ("day", "doy") else 0)
    if finest in ("day", "doy", "hour") and (places := decimals(cells[finest])):
        # 0.17 hours is ten minutes, as nearly as two decimals can say.
        minutes = 60 * np.rint(seconds / 60)
        close = np.abs(minutes - seconds).max() <= max(SECONDS[finest] * 10.0**-places, 1e-2)
        seconds = minutes if close else seconds
    wall = (_days(values) if days is None else days) + pd.to_timedelta(np.round(seconds, 6), "s").to_numpy()
    if days is None and "year" not in cells and not wall.unique().is_monotonic_increasing:
        raise KoopmanError("the dates are out of order, as if past the new year. Add a column of years.")
    return wall, bool(np.max(within) >= 86400)


def _days(values: dict[str, np.ndarray]) -> pd.DatetimeIndex:
    day = np.floor(values.get("day", values.get("doy", np.ones(1)))).astype(int)
    month = values.get("month", np.ones(1)).astype(int) if "doy" not in values else np.ones(1, int)
    month = 3 * values["quarter"].astype(int) - 2 if "quarter" in values else month
    is_leap = ((day == 366) | ((month == 2) & (day == 29))).any()
    year = values.get("year", np.array([2000 if is_leap else 2001])).astype(int)
    year = np.where(year < 100, 1969 + (year - 69) % 100, year)
    first = (12 * (year - 1970) + month - 1).astype("M8[M]")
    if "week" in values:  # of ISO 8601, whose first has 4 January
        monday = np.busday_offset(first.astype("M8[D]") + 3, 0, "backward", "Mon")
        return pd.DatetimeIndex((monday + 7 * (values["week"].astype(int) - 1)).astype("M8[s]"))
    days = first.astype("M8[D]") + day - 1
    # Some loggers stamp the year's last midnight as its day 366.
    period, spare = ("M8[Y]", 1) if "doy" in values else ("M8[M]", 0)
    if (wrong := (days - spare * (day > 1)).astype(period) != first.astype(period)).any():
        raise RowError(f"the month has no day {day[wrong.argmax()]}. Correct it.", wrong.argmax())
    return pd.DatetimeIndex(days.astype("M8[s]"))


def speller(field: str, cells: np.ndarray, is_finest: bool) -> Callable[[DateStyle, np.ndarray], np.ndarray]:
    """What writes a field of new times as `cells` have it. The finest takes the rest as a fraction."""
    return partial(_spelled, field, cells[:2000].tolist(), is_finest)


def _spelled(
    field: str, samples: list[str], is_finest: bool, style: DateStyle, times: np.ndarray
) -> np.ndarray:
    mark = "," if any("," in cell for cell in samples) else "."
    wholes, _, fractions = zip(*(cell.partition(mark) for cell in samples), strict=True)
    is_padded = field == "year" or any(len(whole) > 1 and whole[0] == "0" for whole in wholes)
    width = min(map(len, wholes)) if is_padded else 1
    fewest, places = min(map(len, fractions)), max(map(len, fractions))
    wall = style.wall(times)[0]
    days = style.days(wall)
    seconds = (wall - days).total_seconds().to_numpy()
    if field == "clock":
        return elapsed_text((wall - days).to_numpy(), samples[0])
    in_weeks = style.format == "%G-W%V"  # whose year may begin in December
    values = {
        "year": lambda: (days.isocalendar().year if in_weeks else days.year) % 10 ** max(width, 2),
        "month": lambda: days.month,
        "quarter": lambda: days.quarter,
        "day": lambda: days.day + is_finest * seconds / 86400,
        "doy": lambda: days.day_of_year + is_finest * seconds / 86400,
        "week": lambda: days.isocalendar().week,
        "weekday": lambda: days.day_of_week,
        "hour": lambda: seconds / 3600,
        "hhmm": lambda: seconds / 60 + 40 * (seconds // 3600),
        "hhmmss": lambda: seconds + 40 * (seconds // 60) + 4000 * (seconds // 3600),
        "minute": lambda: seconds % 3600 / 60,
        "second": lambda: seconds % 60,
    }[field]()
    values = np.asarray(values, float)
    period = {"month": "M", "quarter": "Q", "week": "W"}.get(field)
    if is_finest and period and (wall.to_period(period).start_time != wall).any():
        raise KoopmanError(
            f"a column of {field}s cannot hold times that are closer. Write .nc, or change --step."
        )
    if SECONDS.get(field, np.inf) * 10.0**-places < 60 and not (seconds % 60).any():
        values = values.round(places) if is_finest else values
    texts = [
        f"{value:.6f}".rstrip("0").partition(".") for value in (values if is_finest else np.floor(values))
    ]
    return np.array(
        [(whole.zfill(width) + mark + rest.ljust(fewest, "0")).removesuffix(mark) for whole, _, rest in texts]
    )
