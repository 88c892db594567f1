"""Heat maps: data matrices, maps, and a snapshot beside its estimates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from koopman_core.plots.paper.labels import axis_label, error_label, fit_label
from koopman_core.plots.style import DIVERGING, SEQUENTIAL, new_figure


def color_scale(values: np.ndarray) -> dict[str, Any]:
    """Centred on zero for values of both signs. A few extremes, as at a cylinder's wall, do not set it."""
    low, high = np.percentile(values, [1, 99])
    if low < -0.05 * high and high > -0.05 * low:
        return {"cmap": DIVERGING, "vmin": -max(-low, high), "vmax": max(-low, high)}
    return {"cmap": SEQUENTIAL, "vmin": values.min(), "vmax": values.max()}


def draw_field(panel: Axes, field: xr.DataArray, scale: dict[str, Any]) -> Any:
    """A 2-D array on its evenly spaced coordinates, the first of which runs upward."""
    rows, columns = (field[dim] for dim in field.dims)
    same_units = rows.attrs.get("units", "1")[:3] == columns.attrs.get("units", "")[:3] != "1"
    panel.set(xlabel=axis_label(columns), ylabel=axis_label(rows))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    extent = (*_edges(columns.values), *_edges(rows.values))
    # Clipping keeps a diverged estimate from overflowing the colour map.
    span = scale["vmax"] - scale["vmin"]
    values = field.values.clip(scale["vmin"] - span, scale["vmax"] + span)
    return panel.imshow(values, origin="lower", extent=extent, aspect=1 if same_units else "auto", **scale)


def fields_side_by_side(fields: Mapping[str, xr.DataArray]) -> Figure:
    """Fields by title, on the colour scale of the first."""
    figure, axes = new_figure(1, len(fields), (4.0 + 2.8 * len(fields), 4.0), squeeze=False, sharey=True)
    first = next(iter(fields.values()))
    scale = color_scale(first.values)
    for panel, (title, field) in zip(axes.flat, fields.items(), strict=True):
        image = draw_field(panel, field, scale)
        panel.set_title(title)
        panel.label_outer()
    _colorbar(figure, image, first, shrink=0.85)
    return figure


def snapshot_fields(shown: xr.Dataset, template: xr.DataArray, references: Mapping[str, str]) -> Figure:
    """The snapshot, then a row for each reading and bandwidth and a column for each kernel.

    `template` gives a snapshot's shape and labels, and `references` the titles of the first row's variables.
    """
    figure, axes = new_figure(5, 2, (8.6, 10.2), sharex=True, sharey=True)
    scale = color_scale(shown["given"].values)

    def draw(panel: Axes, values: xr.DataArray, title: str) -> Any:
        image = draw_field(panel, template.copy(data=values.values.reshape(template.shape)), scale)
        panel.set_title(title, fontsize=9.5)
        panel.label_outer()
        return image

    for panel, (name, title) in zip(axes[0], references.items(), strict=False):
        image = draw(panel, shown[name], title)
    for panel, (title, estimate) in zip(axes[1:].flat, titled_estimates(shown), strict=True):
        draw(panel, estimate, title)
    axes[0, 1].set_visible(len(references) > 1)
    _colorbar(figure, image, template, shrink=0.5)
    return figure


def titled_estimates(shown: xr.Dataset) -> list[tuple[str, xr.DataArray]]:
    names = {"mode": "Scaled mode", "replay": "Replay"}
    fits = [
        shown.sel(reading=reading).isel(fit=fit) for reading in names for fit in range(shown.sizes["fit"])
    ]
    return [
        (f"{names[fit['reading'].item()]}: {fit_label(fit)}\n{error_label(fit)}", fit["estimate"])
        for fit in fits
    ]


def _colorbar(figure: Figure, image: Any, field: xr.DataArray, shrink: float) -> None:
    figure.colorbar(image, ax=figure.axes, label=axis_label(field), extend="both", shrink=shrink, aspect=25)


def _edges(centres: np.ndarray) -> tuple[float, float]:
    half = (centres[-1] - centres[0]) / (len(centres) - 1) / 2 if len(centres) > 1 else 0.5
    return centres[0] - half, centres[-1] + half
