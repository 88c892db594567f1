"""The two kernels, and their observables on a record."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from koopman_core.plots.paper.fields import color_scale, draw_field
from koopman_core.plots.paper.labels import axis_label
from koopman_core.plots.style import SEQUENTIAL, new_figure


def kernel_shapes(axis: np.ndarray, kernels: Mapping[str, np.ndarray]) -> Figure:
    """A surface and contours of each kernel's values k(x, 0) on the grid `axis` × `axis`."""
    figure = Figure(figsize=(8.6, 7), dpi=130, layout="constrained")
    x, y = np.meshgrid(axis, axis)
    for column, (name, values) in enumerate(kernels.items(), 1):
        surface = figure.add_subplot(2, 2, column, projection="3d")
        surface.plot_surface(x, y, values, cmap=SEQUENTIAL, vmin=0, vmax=1, rstride=1, cstride=1, linewidth=0)
        surface.set(xlabel="$x_1$", ylabel="$x_2$", zlabel="k(x, 0)", title=f"{name.capitalize()}, σ = 1")
        surface.set_box_aspect(None, zoom=0.88)
        plane = figure.add_subplot(2, 2, column + 2, xlabel="$x_1$", ylabel="$x_2$", aspect=1)
        contours = plane.contourf(x, y, values, np.linspace(0, 1, 11), cmap=SEQUENTIAL)
    figure.colorbar(contours, ax=figure.axes, label="k(x, 0)", shrink=0.6)
    return figure


def kernel_observables(data: xr.DataArray, observables: Mapping[str, xr.DataArray]) -> Figure:
    """A data matrix between the two kernels' observables."""
    figure, (left, middle, right) = new_figure(1, 3, (12, 3.5))
    figure.colorbar(draw_field(middle, data, color_scale(data.values)), ax=middle, label=axis_label(data))
    middle.set_title("Data")
    for panel, (name, values) in zip((left, right), observables.items(), strict=True):
        image = draw_field(panel, values, {"cmap": "cividis", "vmin": 0, "vmax": 1})
        figure.colorbar(image, ax=panel, label="kernel value")
        panel.set_title(f"{name.capitalize()} observables, σ = 1")
    return figure
