"""What the columns that are not filled hold in a row that is new."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.io.dates import DateStyle, durations
from koopman_core.io.names import names_flag, words
from koopman_core.io.stamps import Follower, follower, tells_time
from koopman_core.io.tables.form import Form
from koopman_core.io.tables.header import Table
from koopman_core.io.tables.times import Times


def column_follower(
    table: Table, column: int, cells: np.ndarray, times: Times | None, form: Form
) -> Follower:
    """What a column has at new times: the time, what it nearly always has, such as a unit, or nothing."""
    name, texts = table.names[column], table.cells[:, column]
    follow = times.columns.get(column) if times else None
    if times and not follow and tells_time(name, texts):
        follow = follower(name, texts, times.values, times.dates)
    if times and follow:
        return partial(_typed_like, cells[len(cells) // 2], follow, times.dates)
    place = np.zeros(len(cells), int) if form.place is None else form.place
    usual = np.full(place.max() + 1, "", object)
    for sensor, rows in pd.Series(place).groupby(place).indices.items():
        (text, count), *others = Counter(texts[rows].tolist()).most_common()
        is_usual = count >= (0.5 if [other for other, _ in others] == [""] else 0.9) * len(rows)
        # A new row has earned no mark of quality. A longer code, such as an agency's, is no such mark.
        is_mark = names_flag(name) and (len(text) < 3 or {"code", "cd"}.isdisjoint(words(name)))
        if name in form.coords or (is_usual and not is_mark):
            usual[sensor] = cells[rows[texts[rows] == text][0]]
    return partial(constant, usual if form.place is not None else usual[0, ...])


def constant(value: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.broadcast_to(value, (len(times), *value.shape[: value.size > 1]))


def _typed_like(sample: Any, follow: Follower, dates: DateStyle | None, times: np.ndarray) -> np.ndarray:
    """New times as cells of the type of `sample`."""
    texts = follow(times).tolist()
    if isinstance(sample, timedelta) or (isinstance(sample, time) and times.dtype.kind == "m"):
        cells = durations(texts).tolist()
    elif isinstance(sample, date):
        zone = getattr(sample, "tzinfo", None)
        stamps = map(pd.Timestamp, texts)
        if zone and dates and dates.local:  # the nearest row's offset may be that of another season
            stamps = (stamp.tz_localize(None).tz_localize(zone, True, "shift_forward") for stamp in stamps)  # type: ignore[assignment]
        cells = [
            stamp if isinstance(sample, datetime) or stamp != stamp.normalize() else stamp.date()
            for stamp in stamps
        ]
    elif isinstance(sample, time):
        cells = [pd.Timestamp(text).time() for text in texts]
    elif isinstance(sample, int | float):
        cells = [int(text) if text.isdecimal() and isinstance(sample, int) else float(text) for text in texts]
    else:
        cells = texts
    return np.fromiter(cells, object)
