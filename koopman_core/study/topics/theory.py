"""The main paper's theory, checked by computation."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from koopman_core.plots.theory import plot_theory
from koopman_core.study.findings import Findings
from koopman_core.study.theory.checks import all_checks, scalar_mode_difference
from koopman_core.study.theory.composition import AffineMap, pi_z
from koopman_core.study.theory.differences import printed_difference_bounds, spectral_difference
from koopman_core.study.theory.space import laplacian_norm, norm_bound
from koopman_core.study.theory.verdict import CONFIRMED, FAILS, HOLDS, INCONCLUSIVE

COLUMNS = ["statement", "quantity", "relation", "printed", "computed", "derived", "verdict"]


def run(quick: bool) -> Findings:
    """The checks take under a second, so the quick run is the same."""
    table = pd.DataFrame([asdict(check) | {"verdict": check.verdict} for check in all_checks()])[COLUMNS]
    count = table["verdict"].tolist().count
    return Findings(
        title="The paper's theory, checked by computation",
        summary=(
            f"Of {len(table)} checks, {count(HOLDS)} agree with the paper, {count(FAILS)} do not, "
            f"{count(CONFIRMED)} confirm a correction or remark, and {count(INCONCLUSIVE)} are inconclusive. "
            "The cases were chosen to probe doubtful statements, so these counts do not grade the paper. "
            "The errata page of the manual gives the derivations."
        ),
        tables={"theory_checks": table},
        figures={"theory_curves": plot_theory(_norms(), _ratios(), _operator_gaps(), _mode_gaps())},
        captions={
            "theory_checks": (
                "The paper states that each quantity stands in this relation to the printed value, which "
                "is blank where it gives none. The computed and derived values come from independent routes, "
                "and a verdict is given only where they agree. σ=1 unless stated."
            ),
            "theory_curves": (
                "(a) The Laplacian kernel's norm for D=2, with the printed and corrected bounds. (b) Π_z for "
                "three compact operators, D=1. (c) The difference between the operators of a rotation "
                "and of φ=0.9z on g=z, with the printed bounds. (d) Mode difference for φ=0.5x, ζ=x and "
                "x₀=1, which the paper gives as zero. σ=1 throughout."
            ),
        },
    )


def _norms() -> pd.DataFrame:
    distances = np.linspace(0, 1.5, 16)
    rows = [(laplacian_norm(x, 2), norm_bound(x, 2, as_printed=True), norm_bound(x, 2)) for x in distances]
    return pd.DataFrame(rows, distances, ["computed", "printed bound", "corrected bound"])


def _ratios() -> pd.DataFrame:
    radii = np.linspace(0, 20, 81)
    return pd.DataFrame(
        {f"φ = {a}z": pi_z(AffineMap.scaling(a), radii[:, None]) for a in (0.2, 0.5, 0.8)}, radii
    )


def _operator_gaps() -> pd.DataFrame:
    angles = np.linspace(0, np.pi, 61)
    low, high = printed_difference_bounds(np.array([[0.9]]))
    gaps = [spectral_difference(np.array([0, 1]), angle, 0.9) for angle in angles]
    return pd.DataFrame({"computed": gaps, "printed upper bound": high, "printed lower bound": low}, angles)


def _mode_gaps() -> pd.DataFrame:
    return pd.DataFrame(
        {f"F = {a}x": [scalar_mode_difference(a, m) for m in range(21)] for a in (0.9, 0.7, 0.5)}
    )
