"""Line plots: a snapshot's values with their element-wise error, and single sensors."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from koopman_core.plots.paper.labels import axis_label, bandwidth_label
from koopman_core.plots.style import KERNEL_COLORS, new_figure, plain_text

EWE_RANGE = (1e-12, 1e4)
# The Gaussian's lines are broken, so that the Laplacian's show through where both agree.
LINES: dict[tuple[str, str], dict[str, Any]] = {
    ("laplacian", "replay"): {"linewidth": 1.6, "markersize": 9},
    ("gaussian", "replay"): {"linewidth": 1.6, "dashes": (3, 2.5)},
    ("laplacian", "mode"): {"linewidth": 0.7, "markersize": 9, "fillstyle": "none"},
    ("gaussian", "mode"): {"linewidth": 1.1, "dashes": (1, 2), "fillstyle": "none"},
}


def values_and_errors(shown: xr.Dataset, position: xr.DataArray, quantity: str) -> Figure:
    """A row for each bandwidth: `estimate` beside `given` on the left, and `ewe` on the right."""
    rules = list(dict.fromkeys(shown["bandwidth"].values))
    figure, axes = new_figure(len(rules), 2, (10.5, 6.4), sharex=True, sharey="col")
    given = shown["given"].values
    margin = 0.25 * (np.ptp(given) or 1)
    marker = "o" if len(given) < 20 else ""
    for (values, errors), rule in zip(axes, rules, strict=True):
        values.plot(
            position, given, color="0.75", linewidth=4, marker=marker, markersize=12, label="Given snapshot"
        )
        for index in np.flatnonzero(shown["bandwidth"] == rule):
            for reading, name in [("replay", "replay"), ("mode", "scaled mode")]:
                fit = shown.isel(fit=index).sel(reading=reading)
                kernel = fit["kernel"].item()
                style = {"color": KERNEL_COLORS[kernel], "marker": marker, **LINES[kernel, reading]}
                estimate = fit["estimate"].clip(given.min() - 9 * margin, given.max() + 9 * margin)
                values.plot(position, estimate, label=f"{kernel.capitalize()}, {name}", **style)
                errors.semilogy(position, fit["ewe"].clip(*EWE_RANGE), **style)
        title = bandwidth_label(rule)
        values.set(
            ylabel=quantity, title=f"Values, {title}", ylim=(given.min() - margin, given.max() + margin)
        )
        errors.set(
            ylabel="EWE", title=f"Element-wise error, {title}", ylim=(EWE_RANGE[0] / 3, EWE_RANGE[1] * 3)
        )
    for panel in axes[-1]:
        panel.set_xlabel(axis_label(position))
        if marker:
            panel.set_xticks(position)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def sensor_histories(data: xr.DataArray) -> Figure:
    """Histograms and time series of the few sensors of (time, sensor) data."""
    figure, (counts, series) = new_figure(1, 2, (10, 3.6))
    names = [f"{str(data.dims[1]).capitalize()} {sensor}" for sensor in data[data.dims[1]].values]
    counts.hist(data.values, bins=14, label=names)
    counts.set(xlabel=axis_label(data), ylabel="count")
    counts.legend(frameon=False)
    series.plot(data["time"], data)
    series.set(xlabel=axis_label(data["time"]), ylabel=axis_label(data))
    return figure


def component_series(data: xr.DataArray) -> Figure:
    """Each component of a (time, component) trajectory against time."""
    figure, axes = new_figure(data.shape[1], 1, (10, 0.8 + 1.4 * data.shape[1]), sharex=True, squeeze=False)
    for panel, component in zip(axes.flat, data.T, strict=True):
        panel.plot(data["time"], component, linewidth=0.7)
        panel.set(ylabel=plain_text(component[data.dims[1]].item()), xmargin=0)
    axes[-1, 0].set_xlabel(axis_label(data["time"]))
    return figure
