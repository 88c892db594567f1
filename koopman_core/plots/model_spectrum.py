"""What `koopman spectrum --plot` draws."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import LogNorm
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from koopman_core.errors import KoopmanError
from koopman_core.methods.model import Model
from koopman_core.plots.style import (
    BLACK,
    BLUE,
    DIVERGING,
    GREY,
    SEQUENTIAL,
    VERMILION,
    new_figure,
    plain_text,
)

MODES_DRAWN, MOST_CELLS = 3, 400  # the second along each side of a map


def spectrum_figure(model: Model, time_unit: str) -> Figure:
    """The density with the verified peaks, the eigenvalues, and the leading verified modes."""
    table, variable = model.spectrum_table(), model.frame.layout.variables[0]
    leading = table[table["verified"] & (table["kind"] != "mean")].head(MODES_DRAWN)
    leading = leading if variable.columns.stop > 1 else leading.head(0)
    figure = Figure(figsize=(11, 7 if len(leading) else 4.2), dpi=130, layout="constrained")
    heights = [3, 2] if len(leading) else [1]
    top, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    lines, plane = top.subplots(1, 2, width_ratios=(1.8, 1))
    _draw_density(lines, model, table, time_unit)
    draw_eigenvalues(plane, table, conjugates=np.isrealobj(model.states.values))
    plane.legend(loc="center", frameon=False, fontsize="small")
    if len(leading):
        modes = model.blocked_modes(leading["mode"].to_numpy()).load()[variable.name].transpose("mode", ...)
        panels = np.atleast_1d(below[0].subplots(1, len(leading)))
        for panel, mode, row in zip(panels, modes, leading.itertuples(), strict=True):
            _draw_mode(panel, mode.squeeze(drop=True))
            where = f"frequency {row.frequency:.4g}" if row.frequency else f"rate {row.growth_rate:.3g}"
            panel.set_title(f"{row.kind}, {where}, {row.share:.1%}", fontsize="medium")
    return figure


def draw_eigenvalues(panel: Any, table: pd.DataFrame, conjugates: bool = True) -> None:
    """The rows of a spectrum table beside the unit circle."""
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 361))
    panel.plot(circle.real, circle.imag, color=GREY, lw=0.7, zorder=0)
    for verified, colour, label in ((False, "0.7", "not verified"), (True, VERMILION, "verified")):
        rows = table[table["verified"] == verified]
        values = (rows["real"] + 1j * rows["imag"]).to_numpy()
        values = np.append(values, values.conj()) if conjugates else values
        panel.scatter(values.real, values.imag, 22 if verified else 10, colour, label=label, linewidths=0)
    panel.set(xlabel="Re λ", ylabel="Im λ", aspect="equal")


def _draw_density(panel: Any, model: Model, table: pd.DataFrame, time_unit: str) -> None:
    panel.set_xlabel(plain_text(f"frequency (cycles per {time_unit})"))
    try:
        density = model.density()
    except KoopmanError:
        panel.vlines(table["frequency"], 0, table["amplitude"], np.where(table["verified"], VERMILION, GREY))
        panel.set_ylabel("amplitude")
        return
    frequency, power = density["frequency"], density["power"]
    panel.fill_between(
        frequency, density["lower"], density["upper"], color=BLUE, alpha=0.2, lw=0, label="95% interval"
    )
    panel.plot(frequency, power, color=BLUE, lw=0.9, label="density")
    panel.plot(frequency, density["background"], "--", color=BLACK, lw=0.9, label="background")
    peaks = table["frequency"][table["verified"] & (table["frequency"] != 0)].abs()
    panel.plot(peaks, 1.6 * np.interp(peaks, frequency, power), "v", color=VERMILION, ms=5, label="verified")
    panel.set(xscale="log", yscale="log", ylabel="power spectral density")
    panel.tick_params("x", which="minor", labelbottom=False)
    panel.set_ylim(bottom=max(density["background"].min() / 5, 1e-14 * power.max()))
    panel.legend(frameon=False, fontsize="small")


def _draw_mode(panel: Any, mode: xr.DataArray) -> None:
    """A map of the real part, or both parts along a line. Of more dimensions, the liveliest slice."""
    mode = mode * np.exp(-1j * np.angle(mode.values.flat[np.nanargmax(np.abs(mode.values))]))
    while mode.ndim > 2:
        mode = mode[int(np.nansum(np.abs(mode.values).reshape(len(mode), -1) ** 2, axis=1).argmax())]
    axes = [
        mode[dim].values if mode[dim].dtype.kind in "fiu" else np.arange(mode.sizes[dim]) for dim in mode.dims
    ]
    if mode.ndim == 1:
        style = ".-" if mode.size < 40 else "-"
        panel.plot(axes[0], mode.values.real, style, color=BLUE, label="real")
        panel.plot(axes[0], mode.values.imag, style, color=VERMILION, lw=0.8, label="imaginary")
        panel.set_xlabel(plain_text(mode.dims[0]))
        panel.legend(frameon=False, fontsize="small")
        return
    if str(mode.dims[0]).lower() in ("x", "lon", "longitude"):
        mode, axes = mode.T, axes[::-1]
    rows, columns = (slice(None, None, -(-size // MOST_CELLS)) for size in mode.shape)
    limit = np.nanquantile(np.abs(mode.values), 0.998)
    panel.pcolormesh(
        axes[1][columns], axes[0][rows], mode.values.real[rows, columns],
        cmap=DIVERGING, vmin=-limit, vmax=limit, shading="nearest", rasterized=True,
    )  # fmt: skip
    panel.set(xlabel=plain_text(mode.dims[1]), ylabel=plain_text(mode.dims[0]), facecolor="0.85")


def drift_figure(table: pd.DataFrame, densities: pd.DataFrame, time_unit: str) -> Figure:
    """Each stretch's density as a column of colour, under its verified oscillations."""
    figure, panel = new_figure(size=(10, 4.6))
    when = (
        "time"
        if densities["time"].dtype.kind in "fiuM" and densities["time"].is_monotonic_increasing
        else "window"
    )
    stretches = [rows for _, rows in densities.groupby("window")]
    frequency = stretches[0]["frequency"]
    power = np.transpose([np.interp(frequency, rows["frequency"], rows["power"]) for rows in stretches])
    image = panel.pcolormesh(
        np.array([rows[when].to_numpy()[0] for rows in stretches]), frequency, power, cmap=SEQUENTIAL,
        norm=LogNorm(max(power.min(), 1e-6 * power.max()), power.max()), shading="nearest", rasterized=True,
    )  # fmt: skip
    peaks = table[table["verified"] & (table["frequency"] != 0)]
    panel.scatter(peaks[when], peaks["frequency"].abs(), 18, VERMILION, edgecolors="white", label="verified")
    if densities[when].dtype.kind == "M":
        panel.xaxis.set_major_formatter(ConciseDateFormatter(panel.xaxis.get_major_locator()))
    panel.set(xlabel=when, ylabel=plain_text(f"frequency (cycles per {time_unit})"))
    panel.legend(loc="upper right")
    figure.colorbar(image, ax=panel, label="power spectral density")
    return figure
