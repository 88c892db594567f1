"""Spurious eigenvalues of the Gauss map, told from sound ones by their residuals."""

import numpy as np
import pandas as pd

from koopman_core.methods.model import Model
from koopman_core.methods.resdmd import ResDMD
from koopman_core.plots.spectra import plot_pseudospectrum
from koopman_core.spectra.pseudospectra import pseudospectrum
from koopman_core.study.findings import Findings

FUNCTIONS, NODES = 40, 100


def fit_gauss_map() -> Model:
    """x → exp(−2x²) − 1 − e⁻² on [−1, 0], with Legendre polynomials and Gauss quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    x = (nodes[:, None] - 1) / 2
    method = ResDMD(dictionary="legendre", degree=FUNCTIONS - 1)
    return method.fit_pairs(x, np.exp(-2 * x**2) - 1 - np.exp(-2), weights / 2)


def run(quick: bool) -> Findings:
    model = fit_gauss_map()
    columns = {"real": model.eigenvalues.real, "imag": model.eigenvalues.imag, "residual": model.residuals}
    table = pd.DataFrame(columns).sort_values(["real", "imag"], ignore_index=True)
    axis = np.linspace(-1.5, 1.5, 25 if quick else 81)
    upper = pseudospectrum(model, axis + 1j * axis[len(axis) // 2 :, None])
    least = np.concatenate([upper[:0:-1], upper])  # a real operator's pseudospectrum is symmetric
    return Findings(
        title="Spurious eigenvalues of the Gauss map",
        summary=(
            f"EDMD with {FUNCTIONS} Legendre polynomials on {NODES} Gauss nodes returns {len(table)} "
            f"eigenvalues. {(table.residual < 0.01).sum()} have a residual below 0.01. "
            f"{(table.residual > 0.1).sum()} have one above 0.1: they come from cutting the dictionary off, "
            "and the data do not support them."
        ),
        tables={"gauss_map_eigenvalues": table},
        figures={"gauss_map_pseudospectrum": plot_pseudospectrum(axis, least, table)},
        captions={
            "gauss_map_eigenvalues": "Each eigenvalue with its residual ‖g∘F − λg‖/‖g‖, by Gauss quadrature.",
            "gauss_map_pseudospectrum": (
                "The map x → exp(−2x²) − 1 − e⁻² on [−1, 0]. Left: eigenvalues, coloured by residual. "
                "Right: the least residual of any function in the dictionary at each point; dots are the "
                "eigenvalues with a residual below 0.01, and crosses the others."
            ),
        },
    )
