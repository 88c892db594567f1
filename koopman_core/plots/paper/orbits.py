"""Trajectories in state space."""

from itertools import combinations

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from koopman_core.plots.paper.fields import titled_estimates
from koopman_core.plots.paper.labels import error_label, fit_label
from koopman_core.plots.style import BLACK, BLUE, GREY, KERNEL_COLORS, new_figure

FAINT = "0.85"


def attractor(states: np.ndarray) -> Figure:
    """A (time, 3) trajectory and its three projections."""
    figure = Figure(figsize=(8.6, 7), dpi=130, layout="constrained")
    space = figure.add_subplot(2, 2, 1, projection="3d", xlabel="x", ylabel="y", zlabel="z")
    space.plot(*states.T, color=BLUE, linewidth=0.35)
    space.set_box_aspect(None, zoom=0.92)
    for place, (across, up) in enumerate(combinations(range(3), 2), 2):
        plane = figure.add_subplot(2, 2, place, xlabel="xyz"[across], ylabel="xyz"[up])
        plane.plot(states[:, across], states[:, up], color=BLUE, linewidth=0.35)
    return figure


def phase_portraits(states: np.ndarray, given: np.ndarray, shown: xr.Dataset) -> Figure:
    """A planar trajectory, the given states up to the shown one, and each fit's replay of those."""
    figure, axes = new_figure(3, 2, (8.6, 9.4), sharex=True, sharey=True)
    for panel in axes.flat:
        panel.plot(*states.T, color=FAINT, linewidth=1.5, zorder=0)
        panel.set(xlabel="x", ylabel="y", xlim=panel.get_xlim(), ylim=panel.get_ylim())
        panel.label_outer()
    actual, shuffled, *panels = axes.flat
    number = shown.attrs["shown"]
    ring = {"marker": "o", "linestyle": "", "markersize": 12, "fillstyle": "none", "color": BLACK}
    actual.plot(*states.T, color=GREY)
    actual.plot(*shown["true"].values, **ring)
    actual.set_title(f"Trajectory, with true snapshot {number}", fontsize=10)
    shuffled.plot(*given.T, ".", color=GREY)
    shuffled.plot(*shown["given"].values, **ring)
    shuffled.set_title(f"The first {number} states after the shuffle", fontsize=10)
    for index, panel in enumerate(panels):
        fit = shown.isel(fit=index)
        color, replay = KERNEL_COLORS[fit["kernel"].item()], fit.sel(reading="replay")
        marks = [
            *panel.plot(*shown["given"].values, **ring),
            *panel.plot(*fit["path"].values.T, ".", color=color),
            *panel.plot(*replay["estimate"].values, "X", color=color, markersize=10, markeredgecolor="white"),
            *panel.plot(*fit["estimate"].sel(reading="mode").values, "+", color=color, markersize=10),
        ]
        panel.set_title(f"{fit_label(fit)}: replay {error_label(replay)}", fontsize=10)
    names = [f"Snapshot {number}", f"Replay of 1 to {number}", f"Replay of {number}", "Scaled mode"]
    figure.legend(marks, names, loc="outside lower center", ncols=4, frameon=False)
    return figure


def snapshot_orbits(states: np.ndarray, shown: xr.Dataset, entries: np.ndarray, plane: str) -> Figure:
    """A column of a reshaped trajectory and its estimates, each as the piece of orbit that it holds.

    `entries` is (time, 3): where each whole state lies in the column. `plane` is a pair such as "xz".
    """
    figure, axes = new_figure(2, 5, (13.5, 6), sharex=True, sharey=True)
    components = ["xyz".index(name) for name in plane]
    axes[1, 0].set_visible(False)
    pieces = [(f"Actual column {shown.attrs['shown']}", shown["given"]), *titled_estimates(shown)]
    background = states[:: -(-len(states) // 20_000), components]
    for panel in axes.flat:
        panel.plot(*background.T, color=FAINT, linewidth=0.4)
        panel.set(xlabel=plane[0], ylabel=plane[1], xlim=panel.get_xlim(), ylim=panel.get_ylim())
    for panel, (title, values) in zip([axes[0, 0], *axes[:, 1:].flat], pieces, strict=True):
        color = KERNEL_COLORS[values["kernel"].item()] if "kernel" in values.coords else BLACK
        panel.plot(*values.values[entries[:, components]].clip(-1e6, 1e6).T, color=color, linewidth=1.1)
        panel.set_title(title.replace(": ", "\n"), fontsize=10)
        panel.tick_params(labelbottom=True, labelleft=True)
    return figure
