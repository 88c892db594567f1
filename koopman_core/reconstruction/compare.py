"""Each method's error on a part of the record that it never saw."""

from typing import Any

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.methods.candidates import method_named
from koopman_core.methods.completion import completed
from koopman_core.progress import track
from koopman_core.reconstruction.filling import fill
from koopman_core.reconstruction.schedule import make_schedule
from koopman_core.reconstruction.summary import describe, expected_errors, quantities
from koopman_core.selection.folds import absent_gaps
from koopman_core.series.brackets import Brackets
from koopman_core.series.build import as_series
from koopman_core.series.observations import Moments, Observations, Query
from koopman_core.series.series import Series
from koopman_core.series.snapshots import map_blocks

COMPARED = ("auto", "optdmd", "dmd", "hankel", "kedmd", "kriging", "cubic", "pchip", "linear", "mean")


def compare(data: Any, times: Any = None, *, seed: int = 0, **reading: Any) -> pd.DataFrame:
    """Hide observed snapshots in the pattern of the record's gaps, and fill them by each method.

    `error` is |filled - hidden| / |hidden - mean| over the hidden entries. A column `rmse NAME` follows for
    each variable, or column of a table, in its own units. Holes in the other snapshots are filled without
    sight of the hidden ones, and their estimators get rows too.
    """
    series = as_series(data, times, **reading)
    observed = series.subset(series.coverage.rows)
    if np.bincount(observed.run).max() < 6:
        raise KoopmanError(
            f"a comparison needs at least 6 observed snapshots, and there are {len(observed.run)}"
        )
    hidden = _hidden_rows(series, observed, seed)
    known, wanted = observed.subset(~hidden), Moments(observed.steps, observed.run).subset(hidden)
    holes, truth = completed(known, seed), observed.snapshots.rows(hidden)
    fills, notes = {}, dict.fromkeys(COMPARED, "")
    for method in track(COMPARED, "Comparing methods"):
        try:
            fills[method] = fill(known, wanted, method_named(method, seed, {}), seed, holes)
        except KoopmanError as error:
            notes[method] = str(error)
    owner, names = quantities(series.layout)

    def squared_errors(columns: slice) -> np.ndarray:
        """(method, 1 + quantity) sums, the first as a fit weighs the sensors; then the numbers of values."""
        factors, actual = 1 if series.factors is None else series.factors[columns], truth.read(columns)
        misses = [np.abs(each.block(columns)[2] - actual).astype(float) for each in fills.values()]
        squares = [*(np.nansum(miss**2, axis=0) for miss in misses), np.isfinite(misses[0]).sum(axis=0)]
        return np.array(
            [[np.sum(own * factors**2), *np.bincount(owner[columns], own, len(names))] for own in squares]
        )

    totals = np.sum(list(map_blocks(squared_errors, known.snapshots.blocks(), "Scoring")), axis=0)
    totals[-1, 0] = totals[list(fills).index("mean"), 0]
    columns = [f"rmse {name}" for name, _ in names]
    scores = np.sqrt(totals[:-1] / np.where(totals[-1] > 0, totals[-1], np.nan))
    table = pd.DataFrame(scores, list(fills), ["error", *columns]).reindex(COMPARED)
    if "auto" in fills:
        reports = [report for report in fills["auto"].reports if report.kind != "holes"]
        notes["auto"] = "".join(describe(reports, series.layout)[:1])
    table = table.assign(note=notes).sort_values("error", kind="stable")
    hole_errors = {name: error for report in holes.reports[::-1] for name, error in report.errors.items()}
    for name, hole_error in sorted(hole_errors.items(), key=lambda item: item[1]):
        in_units = expected_errors(holes.reports, series.layout, name)
        table.loc[f"holes: {name}"] = [hole_error, *in_units, "on entries hidden like the holes"]
    return table.rename_axis("method").reset_index()


def _hidden_rows(series: Series, observed: Series, seed: int) -> np.ndarray:
    """Up to a fifth of the snapshots, like the commonest kind of gap; single ones if there is none."""
    schedule = make_schedule(series)
    wanted = schedule.moments.subset((schedule.source < 0) | ~series.coverage.rows[schedule.source])
    timing = Observations(np.zeros((len(observed.run), 1)), observed.steps, observed.run)
    given, rows = timing.including(wanted.subset(np.isin(wanted.run, observed.run)))
    wanted = given.moments(rows[np.isfinite(np.add(*Brackets(given, Query(rows, 0 * rows)).distances))])
    if not len(wanted.steps):
        inner = np.flatnonzero(np.diff(observed.run) == 0)
        wanted = Moments((observed.steps[inner] + observed.steps[inner + 1]) / 2, observed.run[inner])
    given, _ = timing.including(wanted)
    _, gaps = max(absent_gaps(timing, given, Query.where(given.missing), seed), key=lambda kind: len(kind[0]))
    return np.any([~fold.given.complete for fold in gaps.folds[::5]], axis=0)
