"""The snapshots after a record's end, each value with a standard deviation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.candidates import method_named, moves_in_steps
from koopman_core.methods.completion import completed
from koopman_core.methods.model import Model, labelled_forecast
from koopman_core.methods.outlook import Outlook, check_steps
from koopman_core.methods.preparation import (
    check_length,
    coordinates_for,
    last_step,
    outlook_of,
    works_on_sensors,
)
from koopman_core.reconstruction.api import SETTINGS, Reconstruction, finished
from koopman_core.reconstruction.summary import describe
from koopman_core.selection.folds import CONTEXT
from koopman_core.series.build import as_series
from koopman_core.series.clock import Clock
from koopman_core.series.coordinates import Coordinates
from koopman_core.series.layout import Layout
from koopman_core.series.series import Series
from koopman_core.series.snapshots import Snapshots


@dataclass(frozen=True)
class Forecast(Reconstruction):
    layout: Layout
    clock: Clock
    past: Snapshots  # the end of the record, to draw the forecast beside
    past_steps: np.ndarray


def forecast(
    data: Any, steps: int, times: Any = None, *, method: str = "auto", seed: int = 0, **options: Any
) -> xr.Dataset:
    """The `steps` snapshots after a record, or a fitted model's. Each variable NAME gives NAME and NAME_std.

    A record of several runs is continued from its last. `options` are a method's settings and those of
    `as_series`. What was chosen is in the attribute "forecast".
    """
    if isinstance(data, Model):
        return plan_model_forecast(data, steps).result.load()
    settings = {name: options.pop(name) for name in SETTINGS if name in options}
    chosen = method_named(method, seed, settings)
    if isinstance(chosen, Method) and chosen.needs_sensors():
        options = {"scale": "none", "weights": "none"} | options
    series = as_series(data, times, **options)
    return finished(plan_forecast(series, steps, chosen, seed), data, series)


def plan_forecast(series: Series, steps: int, method: Any, seed: int = 0) -> Forecast:
    check_steps(steps)
    if isinstance(method, Method) and not method.blends:
        return plan_model_forecast(method.fit(series), steps)
    if moves_in_steps(method) and not series.on_grid:
        raise KoopmanError(f"{method.name} needs evenly spaced times; use auto or optdmd")
    observed = series.subset(series.coverage.rows)
    check_length(observed)
    if works_on_sensors(observed, method):
        coordinates = Coordinates.of_sensors(observed)
    else:
        coordinates = coordinates_for(completed(observed, seed), method, forecasts=True)
    outlook, ahead = outlook_of(coordinates, method), series.clock.steps_after(last_step(series), steps)
    result = labelled_forecast(series.layout, series.clock.step_labels(ahead), outlook.forecast(ahead))
    return _described(Forecast(result, [], series.layout, series.clock, *outlook.past()), outlook, steps)


def plan_model_forecast(model: Model, steps: int) -> Forecast:
    frame, states = model.frame, model.states
    last = states.subset(
        states.stretches()[-1] if model.step_factor is not None else states.run == states.run[-1]
    )
    labels = frame.layout, frame.clock
    past = (
        model.outlook.past()
        if model.blends
        else (frame.basis.lift(last.values[-CONTEXT:]), last.steps[-CONTEXT:])
    )
    notes = [] if model.blends else [f"Method {model.method}.", *model.notes]
    try:
        outlook = model.outlook
    except KoopmanError as reason:
        return _noted(
            Forecast(model.blocked_forecast(steps), notes, *labels, *past), [f"No error bars: {reason}."]
        )
    return _described(
        Forecast(model.blocked_forecast(steps, with_std=True), notes, *labels, *past), outlook, steps
    )


def _described(plan: Forecast, outlook: Outlook, steps: int) -> Forecast:
    reports = [
        replace(report, wanted=steps * (report.wanted > 0)).in_sensors(outlook.coordinates)
        for report in outlook.forecaster.reports
    ]
    return _noted(plan, describe(reports, plan.layout))


def _noted(plan: Forecast, sentences: list[str]) -> Forecast:
    summary = [*plan.summary, *sentences]
    skeleton = plan.result.skeleton.assign_attrs(forecast=" ".join(summary))
    return replace(plan, result=replace(plan.result, skeleton=skeleton), summary=summary)
