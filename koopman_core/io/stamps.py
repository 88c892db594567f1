"""Dates in one column or vector, or in several: as text, packed into digits, or split into their parts."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io import calendar_parts as parts
from koopman_core.io.dates import (
    DATE,
    ZONE,
    DateStyle,
    are_dates,
    as_texts,
    packed_format,
    parse_dates,
    placed,
    wall_times,
)
from koopman_core.io.names import is_monotonic, leaf, words
from koopman_core.io.options import Reading
from koopman_core.series.clock import clock_for
from koopman_core.series.labels import names_time

Follower = Callable[[np.ndarray], np.ndarray]  # what a column holds at any times
Columns = Mapping[str, np.ndarray]  # of text
_CLOCK = re.compile(r"\d+(:| days?\b)")


@dataclass(frozen=True)
class Stamps:
    values: np.ndarray
    style: DateStyle
    columns: dict[str, Follower]  # those that they were read from
    notes: tuple[str, ...] = ()


def find_stamps(columns: Columns, reading: Reading, chosen: str | None = None) -> Stamps | None:
    """The dates that `columns` give, if any. `chosen` is one that is known to have the times."""
    kinds = {name: kind for name, cells in columns.items() if (kind := _kind(name, cells))}
    if chosen and reading.date_format:
        kinds[chosen] = "date"
    roles = _roles(columns, kinds, chosen) if chosen in (None, *kinds) else {}
    if not roles:
        return None
    date = roles.pop("date", None)
    spelled: dict[str, Callable[..., Any]] = {}
    wall, suffixes, style = None, np.array([""]), DateStyle("%G-W%V" if "week" in roles else "%Y-%m-%d")
    if date and "clock" in roles:
        clock = roles.pop("clock")
        texts = map(" ".join, zip(columns[date].tolist(), columns[clock].tolist(), strict=True))
        wall, suffixes, style = wall_times(list(texts), reading)
        style = replace(style, format=re.sub(" (?=%[HI])", "|", style.format))
        spelled = {date: partial(_piece, 0), clock: partial(_piece, -1)}
    elif date:
        wall, suffixes, style = wall_times(
            columns[date].tolist(), reading, packed_format(date, columns[date])
        )
        spelled = {date: _day_text if roles else DateStyle.text}
    if roles:
        wall, day_end = parts.assembled({field: columns[name] for field, name in roles.items()}, wall)
        style, finest = replace(style, day_end=day_end), list(roles)[-1]
        spelled |= {name: parts.speller(key, columns[name], key == finest) for key, name in roles.items()}
    zone = next((name for name in kinds if kinds[name] == "zone"), None)
    if zone and not any(suffixes):
        suffixes, spelled[zone] = np.array(columns[zone].tolist()), _zone
        style = replace(style, zone_apart=True)
    values, style = placed(wall, suffixes, style, reading)
    notes = () if date or "year" in roles else ("No column gives the year, so one is assumed.",)
    return Stamps(values, style, {name: partial(spell, style) for name, spell in spelled.items()}, notes)


def _roles(columns: Columns, kinds: dict[str, str], chosen: str | None) -> dict[str, str]:
    """The columns that make up the time, coarsest first: a "date", the fields of a calendar, a "clock"."""
    dates, clocks = ([name for name in kinds if kinds[name] == kind] for kind in ("date", "clock"))
    if chosen in clocks:
        return {"date": str(chosen)}
    fields = parts.find({name: cells for name, cells in columns.items() if name not in kinds})
    if dates:
        counts = {name: len(set(columns[name].tolist())) for name in dates}
        # The first, unless another is clearly finer, as a timestamp is beside its day.
        first = next(name for name in dates if 1.5 * counts[name] > max(counts.values()))
        date = chosen if chosen and chosen in dates else first
        cells = columns[date]
        if any(":" in cell for cell in cells[:2].tolist()) or "%H" in (packed_format(date, cells) or ""):
            return {"date": date}
        repeats = counts[date] < len(cells)
        clocks = [name for name in clocks if repeats or not chosen and (names_time(name) or name.isdecimal())]
        within = {field: name for field, name in fields.items() if field in parts.WITHIN_DAY and repeats}
        return {"date": date} | ({"clock": clocks[0]} if clocks else within)
    has_other_time = any(names_time(name) for name in columns if name not in (*fields.values(), *clocks))
    if "year" in fields:
        is_date = not fields.keys().isdisjoint({"month", "doy", "quarter", "week"})
    else:
        is_date = not fields.keys().isdisjoint({"day", "doy"}) and not has_other_time
    fields |= {"clock": clocks[0]} if clocks and fields.keys().isdisjoint(parts.WITHIN_DAY) else {}
    return fields if is_date and len(fields) > 1 else {"date": clocks[0]} if clocks else {}


def _kind(name: str, cells: np.ndarray) -> str | None:
    samples = [cell for cell in (cells[len(cells) // 2], cells[0], cells[-1]) if cell]
    if 2 * sum(DATE.fullmatch(cell) is not None for cell in samples) > len(samples):
        return "clock" if _CLOCK.match(samples[0]) else "date"
    if samples and ZONE.fullmatch(samples[0]) and {"tz", "zone", "timezone", "offset"} & {*words(name)}:
        return "zone"
    return "date" if packed_format(name, cells) else None


def _piece(index: int, style: DateStyle, times: np.ndarray) -> np.ndarray:
    return np.array([text.split("|")[index] for text in style.text(times).tolist()])


def _day_text(style: DateStyle, times: np.ndarray) -> np.ndarray:
    return DateStyle(style.format, style.padded).text(style.days(style.wall(times)[0]).to_numpy())


def _zone(style: DateStyle, times: np.ndarray) -> np.ndarray | None:
    return style.wall(times)[1]


def tells_time(name: str, cells: np.ndarray) -> bool:
    """Whether a column beside the times is a time too, or a part of one."""
    if _kind(name, cells) or parts.is_plainly_part(name, cells):
        return True
    is_named = (
        names_time(name)
        and name != "T"
        or bool({"date", "timestamp", "epoch", "unix", "jd", "mjd"} & {*words(name)})
    )
    return is_named and is_monotonic(pd.unique(parts.numbers(cells)))


def follower(name: str, cells: np.ndarray, times: np.ndarray, style: DateStyle | None) -> Follower | None:
    """How a column that `tells_time` continues at new times, if it keeps step with `times`."""
    rows = np.linspace(0, len(cells) - 1, min(len(cells), 500)).astype(int)
    cells, times, style = cells[rows], times[rows], style or DateStyle()
    numbers = parts.numbers(cells)
    candidates: list[Follower] = []
    if times.dtype.kind == "M":
        day_first = style.format.startswith("%d") if style.format.startswith(("%d", "%m")) else None
        with suppress(KoopmanError):
            reading, pattern = Reading(day_first=day_first), packed_format(name, cells)
            own, own_style = parse_dates(cells.tolist(), reading, pattern, local=False)
            candidates += [partial(_shifted, own_style, own[0] - times[0])] if own.dtype.kind == "M" else []
            candidates += [partial(_day_text, replace(style, format=own_style.format))]
            candidates += [replace(style, format=own_style.format, zone_apart=True).text]
        fields = [] if np.isnan(numbers).any() else parts.fields_named(name)
        for field in ["clock"] if _kind(name, cells) == "clock" else fields:
            kinds = (False, True) if field in parts.SECONDS and field != "week" else (False,)
            candidates += [partial(parts.speller(field, cells, finest), style) for finest in kinds]
    for candidate in candidates:
        spelled = candidate(times)
        if np.array_equal(spelled, cells.tolist()) or np.allclose(parts.numbers(spelled), numbers, 0, 1e-3):
            return candidate
    clock = clock_for(times, "")
    elapsed = clock.numbers(times) - clock.numbers(times[:1])
    if np.isfinite(numbers).all() and np.ptp(elapsed) and not _kind(name, cells):
        slope, first = np.polyfit(elapsed, numbers - numbers[0], 1) + [0, numbers[0]]
        if np.abs(first + slope * elapsed - numbers).max() < 0.1 * np.ptp(numbers) / len(numbers):
            origin, pattern = clock.numbers(times[:1]), f"%.{parts.decimals(cells)}f"
            return lambda new: np.char.mod(pattern, first + slope * (clock.numbers(new) - origin))
    return None


def _shifted(style: DateStyle, offset: np.timedelta64, times: np.ndarray) -> np.ndarray:
    return style.text(times + offset)


def vector_stamps(vectors: Mapping[str, xr.Variable], reading: Reading, time: str | None) -> Stamps | None:
    """The dates in vectors of one length, unless `time` is one that has times of its own."""
    own = vectors.get(time or "")
    if own is not None and (own.dtype.kind == "m" or are_dates(own.values)):
        return None
    names = {leaf(name): name for name in vectors}
    columns = {
        short: _texts(vectors[name]) for short, name in names.items() if _may_date(short, vectors[name])
    }
    is_part = time and not reading.time and parts.fields_named(leaf(time)) and leaf(time).lower() != "time"
    chosen = leaf(time) if time and time in vectors and not is_part else None
    if chosen and reading.date_format:
        columns[chosen] = _texts(vectors[names[chosen]])
    stamps = find_stamps(columns, reading, chosen)
    return stamps and replace(stamps, columns={names[short]: each for short, each in stamps.columns.items()})


def _may_date(name: str, vector: xr.Variable) -> bool:
    if vector.dtype.kind in "SUO":
        return isinstance(vector.values[0], str | bytes)
    if vector.dtype.kind not in "fiu" or " since " in str(vector.attrs.get("units")):
        return False
    return bool(set(parts.fields_named(name)) - {"hhmm", "hhmmss"}) or 180001 <= vector.values[0] < 3e13


def _texts(vector: xr.Variable) -> np.ndarray:
    return np.array([text.removesuffix(".0") for text in as_texts(vector.values)], object)


def vector_followers(vectors: Mapping[str, xr.Variable], times: np.ndarray) -> dict[str, Follower | None]:
    """The vectors along `times` that tell the time too."""
    likely = {
        name: _texts(vector)
        for name, vector in vectors.items()
        if _may_date(leaf(name), vector) or (names_time(leaf(name)) and vector.dtype.kind in "fiu")
    }
    return {
        name: follower(leaf(name), cells, times, None)
        for name, cells in likely.items()
        if tells_time(leaf(name), cells) and not pd.isna(times).any()
    }
