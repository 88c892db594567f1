"""Figures of the study of convolutional coordinates."""

import pandas as pd
from matplotlib.figure import Figure

from koopman_core.plots.style import BLACK, GREY, PALETTE, new_figure


def crowding(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(1, 2, sharey=True)
    for panel, (delays, rows) in zip(axes, table.groupby("delays"), strict=True):
        for marker, (route, line) in zip("os^", rows.groupby("route"), strict=True):
            panel.loglog(line.frequency_gap, line.eigenvalue_error, marker=marker, label=route)
        panel.set(title=f"{delays} delays", xlabel="Gap in angular frequency")
    axes[0].set_ylabel("Eigenvalue error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def transient(paths: pd.DataFrame, record_end: float) -> Figure:
    names = paths.columns.drop("truth")
    figure, axes = new_figure(len(names), size=(9, 6), sharex=True, sharey=True)
    for panel, name, color in zip(axes, names, PALETTE, strict=False):
        panel.plot(paths["truth"], color=BLACK, linewidth=0.8, label="truth")
        panel.plot(paths[name], "--", color=color, label="free run")
        panel.axvline(record_end, color=GREY, linestyle=":", label="end of the fitted record")
        panel.set(title=name, ylabel="$x$", ylim=(-3, 3))
    axes[-1].set_xlabel("Time")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def against_rank(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(1, 2)
    for panel, column in zip(axes, ("forecast_error", "eigenvalue_error"), strict=True):
        for marker, (name, line) in zip("os", table.groupby("observables"), strict=True):
            panel.semilogy(line["rank"], line[column], marker=marker, label=name)
        panel.set(xlabel="Rank", ylabel=column.replace("_", " ").capitalize(), xticks=table["rank"].unique())
    axes[0].legend(frameon=False)
    return figure
