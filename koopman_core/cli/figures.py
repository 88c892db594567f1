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


def draw_forecast(preview: Preview, plan: Any) -> Figure:
    rows = plan.past_steps > plan.past_steps[-1] - np.clip(3 * len(preview.times), 100, MOST_POINTS)
    shown, labels, name = liveliest(preview.values[""]), preview.labels(), preview.layout.time_name
    past = np.hstack(
        [plan.past.read(slice(sensor, sensor + 1))[rows].real for sensor in preview.sensors[shown]]
    )
    times, label = _axis(preview.times, plan.clock, name)
    past_times, _ = _axis(plan.clock.step_labels(plan.past_steps[rows]), plan.clock, name)
    values, std = preview.values[""][:, shown], preview.values.get("_std", 0 * preview.values[""])[:, shown]
    return forecast_figure(past_times, past, times, values, std, label, [labels[n] for n in shown])


def _axis(labels: np.ndarray, clock: Clock, name: str) -> tuple[np.ndarray, str]:
    if labels.dtype.kind == "M":
        return labels, name
    since = f" since {clock.origin}" if clock.origin else ""
    return clock.numbers(labels), f"{name} ({clock.unit}{since})" if clock.unit and clock.unit not in name[
        1:
    ] else name
