"""A record with gaps in, the whole record out, with a standard deviation and a flag for each value."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.methods.candidates import method_named
from koopman_core.methods.model import STD
from koopman_core.reconstruction.filling import fill
from koopman_core.reconstruction.schedule import make_schedule
from koopman_core.reconstruction.summary import describe
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.build import as_series
from koopman_core.series.layout import Output
from koopman_core.series.series import Series

SETTINGS = ("kernel", "bandwidth", "centers", "dictionary", "degree", "tolerance", "rank", "delays")

OUTPUTS = [
    Output(""),
    STD,
    Output(
        "_filled", lambda _: bool, lambda variable: {"long_name": f"whether {variable.name} was filled in"}
    ),
]


@dataclass(frozen=True)
class Reconstruction:
    result: BlockedDataset
    summary: list[str]


def reconstruct(
    data: Any,
    times: Any = None,
    *,
    method: str = "auto",
    step: Any = None,
    at: Any = None,
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Fill absent times and holes. For each variable NAME the result has NAME, NAME_std and NAME_filled.

    The times are the grid that the record lies on, unless `step` or `at` gives others. `options` are a
    method's settings and those of `as_series`. What was chosen is in the attribute "reconstruction".
    Chunked input gives a lazy result.
    """
    settings = {name: options.pop(name) for name in SETTINGS if name in options}
    series = as_series(data, times, **options)
    return finished(
        plan_reconstruction(series, method=method, step=step, at=at, seed=seed, **settings), data, series
    )


def finished(plan: Reconstruction, data: Any, series: Series) -> xr.Dataset:
    if getattr(data, "chunks", None):
        from koopman_core.series.lazy import as_dask

        return as_dask(plan.result, series.layout)
    return plan.result.load()


def plan_reconstruction(
    series: Series, *, method: str = "auto", step: Any = None, at: Any = None, seed: int = 0, **settings: Any
) -> Reconstruction:
    """Fit and validate now; the values themselves are computed as the result is written."""
    chosen = method_named(method, seed, settings)
    if method == "auto" and not chosen.blends:
        raise KoopmanError(
            "the method auto has no setting rank or delays here; leave it out, or choose a method"
        )
    schedule = make_schedule(series, step, at)
    observed = series.coverage.rows
    source = np.where(
        (schedule.source >= 0) & observed[schedule.source], np.cumsum(observed)[schedule.source] - 1, -1
    )
    absent = np.flatnonzero(source < 0)
    record = series.subset(observed)
    filling = fill(record, schedule.moments.subset(absent), chosen, seed)
    summary = describe(filling.reports, series.layout)
    if not summary and (len(absent) or series.coverage.holes):
        summary = ["Only constant sensors had values to fill."]
    summary = schedule.summary(summary)
    live, stored, order = series.coverage.sensors, record.snapshots, source.clip(0)

    def compute(columns: slice) -> list[np.ndarray]:
        block, hole_std, between, between_std = filling.block(columns)
        values = block[order]
        std = np.zeros(values.shape, values.real.dtype) if hole_std is None else hole_std[order]
        filled = (
            np.isnan(stored.read(columns))[order] if series.coverage.holes else np.zeros(values.shape, bool)
        )
        values[absent], std[absent], filled[absent] = between, between_std, True
        never = ~live[columns]
        if never.any():
            std[:, never], filled[:, never] = np.nan, False
        return [values, std, filled]

    blocks = stored.blocks(len(source))
    result = series.layout.blocked(schedule.rows, schedule.row_dims, OUTPUTS, compute, blocks)
    skeleton = result.skeleton.assign_attrs(reconstruction=" ".join(summary))
    return Reconstruction(replace(result, skeleton=skeleton), summary)
