"""From a command's results to the arrays that its `--plot` shows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from koopman_core.io.preview import Preview
from koopman_core.plots.user import MOST_POINTS, forecast_figure, liveliest, reconstruction_figure
from koopman_core.series.clock import Clock


def draw_reconstruction(preview: Preview, clock: Clock) -> Figure:
    values, std, filled = (preview.values[suffix] for suffix in ("", "_std", "_filled"))
    times, label = _axis(preview.times, clock, preview.layout.time_name)
    order = np.argsort(times)
    return reconstruction_figure(
        times[order], label, values[order], std[order], filled[order] == 1, preview.labels()
    )


def draw_forecast(preview: Preview, model: Any) -> Figure:
    states, clock, name = model.states, model.frame.clock, preview.layout.time_name
    recent = states.steps > states.steps[-1] - np.clip(3 * len(preview.times), 100, MOST_POINTS)
    rows = np.flatnonzero((states.run == states.run[-1]) & recent)
    memory = model.dynamics.memory
    if len(states) <= 2 * memory + 2:  # a saved model, which keeps only the two ends of its record
        rows = rows[-memory:]
    shown, labels = liveliest(preview.values[""]), preview.labels()
    record = model.frame.basis.lift(states.values[rows])
    past = np.hstack([record.read(slice(sensor, sensor + 1)).real for sensor in preview.sensors[shown]])
    times, label = _axis(preview.times, clock, name)
    past_times, _ = _axis(clock.step_labels(states.steps[rows]), clock, name)
    return forecast_figure(
        past_times, past, times, preview.values[""][:, shown], label, [labels[n] for n in shown]
    )


def _axis(labels: np.ndarray, clock: Clock, name: str) -> tuple[np.ndarray, str]:
    if labels.dtype.kind == "M":
        return labels, name
    since = f" since {clock.origin}" if clock.origin else ""
    return clock.numbers(labels), f"{name} ({clock.unit}{since})" if clock.unit and clock.unit not in name[
        1:
    ] else name
