"""Finding the grid that a person would see in sample times."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from koopman_core.series.clock import DAY, SECONDS_IN, Clock, clock_for

JITTER = 0.01  # of a step
WIDEST_JITTER, WIDEST_DRIFT = 0.3, 0.2  # of a step: from a grid, and from one time to the next
FEW = 0.1  # the share of the times that may be late, early or extra
SPARSEST_MEDIAN_GAP = 25  # steps; any rounded times lie on some grid, but such a fine one is not the record's
SPARSEST_MEAN_GAP = 1000
CLOCK_TICKS = (DAY, 3600, 1800, 900, 600, 300, 60, 30)  # seconds


@dataclass(frozen=True)
class Spacing:
    start: float
    step: float
    steps: np.ndarray  # each time, in steps from `start`
    on_grid: bool  # whether they are whole steps apart in each run
    slots: np.ndarray | None = None  # if only near a grid, the step that each time stands for; NaN if none


def find_spacing(times: np.ndarray, run: np.ndarray, rounding: float, clock: Clock) -> Spacing:
    """`times` ascend in each run, and storage may have moved them by `rounding`.

    Off any grid, the step is the median gap.
    """
    gaps = np.diff(times)[np.diff(run) == 0]
    exact, median = (_exact_step(gaps, rounding), float(np.median(gaps))) if len(gaps) else (1.0, 1.0)
    # One stamp that is half a step late lies exactly on a grid that is twice too fine.
    if len(gaps) >= 8 and (exact is None or median > 1.5 * exact):
        usual = _usual_gap(gaps)
        if exact is None or usual > 1.5 * exact:
            may_jitter = exact is None or usual > 3.5 * exact
            if seen := _seen_spacing(times, run, usual, rounding, may_jitter, clock):
                return seen
    steps = (times - times[0]) / (exact or median)
    if exact:
        first = _whole_if_close(steps[np.searchsorted(run, run)])
        steps = first + np.rint(steps - first)
    return Spacing(float(times[0]), exact or median, steps, exact is not None)


def _whole_if_close(steps: np.ndarray) -> np.ndarray:
    return np.where(np.abs(steps - np.rint(steps)) <= JITTER, np.rint(steps), steps)


def _tolerance(rounding: float, step: float) -> float:
    return 1.1 * max(JITTER, min(rounding / step, 0.2))


def _exact_step(gaps: np.ndarray, rounding: float) -> float | None:
    """The step of a grid that every time lies on."""
    for divisor in range(1, 9):
        step = _refined(gaps, gaps.min() / divisor)
        counts = np.rint(gaps / step)
        # A handful of arbitrary times fits some grid loosely by chance.
        tolerance = _tolerance(rounding, step) if len(gaps) >= 8 else 1.1e-4
        drift = np.concatenate([[0], np.cumsum(gaps / step - counts)])
        plausible = np.median(counts) <= SPARSEST_MEDIAN_GAP and counts.mean() <= SPARSEST_MEAN_GAP
        if plausible and np.ptp(drift) <= 2 * tolerance:
            return _tidy(step, np.ptp(drift) / counts.sum())
    return None


def _refined(gaps: np.ndarray, step: float) -> float:
    # Short gaps first: a rough step would miscount the long ones.
    for longest in (1.5, 4, 16, 128, 2048, np.inf):
        short = gaps[gaps <= longest * gaps.min()]
        step = short.sum() / np.rint(short / step).sum()
    return float(step)


def _tidy(step: float, uncertainty: float) -> float:
    """0.001 for 0.0010000000475, where the times cannot tell the two apart."""
    short = float(f"{step:.4g}")
    return short if abs(short / step - 1) <= max(uncertainty, 1e-12) else step


def _usual_gap(gaps: np.ndarray) -> float:
    """The shortest gap that is common."""
    ordered = np.sort(gaps)
    alike = np.searchsorted(ordered, 1.2 * ordered) - np.searchsorted(ordered, ordered / 1.2)
    usual = ordered[np.argmax(alike >= alike.max() / 2)]
    for _ in range(4):
        usual = np.median(ordered[(ordered > 0.55 * usual) & (ordered < 1.45 * usual)])
    return float(usual)


def _seen_spacing(
    times: np.ndarray, run: np.ndarray, usual: float, rounding: float, may_jitter: bool, clock: Clock
) -> Spacing | None:
    """A grid of about the `usual` gap that all but a few of the times lie on, or near."""
    gaps = np.diff(times)[np.diff(run) == 0]
    drift = _spread(np.abs(gaps / usual - np.maximum(np.rint(gaps / usual), 1)))
    if gaps.mean() > SPARSEST_MEAN_GAP * usual or drift > 2 * WIDEST_JITTER:
        return None
    step = _fitted_step(times[run == np.bincount(run).argmax()], usual, clock)
    nominal = _nominal_times(times, run, step, clock)
    misses = np.abs(times - nominal) / step
    extra = _extra(nominal, misses, run)
    jitter = _spread(np.where(extra, 0.5, misses))
    tolerance = _tolerance(rounding, step)

    def convincing(spread: float, widest: float) -> bool:
        by_chance = (2 * min(spread, 0.5)) ** ((1 - FEW) * len(gaps) - 1)
        return spread <= (widest if may_jitter else tolerance) and by_chance < 1e-4

    if convincing(jitter, WIDEST_JITTER) and jitter <= max(tolerance, 2 * drift):
        start, slots = float(nominal[0]), _whole_if_close((nominal - nominal[0]) / step)
        # A few late times move onto the grid. Where most are off, a fit is better served by the true ones.
        steps = np.where(extra | (jitter > tolerance), (times - start) / step, slots)
        if np.array_equal(steps, slots):
            return Spacing(start, step, steps, True)
        return Spacing(start, step, steps, False, np.where(extra, np.nan, slots))
    if convincing(drift, WIDEST_DRIFT):  # a clock that wanders, or was started again
        step = _roundest(usual, drift * usual / np.sqrt(len(gaps)), clock)
        steps = (times - times[0]) / step
        return Spacing(float(times[0]), step, steps, False, steps)
    return None


def _spread(misses: np.ndarray) -> float:
    """The largest miss, but for a few."""
    return float(np.quantile(misses, 1 - FEW, method="lower"))


def _fitted_step(times: np.ndarray, step: float, clock: Clock) -> float:
    """A line through ever more of the times, so that a rough step never miscounts the far ones."""
    times = times - times[0]
    head, tried = times[:24][times[:24] < 60 * step], step * np.linspace(0.85, 1.15, 301)
    step = tried[np.abs(np.exp(2j * np.pi * head / tried[:, None]).sum(axis=1)).argmax()]
    phase, length, spread = _phases(head, np.zeros(len(head), int), step)[0], max(len(head), 4), 0.0
    while length < 4 * len(times) + 4:
        part = times[:length]
        counts = np.rint((part - phase) / step)
        misses = np.abs(part - phase - step * counts)
        near = misses <= (spread := _spread(misses))
        if np.ptp(counts[near]):
            step, phase = np.polyfit(counts[near], part[near], 1)
        length += length // 2
    return _roundest(float(step), step * 2 * spread / max(times[-1], step), clock)


def _phases(times: np.ndarray, run: np.ndarray, step: float) -> np.ndarray:
    """For each time, the middle of its run's offsets from whole steps."""
    angles = 2 * np.pi * times / step
    mean = np.arctan2(np.bincount(run, np.sin(angles)), np.bincount(run, np.cos(angles)))[run] / (2 * np.pi)
    offsets = (times / step - mean + 0.5) % 1 - 0.5
    return step * (mean + pd.Series(offsets).groupby(run).transform("median").to_numpy())


def _nominal_times(times: np.ndarray, run: np.ndarray, step: float, clock: Clock) -> np.ndarray:
    """The nearest time of the grid to each. Runs share a grid if they can."""
    phases = _phases(times, run, step)
    spread = _spread(np.abs((times - phases + step / 2) % step - step / 2))
    first = phases[0] + step * np.rint((times[0] - phases[0]) / step)
    first = _roundest(first + clock.origin_time_of_day, 1.5 * spread, clock) - clock.origin_time_of_day
    shared = np.abs((phases - first + step / 2) % step - step / 2) <= 2 * spread + JITTER * step
    phases = np.where(shared, first, phases)
    return phases + step * np.rint((times - phases) / step)


def _roundest(value: float, uncertainty: float, clock: Clock) -> float:
    """The number, or the time on the clock, that a person would have meant."""
    unit = SECONDS_IN.get(clock.unit, 1.0) if clock.style != "number" else 1.0
    decimal = [tick * 10.0**power for power in range(9, -10, -1) for tick in (1, 0.5)]
    ticks = decimal if clock.style == "number" else [*CLOCK_TICKS, *(tick for tick in decimal if tick <= 10)]
    rounded = (np.rint(value * unit / tick) * tick / unit for tick in ticks)
    close = (near for near in rounded if abs(near - value) <= uncertainty + 1e-12 * abs(value))
    return float(next(close, value))


def _extra(nominal: np.ndarray, misses: np.ndarray, run: np.ndarray) -> np.ndarray:
    """The times whose place on the grid is taken by a nearer one."""
    order = np.lexsort((misses, nominal, run))
    extra = np.zeros(len(run), bool)
    extra[order[1:]] = (np.diff(nominal[order]) == 0) & (np.diff(run[order]) == 0)
    return extra


def shared_times(labels: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """`labels`, made equal where sensors stamp the same step of one grid a little differently."""
    clock = clock_for(labels, "")
    rows = pd.DataFrame({"sensor": sensor, "number": clock.numbers(labels), "position": range(len(labels))})
    own = rows.drop_duplicates(["sensor", "number"]).sort_values(["sensor", "number"])
    if len(own) == own["sensor"].nunique() * own["number"].nunique():
        return labels
    numbers = own["number"].to_numpy()
    spacing = find_spacing(numbers, own["sensor"].to_numpy(), storage_rounding(labels), clock)
    slots = spacing.steps if spacing.on_grid else spacing.slots
    if slots is None or np.nanmax(np.abs(slots - np.rint(slots))) > WIDEST_DRIFT:
        return labels
    own["slot"] = np.rint(slots)
    own = own.iloc[np.argsort(np.abs(numbers - spacing.start - spacing.step * np.rint(slots)))]
    own["nearest"] = own.groupby("slot")["position"].transform("first").fillna(own["position"])
    return labels[rows.merge(own, "left", ["sensor", "number"])["nearest"].to_numpy(int)]


def storage_rounding(labels: np.ndarray) -> float:
    """How far numeric times may be from their true values: their precision, or half their last decimal."""
    if labels.dtype.kind != "f":
        return 0.0
    precision = float(np.spacing(np.abs(labels).max()))
    sample = labels[:200].astype(float)
    for decimals in range(1, 7):
        if np.abs(sample - sample.round(decimals)).max() <= precision:
            return max(precision, 0.5 * 10.0**-decimals)
    return precision


def stray_row(times: np.ndarray, run: np.ndarray, position: np.ndarray) -> int | None:
    """A time far outside the rest of its run, as a mistyped year is. `position` is its row in the input."""
    edges = np.flatnonzero(np.diff(run, prepend=-1, append=-1))
    for start, stop in zip(edges[:-1], edges[1:], strict=True):
        if stop - start < 12:
            continue
        gaps, few = np.diff(times[start:stop]), max(3, (stop - start) // 50)
        core = gaps[few:-few]
        for gap in np.flatnonzero(gaps > max(core.sum() / 4, 20 * core.mean())):
            early = gap < few
            if early or gap >= len(gaps) - few:
                row = start + gap + (not early)
                misplaced = few <= position[row] - position[start:stop].min() < stop - start - few
                # Times that spread out by design, as powers of two do, have no usual gap to stray from.
                if (misplaced or gaps[gap] > core.sum()) and core.mean() < 8 * np.median(core):
                    return int(row)
    return None


def working_hours(steps: np.ndarray, clock: Clock) -> str:
    """`Clock.open_steps` of a record that always rests at weekends or at night, or else ""."""
    if clock.style != "date" or clock.calendar:
        return ""
    step, slots = clock.dt * SECONDS_IN[clock.unit], np.rint(steps).astype(int)
    per_day = round(DAY / step)
    if not 1 <= per_day <= 1440 or abs(per_day * step - DAY) > 1e-3 or len(slots) > 0.9 * np.ptp(slots):
        return ""
    for days, fewest_days in ((7, 15), (1, 5)):
        cycle = days * per_day
        seen = np.bincount(slots % cycle, minlength=cycle) > 0
        known = np.flatnonzero(seen)
        rests = np.diff(known, append=known[0] + cycle) - 1
        # What was missed for a few hours in every cycle is still a gap.
        closed = ~seen & (rests[np.searchsorted(known, np.arange(cycle)) - 1] * step >= DAY / 4)
        weekday = pd.DatetimeIndex(clock.step_labels(np.arange(cycle, dtype=float))).day_of_week
        rest_days = {day for day in range(7) if closed[weekday == day].sum() > 0.7 * per_day}
        weekend = 6 in rest_days or (5 in rest_days and closed.mean() > 0.25)
        nights = per_day >= 12 and closed.mean() >= 1 / 3
        dense = len(slots) > 0.6 * np.ptp(slots) * (1 - closed.mean())
        if (weekend if days == 7 else nights) and dense and np.ptp(slots) >= fewest_days * per_day:
            return "".join(np.where(closed, "0", "1"))
    return ""
