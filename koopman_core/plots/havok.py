"""Figures of the study of HAVOK."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from koopman_core.plots.style import BLACK, DIVERGING, GREY, SKY, VERMILION, new_figure


def matrix(linear: np.ndarray, gain: np.ndarray, band: pd.DataFrame) -> Figure:
    figure, (left, right) = new_figure(1, 2, size=(9, 3.8))
    entries, rows = np.column_stack([linear, gain]), len(gain)
    limit = np.abs(entries).max()
    image = left.imshow(
        entries, cmap=DIVERGING, vmin=-limit, vmax=limit, extent=(0.5, rows + 1.5, rows + 0.5, 0.5)
    )
    ticks = list(range(1, rows + 1, 2))
    left.axvline(rows + 0.5, color=BLACK, linewidth=0.8)
    left.set_xticks([*ticks, rows + 1], [*map(str, ticks), "$B$"])
    left.set(xlabel="Column of $A$", ylabel="Row", yticks=ticks)
    figure.colorbar(image, ax=left, label="Rate (per time unit)")
    right.plot(band.row, band.superdiagonal, "o", label="fitted")
    right.plot(band.row, 5 * band.row, color=GREY, linewidth=0.8, label="multiples of five")
    right.set(xlabel="Row", ylabel="Superdiagonal (per time unit)", xticks=ticks)
    right.legend(frameon=False)
    return figure


def attractor(coordinates: np.ndarray, active: np.ndarray) -> Figure:
    figure, axes = new_figure(1, 2, size=(9, 4))
    for column, panel in enumerate(axes, 1):
        across, up = coordinates[:, 0], coordinates[:, column]
        panel.plot(across, up, color=GREY, linewidth=0.4, label="nearly linear")
        panel.plot(across, np.where(active, up, np.nan), color=VERMILION, linewidth=1, label="forcing active")
        panel.set(xlabel="$v_1$", ylabel=f"$v_{column + 1}$")
        panel.ticklabel_format(scilimits=(0, 0), useMathText=True)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def forcing(traces: pd.DataFrame, standardised: np.ndarray) -> Figure:
    figure, (record, force, spread) = new_figure(3, size=(9, 7.5))
    record.plot(traces.unforced, color=GREY, linewidth=0.6, label="without forcing")
    record.plot(traces.truth, color=BLACK, linewidth=1, label="record")
    record.plot(traces.replay, "--", color=SKY, label="replay")
    record.set(xlabel="Time", ylabel="$x$")
    record.legend(ncols=3, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    force.sharex(record)
    force.plot(traces.forcing, color=GREY, linewidth=0.8)
    force.plot(traces.forcing.where(traces.active), color=VERMILION, linewidth=0.8, label="active")
    force.set(xlabel="Time", ylabel="Forcing")
    force.legend(frameon=False)
    density, edges, _ = spread.hist(standardised, 121, density=True, log=True, label="forcing")
    grid = np.linspace(edges[0], edges[-1], 400)
    spread.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=BLACK, linewidth=1, label="Gaussian")
    spread.set(
        xlabel="Forcing (standard deviations)", ylabel="Density", ylim=(density[density > 0].min() / 2, 5)
    )
    spread.legend(frameon=False)
    return figure
