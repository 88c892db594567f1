"""Figures of the studies on residuals, pseudospectra, spectral measures and mpEDMD."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from koopman_core.plots.style import BLACK, BLUE, DIVERGING, GREY, SEQUENTIAL, VERMILION, new_figure


def plot_pseudospectrum(axis: np.ndarray, least: np.ndarray, spectrum: pd.DataFrame) -> Figure:
    """`least` is (imaginary, real) on `axis` both ways; `spectrum` has `real`, `imag` and `residual`."""
    figure, (left, right) = new_figure(1, 2, (9, 4.1), sharex=True, sharey=True)
    colours: dict[str, Any] = {"norm": LogNorm(1e-3, 1, clip=True), "cmap": SEQUENTIAL}
    points = left.scatter(spectrum["real"], spectrum["imag"], 30, spectrum["residual"].clip(1e-3), **colours)
    right.contourf(axis, axis, least.clip(1.001e-3, 0.999), np.logspace(-3, 0, 13), **colours)
    sound = spectrum["residual"] < 0.01
    right.plot(spectrum["real"][sound], spectrum["imag"][sound], "o", color="white", mec=BLACK, ms=4, mew=0.5)
    right.plot(spectrum["real"][~sound], spectrum["imag"][~sound], "x", color=VERMILION, ms=5)
    for panel, title in ((left, "Eigenvalues"), (right, "Pseudospectrum")):
        panel.add_patch(Circle((0, 0), 1, fill=False, color=GREY, lw=0.8))
        panel.set(xlabel="Re λ", ylabel="Im λ", aspect="equal", title=title)
        panel.label_outer()
    figure.colorbar(points, ax=(left, right), label="residual", extend="both", shrink=0.85)
    return figure


def plot_measures(errors: pd.DataFrame, pendulum: pd.DataFrame) -> Figure:
    """Error against `smoothing` for each `order`, and the pendulum's densities against `angle`."""
    figure, (left, right) = new_figure(1, 2, (10, 3.8), width_ratios=(1, 1.3))
    for (order, rows), marker in zip(errors.groupby("order"), "osD^vP", strict=True):
        left.loglog(rows["smoothing"], rows["error"], marker=marker, ms=4, label=f"order {order}")
    widths = errors["smoothing"].unique()
    left.set_xticks(widths, [f"{width:g}" for width in widths])
    left.set_xticks([], minor=True)
    left.set(
        xlabel="smoothing width ε (radians)", ylabel="largest error in the density", title="Shift operator"
    )
    left.legend(ncols=2, frameon=False, fontsize="small")
    right.plot(pendulum["angle"], pendulum["order 1"], color=BLUE, label="order 1")
    right.plot(pendulum["angle"], pendulum["order 4"], color=VERMILION, label="order 4")
    right.plot(
        pendulum["angle"][::8], pendulum["reference"][::8], ".", color=BLACK, ms=4, label="reference, order 1"
    )
    right.set(xlabel="angle θ (radians per step)", ylabel="density (per radian)", title="Pendulum")
    right.legend(frameon=False, fontsize="small")
    return figure


def plot_noise_comparison(table: pd.DataFrame, energies: pd.DataFrame) -> Figure:
    """`modulus` against `noise` for each `method`, and a column of forecast energies for each."""
    figure, (left, right) = new_figure(1, 2)
    for (method, rows), marker in zip(table.groupby("method"), "os", strict=True):
        left.plot(rows["noise"], rows["modulus"], marker=marker, label=method)
        right.plot(energies[method], marker=marker, markevery=7)
    left.set(xlabel="noise standard deviation s", ylabel="|λ|")
    right.set(xlabel="forecast step", ylabel="energy, relative to the start")
    left.legend(frameon=False)
    return figure


def plot_wake_modes(modes: xr.DataArray, table: pd.DataFrame) -> Figure:
    """Real (mode, y, x) fields, each titled from its row's `frequency` and `residual`."""
    figure, axes = new_figure(2, 2, (10.5, 4.6), sharex=True, sharey=True)
    for panel, mode, row in zip(axes.flat, modes, table.itertuples(), strict=False):
        limit = float(np.nanquantile(np.abs(mode), 0.998))
        image = panel.pcolormesh(
            mode["x"], mode["y"], mode, cmap=DIVERGING, vmin=-limit, vmax=limit, rasterized=True
        )
        panel.add_patch(Circle((0, 0), 0.5, color=GREY))
        panel.set(xlabel="x/D", ylabel="y/D", aspect="equal")
        panel.set_title(f"St = {row.frequency:.4f}, residual {row.residual:.1e}", fontsize="medium")
        panel.label_outer()
        figure.colorbar(image, ax=panel, label="vorticity (U/D)", shrink=0.85, extend="both")
    for panel in axes.flat[len(table) :]:
        panel.set_visible(False)
    return figure
