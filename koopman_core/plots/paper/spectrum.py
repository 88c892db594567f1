"""Each kernel's eigenvalues, with those that the record verifies."""

import pandas as pd
from matplotlib.figure import Figure

from koopman_core.plots.model_spectrum import draw_eigenvalues
from koopman_core.plots.style import new_figure


def verified_spectra(spectrum: pd.DataFrame) -> Figure:
    """A panel for each `kernel` of the eigenvalues `real` ± i `imag`, coloured where `verified`."""
    figure, axes = new_figure(1, 2, (9, 4.2), sharex=True, sharey=True)
    for panel, (kernel, rows) in zip(axes, spectrum.groupby("kernel", sort=False), strict=True):
        draw_eigenvalues(panel, rows)
        panel.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), title=f"{str(kernel).capitalize()}, median σ")
        panel.label_outer()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
