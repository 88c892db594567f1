"""The paper's theorems beside computed values."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from koopman_core.plots.style import new_figure


def plot_theory(
    norms: pd.DataFrame, ratios: pd.DataFrame, operator_gaps: pd.DataFrame, mode_gaps: pd.DataFrame
) -> Figure:
    """One panel for each table, with a line for each column against the index."""
    panels = [
        (norms, "(a) Theorem 4.4: norm bound", r"$\|x\|$", "norm of the Laplacian kernel"),
        (ratios, "(b) Theorem 5.3: compactness", "$|z|$", r"$\Pi_z$"),
        (
            operator_gaps,
            "(c) Theorem 7.1: operator difference",
            "angle of rotation (rad)",
            r"$\|K_F\,g - K_\varphi\,g\|\ /\ \|g\|$",
        ),
        (mode_gaps, "(d) Theorem 7.3: mode difference", "step $m$", r"$\Delta^{(0,m)}$"),
    ]
    figure, axes = new_figure(2, 2)
    for panel, (curves, title, xlabel, ylabel) in zip(axes.flat, panels, strict=True):
        for name, style in zip(curves, ("-", "--", "-."), strict=True):
            panel.plot(curves[name], style, label=name)
        panel.set(title=title, xlabel=xlabel, ylabel=ylabel)
        panel.legend(frameon=False)
    axes[1, 1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[5]))
    return figure
