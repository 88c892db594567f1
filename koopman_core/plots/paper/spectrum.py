"""Eigenvalues coloured by their residuals."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from koopman_core.plots.style import GREY, SEQUENTIAL, new_figure


def residual_spectra(spectrum: pd.DataFrame) -> Figure:
    """A panel for each `kernel` of the eigenvalues `real` + i `imag`, coloured by `residual`."""
    figure, axes = new_figure(1, 2, (9, 4.2), sharex=True, sharey=True)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 400))
    for panel, (kernel, rows) in zip(axes, spectrum.groupby("kernel", sort=False), strict=True):
        # The best verified go on top; a record too short to hold anything out has no residuals.
        rows = rows.fillna({"residual": 1}).sort_values("residual", ascending=False)
        panel.plot(circle.real, circle.imag, color=GREY, linewidth=0.7, zorder=0)
        colors = rows["residual"].clip(1e-3, 1)
        style = {"norm": LogNorm(1e-3, 1), "cmap": SEQUENTIAL, "edgecolors": "0.3", "linewidths": 0.3}
        points = panel.scatter(rows["real"], rows["imag"], 22, colors, **style)
        panel.set(xlabel="Re λ", ylabel="Im λ", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect=1)
        panel.set_title(f"{str(kernel).capitalize()}, median σ")
        panel.label_outer()
    figure.colorbar(points, ax=axes, label="held-out residual", extend="both", shrink=0.85)
    return figure
