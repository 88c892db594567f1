"""Spectral measures and pseudospectra on default grids, as the tables that the command line writes."""

import numpy as np
import pandas as pd

from koopman_core.methods.model import Model
from koopman_core.spectra.measures import spectral_measure
from koopman_core.spectra.pseudospectra import koopman_matrix_of, pseudospectrum

GRID_WORK = 2e10  # points times the cube of the rank


def measure_table(model: Model, smoothing: float) -> pd.DataFrame:
    """`density` is the mean square for each radian of `angle`, summed over the sensors."""
    angles = np.linspace(-np.pi, np.pi, 2 * int(np.clip(4 * np.pi / smoothing, 300, 5000)) + 1)
    density = spectral_measure(model, angles, smoothing=smoothing)
    return pd.DataFrame({"angle": angles, "frequency": angles / (2 * np.pi * model.dt), "density": density})


def pseudospectrum_table(model: Model) -> pd.DataFrame:
    """On a square around the unit circle, which is coarser for a larger model."""
    half = int(np.clip(np.sqrt(GRID_WORK / len(koopman_matrix_of(model).operator) ** 3) / 2, 6, 30))
    side = np.linspace(-1.2, 1.2, 2 * half + 1)
    points = (side + 1j * side[:, None]).ravel()
    return pd.DataFrame({"real": points.real, "imag": points.imag, "residual": pseudospectrum(model, points)})
