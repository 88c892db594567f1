"""Each method's error on a part of the record that it never saw."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.methods.states import States
from koopman_core.progress import track
from koopman_core.reconstruction.absent import fill_absent
from koopman_core.reconstruction.api import completed
from koopman_core.reconstruction.estimators.base import Moments
from koopman_core.reconstruction.schedule import make_schedule
from koopman_core.reconstruction.validation import gap_kinds
from koopman_core.series.build import as_series
from koopman_core.series.series import Series

COMPARED = ("auto", "optdmd", "dmd", "hankel", "kedmd", "kriging", "cubic", "pchip", "linear", "mean")


def compare(data: Any, times: Any = None, *, seed: int = 0, **reading: Any) -> pd.DataFrame:
    """Hide observed snapshots in the pattern of the record's gaps, and fill them by each method.

    The error is |filled - hidden| / |hidden - mean| over the hidden entries. Holes in the other
    snapshots are filled first, without sight of the hidden ones, and their estimators get rows too.
    """
    series = as_series(data, times, **reading)
    observed = series.subset(series.coverage.rows)
    if np.bincount(observed.run).max() < 6:
        raise KoopmanError(
            f"a comparison needs at least 6 observed snapshots, and there are {len(observed.run)}"
        )
    hidden = _hidden_rows(series, observed, seed)
    known, holes = completed(observed.subset(~hidden), seed)
    wanted, truth = Moments(observed.steps, observed.run).subset(hidden), observed.snapshots.rows(hidden)
    fills, notes = {}, dict.fromkeys(COMPARED, "")
    for method in track(COMPARED, "Comparing methods"):
        try:
            if method == "pchip" and not known.snapshots.in_memory:
                raise KoopmanError("needs the whole record in memory")
            fills[method] = fill_absent(known, wanted, method, seed, {})
        except KoopmanError as error:
            notes[method] = str(error)

    def squared_errors(block: np.ndarray, columns: slice) -> list[float]:
        factors, actual = 1 if series.factors is None else series.factors[columns], truth.read(columns)
        misses = ((fill.values(block, columns) - actual) * factors for fill in fills.values())
        return [np.nansum(np.abs(miss) ** 2, dtype=float) for miss in misses]

    totals = dict(
        zip(fills, np.sum(list(known.snapshots.map(squared_errors, "Scoring")), axis=0), strict=True)
    )
    errors = [np.sqrt(totals.get(method, np.nan) / max(totals["mean"], 1e-300)) for method in COMPARED]
    if "auto" in fills:
        notes["auto"] = fills["auto"].summary[0]
    table = pd.DataFrame({"method": COMPARED, "error": errors, "note": list(notes.values())})
    table = table.sort_values("error", kind="stable", ignore_index=True)
    for name, hole_error in sorted(holes.errors.items() if holes else [], key=lambda item: item[1]):
        table.loc[len(table)] = [f"holes: {name}", hole_error, "on entries hidden like the holes"]
    return table


def _hidden_rows(series: Series, observed: Series, seed: int) -> np.ndarray:
    """Up to a fifth of the snapshots, like the commonest kind of gap; single ones if there is none."""
    schedule = make_schedule(series)
    absent = (schedule.source < 0) | ~series.coverage.rows[schedule.source]
    wanted = schedule.moments.subset(absent)
    if not absent.any():
        inner = np.flatnonzero(np.diff(observed.run) == 0)
        wanted = Moments((observed.steps[inner] + observed.steps[inner + 1]) / 2, observed.run[inner])
    timing = replace(States.of(np.empty((len(observed.run), 0))), steps=observed.steps, run=observed.run)
    folds = max(gap_kinds(timing, wanted, seed), key=lambda kind: len(kind.members)).folds
    hidden = np.zeros(len(observed.run), bool)
    for fold in folds[::5]:
        hidden |= ~fold.known
    return hidden
