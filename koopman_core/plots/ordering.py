"""Shuffled snapshots as they were given, as they were put in order, and in their true order."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from koopman_core.plots.paper.fields import color_scale
from koopman_core.plots.style import new_figure, plain_text

MOST_COLUMNS = 300


def plot_orderings(records: Mapping[str, tuple[xr.DataArray, str, Sequence[np.ndarray]]]) -> Figure:
    """By name: a record with time first, the shape found, and its given, recovered and true rows."""
    figure, axes = new_figure(len(records), 3, (11, 2.5 * len(records) + 0.3), squeeze=False, sharey="row")
    for panels, (name, (data, shape, sequences)) in zip(axes, records.items(), strict=True):
        while data.ndim > 2:
            spread = data.var("time").sum(data.dims[2:])
            data = data[:, int(spread.values.argmax())]
        values, count = data.values.reshape(len(data), -1), len(sequences[0])
        titles = "given", f"recovered ({shape})", "true"
        for panel, title, rows in zip(panels, titles, sequences, strict=True):
            image = panel.imshow(
                values[rows[:: max(count // MOST_COLUMNS, 1)]].T,
                origin="lower",
                aspect="auto",
                interpolation="nearest",
                extent=(0, count, -0.5, values.shape[1] - 0.5),
                **color_scale(values),
            )
            panel.set(title=f"{plain_text(name)}: {title}", xlabel="column")
            panel.locator_params(integer=True, nbins=5)
        panels[0].set_ylabel("entry")
        figure.colorbar(image, ax=panels, pad=0.01)
    return figure
