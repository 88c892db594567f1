"""A record with gaps in, the whole record out, with a standard deviation and a flag for each value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.reconstruction.absent import fill_absent
from koopman_core.reconstruction.amounts import amount_sensors
from koopman_core.reconstruction.candidates import check_method
from koopman_core.reconstruction.schedule import make_schedule
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.build import as_series
from koopman_core.series.layout import Output, Variable
from koopman_core.series.series import Series
from koopman_core.series.snapshots import Snapshots
from koopman_core.series.spill import Spill

SETTINGS = ("kernel", "bandwidth", "centers", "dictionary", "degree", "tolerance", "rank", "delays")


def _std_attrs(variable: Variable) -> dict[str, Any]:
    units = {"units": variable.attrs["units"]} if "units" in variable.attrs else {}
    return {"long_name": f"standard deviation of {variable.name}; 0 where it was observed", **units}


OUTPUTS = [
    Output(""),
    Output("_std", lambda dtype: np.finfo(dtype).dtype, _std_attrs),
    Output(
        "_filled", lambda _: bool, lambda variable: {"long_name": f"whether {variable.name} was filled in"}
    ),
]


@dataclass(frozen=True)
class Reconstruction:
    result: BlockedDataset
    summary: list[str]


@dataclass(frozen=True)
class FilledHoles:
    fill: Callable[[slice], tuple[np.ndarray, ...]]  # values and standard deviations
    summary: list[str]
    errors: dict[str, float]  # of each estimator, on entries hidden like the holes

    @classmethod
    def fitted(cls, series: Series, seed: int) -> "FilledHoles":
        from koopman_core.reconstruction.holes import fit_holes

        holes, stored = fit_holes(series, seed), series.snapshots
        return cls(holes.fill if stored.in_memory else Spill(holes.fill, stored), holes.summary, holes.errors)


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
    result = plan_reconstruction(series, method=method, step=step, at=at, seed=seed, **settings).result
    if getattr(data, "chunks", None):
        from koopman_core.series.lazy import as_dask

        return as_dask(result, series.layout)
    return result.load()


def plan_reconstruction(
    series: Series, *, method: str = "auto", step: Any = None, at: Any = None, seed: int = 0, **settings: Any
) -> Reconstruction:
    """Fit and validate now; the values themselves are computed as the result is written."""
    settings = {name: value for name, value in settings.items() if value is not None}
    check_method(method, settings)
    schedule = make_schedule(series, step, at)
    observed = series.coverage.rows
    complete, holes = completed(series, seed)
    source = np.where(
        (schedule.source >= 0) & observed[schedule.source], np.cumsum(observed)[schedule.source] - 1, -1
    )
    absent = np.flatnonzero(source < 0)
    between = (
        fill_absent(complete, schedule.moments.subset(absent), method, seed, settings)
        if len(absent)
        else None
    )
    summary = schedule.summary([*(holes.summary if holes else []), *(between.summary if between else [])])
    live, stored, order = series.coverage.sensors, series.subset(observed).snapshots, source.clip(0)

    def compute(columns: slice) -> list[np.ndarray]:
        block, hole_std = holes.fill(columns) if holes else (stored.read(columns), None)
        values = block[order]
        std = np.zeros(values.shape, values.real.dtype) if hole_std is None else hole_std[order]
        filled = np.isnan(stored.read(columns))[order] if holes else np.zeros(values.shape, bool)
        if between is not None:
            values[absent], std[absent] = between.values(block, columns), between.std(block, columns)
            filled[absent] = True
            constant = np.flatnonzero(block[0] == block[-1])
            constant = constant[(block[:, constant] == block[0, constant]).all(axis=0)]
            values[:, constant], std[:, constant] = block[0, constant], 0
            amounts = amount_sensors(block)
            values[:, amounts] = np.maximum(values[:, amounts], 0)
        never = ~live[columns]
        if never.any():
            std[:, never], filled[:, never] = np.nan, False
        return [values, std, filled]

    blocks = stored.blocks(len(source))
    result = series.layout.blocked(schedule.rows, schedule.row_dims, OUTPUTS, compute, blocks)
    skeleton = result.skeleton.assign_attrs(reconstruction=" ".join(summary))
    return Reconstruction(replace(result, skeleton=skeleton), summary)


def with_holes_filled(series: Series, seed: int = 0) -> Series:
    """The record with every snapshot either complete or left out, as the methods need it."""
    return completed(series, seed)[0] if series.coverage.holes else series


def completed(series: Series, seed: int) -> tuple[Series, FilledHoles | None]:
    coverage = series.coverage
    observed = series.subset(coverage.rows)
    if not coverage.holes:
        return observed, None
    holes = FilledHoles.fitted(observed, seed)
    filled = replace(observed.snapshots, read=lambda columns: holes.fill(columns)[0], in_memory=False)
    if observed.snapshots.in_memory:
        filled = Snapshots.of(filled.load())
    return observed.with_snapshots(filled, replace(observed.coverage, holes=0)), holes
