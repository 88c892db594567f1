"""The spectrum of each stretch of a record whose frequencies drift."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.methods.auto import Auto
from koopman_core.methods.survey import FEWEST_SNAPSHOTS
from koopman_core.numerics.windows import run_edges
from koopman_core.progress import track
from koopman_core.series.build import as_series


def windowed_spectra(
    data: Any, window: int, method: Any = None, times: Any = None, **reading: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Spectrum tables and densities of stretches of `window` snapshots, which overlap by about half.

    Each row opens with its stretch's number, and its first, middle and last time.
    """
    series = as_series(data, times, **reading)
    series = series.subset(series.coverage.rows)
    edges = run_edges(series.run)
    if not FEWEST_SNAPSHOTS <= window <= np.diff(edges).max():
        raise KoopmanError(
            f"a window must have from {FEWEST_SNAPSHOTS} snapshots to the {np.diff(edges).max():,} "
            f"of the longest run, not {window}"
        )
    starts = [
        int(start)
        for first, stop in zip(edges[:-1], edges[1:], strict=True)
        if (room := stop - first - window) >= 0
        for start in np.linspace(first, first + room, 1 + -(-2 * room // window))
    ]
    tables, densities, rows = [], [], np.arange(len(series.times))
    for number, start in enumerate(track(starts, "Fitting windows")):
        model = (method or Auto()).fit(series.subset((rows >= start) & (rows < start + window)))
        first, middle, last = series.labels[[start, start + window // 2, start + window - 1]]
        place = {"window": number, "start": first, "time": middle, "end": last}
        tables.append(_placed(model.spectrum_table(), place))
        with suppress(KoopmanError):  # a constant stretch has no density
            densities.append(_placed(model.density(), place))
    if not densities:
        raise KoopmanError("no window of the record varies; choose a longer one")
    return pd.concat(tables, ignore_index=True), pd.concat(densities, ignore_index=True)


def _placed(table: pd.DataFrame, place: dict[str, Any]) -> pd.DataFrame:
    return table.assign(**place)[[*place, *table]]
