"""Time labels (numbers, durations, dates in any calendar, months) as plain numbers, and back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError

DAY = 86400.0
SECONDS_IN = {
    "nanoseconds": 1e-9,
    "microseconds": 1e-6,
    "milliseconds": 1e-3,
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": DAY,
}
MONTHS_IN = {"months": 1, "years": 12}
DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366}
MEAN_MONTH = 30.436875 * DAY
STAMP_SPREAD = 1.6 * DAY  # mid-month stamps wander by this much between conventions


@dataclass(frozen=True)
class Clock:
    """Step n falls at the number `start + n * dt`, counted in `unit` from `origin`."""

    unit: str = ""
    style: str = "number"  # or "duration", "date", "month"
    origin: str = ""  # ISO date of the number 0
    calendar: str = ""  # a CF calendar, or "" for NumPy's dates
    stamp_share: float = 0.0  # a month's label is this share of the way through it,
    stamp_offset: float = 0.0  # plus these seconds
    start: float = 0.0
    dt: float = 1.0
    open_steps: str = ""  # as "1111100" for weekdays: the steps of each cycle at which the record is kept

    @property
    def origin_time_of_day(self) -> float:
        """How long after midnight the number 0 falls, in `unit`."""
        if self.style != "date":
            return 0.0
        midnight = self._dates(np.array([self.origin.partition("T")[0]]))
        return -float(self._seconds(midnight)[0]) / SECONDS_IN[self.unit]

    def is_open(self, steps: np.ndarray) -> np.ndarray:
        """Whether the record is kept at `steps`, or rests then, as one of weekdays does at weekends."""
        cycle = np.array(list(self.open_steps or "1")) == "1"
        return cycle[np.rint(steps).astype(int) % len(cycle)]

    def steps_after(self, origin: float, count: int) -> np.ndarray:
        """The next `count` steps at which the record is kept."""
        cycle = self.open_steps or "1"
        steps = origin + np.arange(1.0, (count // cycle.count("1") + 1) * len(cycle) + 1)
        return steps[self.is_open(steps)][:count]

    def starting_at(self, step: float) -> "Clock":
        """The same clock, with that step as its step 0."""
        turn = round(step) % max(len(self.open_steps), 1)
        cycle = self.open_steps[turn:] + self.open_steps[:turn]
        return replace(self, start=self.start + step * self.dt, open_steps=cycle)

    def numbers(self, labels: Any) -> np.ndarray:
        """Labels of this clock's kind as numbers. Numbers pass through."""
        labels = np.atleast_1d(np.asarray(labels))
        if labels.dtype.kind in "fiu":
            return labels.astype(float)
        if self.style == "number":
            raise KoopmanError(f"the record's times are numbers, so give numbers, not {labels[0]!r}")
        if self.style == "duration":
            return labels / np.timedelta64(1, "s") / SECONDS_IN[self.unit]
        dates = self._dates(labels)
        if self.style == "date":
            return self._seconds(dates) / SECONDS_IN[self.unit]
        months = self._months(dates)
        late = self._seconds(dates) - self._stamps(months)
        return (months + np.where(np.abs(late) <= STAMP_SPREAD, 0, late / MEAN_MONTH)) / MONTHS_IN[self.unit]

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        if self.style == "number":
            return numbers
        if self.style == "month":
            months = numbers * MONTHS_IN[self.unit]
            whole = np.rint(months).astype(int)
            seconds = self._stamps(whole) + np.round(months - whole, 9) * MEAN_MONTH
        else:
            seconds = numbers * SECONDS_IN[self.unit]
        # Rounding to a tick well below the step removes floating-point dust from the labels.
        step = self.dt * SECONDS_IN.get(self.unit, MEAN_MONTH)
        tick, per_second = ("ms", 1e3) if step >= 60 else ("us", 1e6) if step >= 1e-2 else ("ns", 1e9)
        offsets = np.rint(seconds * per_second).astype(np.int64).astype(f"m8[{tick}]")
        if self.style == "duration":
            return offsets
        return self._origin() + (offsets.astype("m8[us]").astype(object) if self.calendar else offsets)

    def step_labels(self, steps: np.ndarray) -> np.ndarray:
        return self.labels(self.start + steps * self.dt)

    def natural_cycles(self) -> tuple[float, ...]:
        """The day and the year in steps, if the labels are dates."""
        if self.style == "month":
            return (12 / MONTHS_IN[self.unit] / self.dt,)
        if self.style != "date":
            return ()
        days = DAYS_IN_YEAR.get(self.calendar, 365.2425)
        return tuple(length / SECONDS_IN[self.unit] / self.dt for length in (DAY, days * DAY))

    def _origin(self) -> Any:
        return self._dates(np.array([self.origin]))[0]

    def _dates(self, labels: np.ndarray) -> np.ndarray:
        if not self.calendar:
            return labels if labels.dtype.kind == "M" else labels.astype(str).astype("M8")
        if hasattr(labels[0], "calendar"):
            return labels
        import cftime

        return np.array([cftime.num2date(0, f"seconds since {label}", self.calendar) for label in labels])

    def _seconds(self, dates: np.ndarray) -> np.ndarray:
        elapsed = dates - self._origin()
        return (elapsed.astype("m8[us]") if self.calendar else elapsed) / np.timedelta64(1, "s")

    def _months(self, dates: np.ndarray) -> np.ndarray:
        origin = self._origin()
        if self.calendar:
            return np.array([12 * (date.year - origin.year) + date.month - origin.month for date in dates])
        return (dates.astype("M8[M]") - origin.astype("M8[M]")).astype(int)

    def _month_starts(self, months: np.ndarray) -> np.ndarray:
        origin = self._origin()
        if not self.calendar:
            return self._seconds((origin.astype("M8[M]") + months).astype("M8[s]"))
        first = origin.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        years, within = np.divmod(first.month - 1 + months, 12)
        dates = [first.replace(year=first.year + y, month=m + 1) for y, m in zip(years, within, strict=True)]
        return self._seconds(np.array(dates))

    def _stamps(self, months: np.ndarray) -> np.ndarray:
        begin, end = self._month_starts(months), self._month_starts(months + 1)
        return begin + self.stamp_share * (end - begin) + self.stamp_offset


def clock_for(labels: np.ndarray, units: str) -> Clock:
    """The clock that reads `labels`. `units` is the file's, such as "s" or "hours since 2000-01-01"."""
    unit = units.split(" since ")[0].strip()
    if labels.dtype.kind in "fiu":
        return Clock(unit)
    unit = unit.lower().removesuffix("s") + "s"
    ordered = np.unique(labels)
    if labels.dtype.kind == "m":
        return Clock(_fixed_unit(unit, ordered / np.timedelta64(1, "s")), "duration")
    calendar = getattr(ordered[0], "calendar", "")
    origin = ordered[0].isoformat() if calendar else str(ordered[0])
    dates = Clock("seconds", "date", origin, calendar)
    seconds = dates._seconds(ordered)
    return _monthly(dates, ordered, seconds) or Clock(_fixed_unit(unit, seconds), "date", origin, calendar)


def _fixed_unit(stated: str, seconds: np.ndarray) -> str:
    if stated in SECONDS_IN:
        return stated
    gap = np.diff(seconds).min(initial=DAY)
    return "days" if gap >= 0.95 * DAY else "hours" if gap >= 60 else "seconds"


def _monthly(dates: Clock, ordered: np.ndarray, seconds: np.ndarray) -> Clock | None:
    gaps = np.diff(seconds)
    if not len(gaps) or gaps.min() < 27.5 * DAY:
        return None
    months = dates._months(ordered)
    begin, end = dates._month_starts(months), dates._month_starts(months + 1)
    offsets = {share: seconds - begin - share * (end - begin) for share in (0.0, 1.0, 0.5)}
    share = min(offsets, key=lambda share: np.ptp(offsets[share]))
    spread = np.ptp(offsets[share])
    if spread > STAMP_SPREAD or (spread > 0 and np.ptp(gaps) == 0):
        return None
    unit = "months" if (months % 12).any() else "years"
    return Clock(unit, "month", dates.origin, dates.calendar, share, float(np.median(offsets[share])))
