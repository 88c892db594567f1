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


def make_schedule(series: Series, step: Any = None, at: Any = None) -> Schedule:
    """By default the grid that the record lies on, or its own times if it lies on none."""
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
    elif step is not None or series.on_grid:
        stride = 1.0 if step is None else _length(step, series) / clock.dt
        counts = [np.floor(np.ptp(steps) / stride + 1e-6) + 1 for steps in own]
        _check_size(sum(counts), series)
        each = [steps[0] + stride * np.arange(count) for steps, count in zip(own, counts, strict=True)]
    else:
        each = own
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
    if layout.run_dim:
        runs = np.arange(len(own))
        return Schedule(
            moments, source, rows.assign_coords({layout.run_dim: runs}), (layout.run_dim, layout.time_dim)
        )
    return Schedule(moments, source, rows, (layout.time_dim,))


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
