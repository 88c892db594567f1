"""Snapshots without times in; their sequence, or their phases around a cycle, out."""

from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.ordering.curve import Curve
from koopman_core.ordering.phase import refine_phases
from koopman_core.ordering.scores import principal_scores
from koopman_core.ordering.shape import CROWDED, FEWEST_STOPS, find_curve
from koopman_core.series.build import as_series
from koopman_core.series.labels import as_dataset, data_names, find_time, is_list_of_runs
from koopman_core.series.series import Series

MOST_SNAPSHOTS = 200_000


def order(
    snapshots: Any,
    *,
    first: int | None = None,
    time: str | None = None,
    time_axis: int | None = None,
    var: Any = None,
    weights: Any = "auto",
    scale: Any = "auto",
) -> xr.Dataset:
    """Put shuffled snapshots in sequence. Any times that they carry are ignored.

    The attribute "shape" is "path", "cycle" or "none", and "summary" says why. `order` has indices into the
    given snapshots, unchanged for "none". `phase` and `phase_std` are in cycles, for each given snapshot, and
    NaN unless there is a cycle. `first` is the index of an early snapshot of a path, or of phase 0.
    The snapshots run along the axis that `time` or `time_axis` names, or that looks like time, or the first.
    """
    if is_list_of_runs(snapshots):
        if len({each.shape for each in snapshots}) > 1:
            raise KoopmanError("the snapshots differ in shape; put them on one grid")
        labelled = isinstance(snapshots[0], xr.DataArray)
        snapshots = xr.concat(snapshots, "time") if labelled else np.ma.stack(snapshots)
    dataset = as_dataset(snapshots, None, time_axis)[0]
    names = data_names(dataset, var)
    try:
        dim, name = find_time(dataset, names, time, time_axis)
    except KoopmanError:
        dim, name = find_time(dataset, names, time, time_axis or 0)
    numbered = dataset.assign_coords({name: (dim, np.arange(dataset.sizes[dim]))})
    check_request(dataset.sizes[dim], first)
    return order_series(as_series(numbered, time=name, var=var, weights=weights, scale=scale), first)


def check_request(count: int, first: int | None) -> None:
    if not FEWEST_STOPS <= count <= MOST_SNAPSHOTS:
        raise KoopmanError(
            f"ordering takes {FEWEST_STOPS} to {MOST_SNAPSHOTS:,} snapshots, not {count:,}; "
            f"give {'more' if count < FEWEST_STOPS else 'fewer'}, or check --time-axis (time_axis=)"
        )
    if first is not None and not (isinstance(first, Integral) and 0 <= first < count):
        raise KoopmanError(f"--first (first=) must be a snapshot's number, 0 to {count - 1}, not {first}")


def order_series(series: Series, first: int | None = None) -> xr.Dataset:
    """`order` for a series whose rows are the snapshots as they were given."""
    points = principal_scores(series)
    curve = find_curve(points) if points.size else CROWDED
    if isinstance(curve, str):
        return _result("none", np.arange(len(points)), f"The snapshots support no order. {curve}")
    return _cycle(curve, first) if curve.tour.closed else _path(curve, first)


def _path(curve: Curve, first: int | None) -> xr.Dataset:
    sequence = np.argsort(curve.positions, kind="stable")
    count, slack = len(sequence), max(curve.reversible - 1, int(np.quantile(curve.blur, 0.95)))
    summary = f"The {count:,} snapshots lie along a path."
    if slack:
        summary += f" Close ones may be swapped, by up to about {slack} place{'s' * (slack > 1)}."
    if first is None:
        is_backwards = sequence[0] > sequence[-1]
        summary += " They cannot show the direction of time: name an early one with --first (first=)."
    else:
        from_middle = np.flatnonzero(sequence == first)[0] - (count - 1) / 2
        if abs(from_middle) <= slack:
            raise KoopmanError(
                f"snapshot {first} is in the middle of the path, so it gives no direction; "
                f"name one nearer the start, which is {sequence[0]} or {sequence[-1]}"
            )
        is_backwards = from_middle > 0
        summary += f" They cannot show the direction of time, which is set so that {first} comes early."
    return _result("path", sequence[::-1] if is_backwards else sequence, summary)


def _cycle(curve: Curve, first: int | None) -> xr.Dataset:
    found, start = refine_phases(curve.points, curve.positions), first or 0
    # Snapshots that were given in order keep their direction.
    direction = 1 if np.sin(2 * np.pi * np.diff(found.values)).sum() >= 0 else -1
    phase = direction * (found.values - found.values[start]) % 1 % 1  # -1e-20 % 1 rounds to 1
    pace = (
        "They crowd in parts of it, which are taken to be slow, as if their times were random."
        if found.evened
        else "The pace around it is taken to be the smoothest that fits."
    )
    summary = (
        f"The {len(phase):,} snapshots lie around a cycle. Phases count from snapshot {start}, with a "
        f"typical uncertainty of {np.median(found.std):.2g} cycles. {pace} "
        "They cannot show the period or the direction of time."
    )
    return _result("cycle", np.lexsort((np.arange(len(phase)) != start, phase)), summary, phase, found.std)


def _result(
    shape: str, sequence: np.ndarray, summary: str, phase: Any = np.nan, std: Any = np.nan
) -> xr.Dataset:
    cycles, blank = {"units": "cycles"}, np.zeros(len(sequence))
    variables = {
        "order": ("place", sequence, {"long_name": "number of the snapshot as it was given, from 0"}),
        "phase": ("snapshot", blank + phase, cycles),
        "phase_std": ("snapshot", blank + std, cycles),
    }
    return xr.Dataset(variables, attrs={"shape": shape, "summary": summary})
