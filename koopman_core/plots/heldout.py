"""Held-out error against the share of snapshots kept."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from koopman_core.plots.paper.labels import bandwidth_label
from koopman_core.plots.style import BLACK, GREEN, GREY, KERNEL_COLORS, ORANGE, PURPLE, VERMILION, new_figure

ERROR_RANGE = (1e-8, 1e2)
STYLES: dict[str, dict[str, Any]] = {
    "auto": {"color": BLACK, "marker": "*", "linewidth": 2, "markersize": 9, "zorder": 3},
    "mean": {"color": GREY, "marker": "_"},
    "linear": {"color": GREEN, "marker": "v"},
    "pchip": {"color": ORANGE, "marker": "^"},
    "cubic": {"color": PURPLE, "marker": "D"},
}


def error_against_share(summary: pd.DataFrame) -> Figure:
    """A panel for each `dataset`, and a line of `error` against `share` for each method."""
    datasets = summary.groupby("dataset", sort=False)
    figure, axes = new_figure(-(-(len(datasets) + 1) // 4), 4, squeeze=False)
    figure.set_size_inches(13, 3.4 * len(axes))
    for panel, (name, rows) in zip(axes.flat, datasets, strict=False):
        for _, line in rows.groupby(["method", "kernel", "bandwidth"], sort=False, dropna=False):
            line = line.sort_values("share")
            panel.semilogy(100 * line["share"], line["error"].clip(*ERROR_RANGE), **_style(line.iloc[0]))
        panel.set(xlabel="snapshots kept (%)", ylabel="relative error", xlim=(5, 100), title=name)
        panel.tick_params(which="minor", labelsize=8)
        if rows["source"].iloc[0] == "stand-in":
            panel.set_title(f"{name} (STAND-IN)", color=VERMILION, fontweight="bold")
    spare = axes.flat[len(datasets) :]
    for panel in spare:
        panel.set_axis_off()
    spare[0].legend(*axes[0, 0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure


def _style(row: pd.Series) -> dict[str, Any]:
    if row["method"] != "kedmd":
        return {"label": row["method"], "linewidth": 1, "markersize": 5} | STYLES[row["method"]]
    median = row["bandwidth"] == "median"
    return {
        "label": f"{row['kernel'].capitalize()}, {bandwidth_label(row['bandwidth'])}",
        "color": KERNEL_COLORS[row["kernel"]],
        "marker": "o" if row["kernel"] == "laplacian" else "s",
        "linestyle": "-" if median else ":",
        "fillstyle": "full" if median else "none",
    }
