"""Words and marks that the paper's figures share."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from koopman_core.plots.style import VERMILION, plain_text

UNITS = {"degC": "°C", "degrees_north": "°N", "degrees_east": "°E"}


def axis_label(values: xr.DataArray) -> str:
    """Its name, with its unit unless it is dimensionless."""
    name, units = values.attrs.get("long_name", values.name), values.attrs.get("units", "1")
    return plain_text(name if units in ("1", "", name) else f"{name} ({UNITS.get(units, units)})")


def bandwidth_label(rule: object) -> str:
    return "median σ" if rule == "median" else f"σ = {rule}"


def fit_label(fit: xr.Dataset) -> str:
    return f"{fit['kernel'].item().capitalize()}, {bandwidth_label(fit['bandwidth'].item())}"


def error_label(fit: xr.Dataset) -> str:
    """The relative error, unless its digits are those of rounding and would differ between machines."""
    error = fit["error"].item()
    if fit["defective"]:
        return "defective eigenvectors"
    if not np.isfinite(error) or error > 10:
        return "diverged"
    return "error < 1e-8" if error < 1e-8 else f"error {error:.2g}"


def mark_stand_in(figure: Figure) -> None:
    figure.suptitle("STAND-IN: generated data, not measurements", color=VERMILION, fontweight="bold")
