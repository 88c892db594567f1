"""The times of the result, and which observed snapshot, if any, each one is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.numerics.windows import run_edges
from koopman_core.series.clock import SECONDS_IN
from koopman_core.series.observations import Moments
from koopman_core.series.series import Series

MOST_TIMES, MOST_ENTRIES = 20_000_000, 2 * 10**11


@dataclass(frozen=True)
class Schedule:
    moments: Moments
    source: np.ndarray  # the row of the series at each moment, or -1
    rows: xr.Dataset  # the coordinates of the result's rows
    row_dims: tuple[str, ...]
    notes: tuple[str, ...] = ()  # which times were left out, and how to get them

    def summary(self, fills: list[str]) -> list[str]:
        """What to tell the user, given what was said about the `fills`."""
        return [*fills, *self.notes] or ["Nothing is missing at these times; the values are unchanged."]


def make_schedule(series: Series, step: Any = None, at: Any = None) -> Schedule:
    """By default the record's own times, and those that are absent from the grid that it lies on or near."""
    if step is not None and at is not None:
        raise KoopmanError("give either a step or the times to fill, not both")
    clock, layout = series.clock, series.layout
    edges = run_edges(series.run)
    own = [series.steps[start:stop] for start, stop in zip(edges[:-1], edges[1:], strict=True)]
    if at is not None:
        numbers = np.unique(clock.numbers(at))
        if not len(numbers) or not np.isfinite(numbers).all():
            raise KoopmanError("the times to fill must be given, and none may be missing or infinite")
        _check_size(len(numbers) * len(own), series)
        each = [(numbers - clock.start) / clock.dt] * len(own)
    elif step is not None:
        stride = _length(step, series) / clock.dt
        counts = [np.floor(np.ptp(steps) / stride + 1e-6) + 1 for steps in own]
        _check_size(sum(counts), series)
        each = [steps[0] + stride * np.arange(count) for steps, count in zip(own, counts, strict=True)]
    else:
        series.refuse_stray()
        each = _with_absent(series, own, edges)
    # A wanted time matches a snapshot's nominal step, or its own jittered label.
    labelled = (series.times - clock.start) / clock.dt
    source = np.concatenate(
        [
            np.maximum(_matches(steps, series.steps[a:b], a), _matches(steps, labelled[a:b], a))
            for steps, a, b in zip(each, edges[:-1], edges[1:], strict=True)
        ]
    )
    moments = Moments(np.concatenate(each), np.repeat(series.run[edges[:-1]], [len(steps) for steps in each]))
    shown = slice(len(each[0])) if layout.run_dim else slice(None)
    rows = layout.time_rows(_labels(series, moments.steps[shown], source[shown]))
    rows = rows.assign_coords(_other_coordinates(series, moments.run[shown], source[shown]))
    notes = _notes(series) if step is None and at is None else ()
    if layout.run_dim:
        rows = rows.assign_coords({layout.run_dim: np.arange(len(own))})
    return Schedule(moments, source, rows, tuple(filter(None, (layout.run_dim, layout.time_dim))), notes)


def _with_absent(series: Series, own: list[np.ndarray], edges: np.ndarray) -> list[np.ndarray]:
    """Each run's `own` steps, with those of the grid that lie between them."""
    slots = series.steps if series.on_grid else series.slots
    if slots is None:
        return own
    placed = [part[~np.isnan(part)] for part in np.split(slots, edges[1:-1])]
    _check_size(sum(np.ptp(part) + 1 for part in placed), series)
    each = []
    for steps, part in zip(own, placed, strict=True):
        counts = np.maximum(np.floor(np.diff(part) - 0.6), 0).astype(int)  # none close before a reading
        absent = np.repeat(part[:-1] - np.cumsum(counts) + counts, counts) + np.arange(1, counts.sum() + 1)
        each.append(np.sort(np.concatenate([steps, absent[series.clock.is_open(absent)]]), kind="stable"))
    return each


def _notes(series: Series) -> tuple[str, ...]:
    step = f"{series.clock.dt:.6g}"
    if series.clock.open_steps:
        return (
            f"The record rests at weekends or at night, and so does the result. --step {step} fills those.",
        )
    if series.on_grid:
        return ()
    kept = "so no time was added" if series.slots is None else "and each reading keeps its own"
    return (f"The times are unevenly spaced, {kept}. For a regular grid pass --step, such as --step {step}.",)


def _length(step: Any, series: Series) -> float:
    """A number in the record's unit, or for dates a duration such as "6h"."""
    try:
        length = float(step) if not isinstance(step, np.timedelta64) else float("a duration")
    except (TypeError, ValueError):
        try:
            length = pd.Timedelta(step).total_seconds() / SECONDS_IN[series.clock.unit]
        except (KeyError, ValueError) as error:
            unit = series.clock.unit or "its own time unit"
            raise KoopmanError(
                f"cannot use {step!r} as the step of this record; give a number, in {unit}"
            ) from error
    if not 0 < length < np.inf:
        raise KoopmanError(f"the step must be positive, not {step}")
    return length


def _check_size(times: float, series: Series) -> None:
    if times > MOST_TIMES or times * series.layout.sensors > MOST_ENTRIES:
        raise KoopmanError(
            f"the result would have {times:.3g} times, past the limit of {MOST_TIMES:,} times or "
            f"{MOST_ENTRIES:.0e} values; give a larger --step (the record's is {series.clock.dt:g}), or --at"
        )


def _matches(steps: np.ndarray, own: np.ndarray, first_row: int) -> np.ndarray:
    nearest = np.searchsorted((own[1:] + own[:-1]) / 2, steps)
    return np.where(np.abs(own[nearest] - steps) < 1e-6, first_row + nearest, -1)


def _labels(series: Series, steps: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The user's own labels where there are any, and new ones of the same type between them."""
    own, labels = series.labels, series.clock.step_labels(steps)
    if own.dtype.kind in "iu" and np.abs(labels - np.rint(labels)).max() < 1e-6:
        labels = np.rint(labels).astype(own.dtype)
    elif own.dtype.kind == "f" and np.spacing(np.abs(own).max()) < 0.1 * np.abs(np.diff(labels)).min(
        initial=np.inf
    ):
        labels = labels.astype(own.dtype)
    return np.where(source >= 0, own[source], labels)


def _other_coordinates(series: Series, run: np.ndarray, source: np.ndarray) -> dict[str, xr.Variable]:
    others = {}
    for name, values in series.along_time.variables.items():
        if name == series.run_name:
            others[str(name)] = values[np.searchsorted(series.run, run)]
        else:
            copied = values[source]
            others[str(name)] = (
                copied if source.min() >= 0 else copied.where(xr.Variable(values.dims, source >= 0))
            )
    return others
