"""mpEDMD beside EDMD on a noisy rotation, which conserves energy."""

import numpy as np
import pandas as pd

from koopman_core.methods.edmd import EDMD
from koopman_core.methods.mpedmd import MpEDMD
from koopman_core.plots.spectra import plot_noise_comparison
from koopman_core.study.findings import Findings

ANGLE, NOISES, SHOWN_NOISE, STEPS = 1.0, (0.0, 0.1, 0.2, 0.3, 0.4, 0.5), 0.3, 50


def run(quick: bool) -> Findings:
    generator = np.random.default_rng(0)
    pairs = 5_000 if quick else 100_000
    clean = np.exp(1j * (generator.uniform(0, 2 * np.pi, (pairs, 1)) + np.array([0, ANGLE])[:, None, None]))
    noise = (generator.normal(size=clean.shape) + 1j * generator.normal(size=clean.shape)) / np.sqrt(2)
    rows, energies = [], pd.DataFrame(index=pd.RangeIndex(1, STEPS + 1, name="step"))
    for level in NOISES:
        for name, method in {"EDMD": EDMD, "mpEDMD": MpEDMD}.items():
            model = method(dictionary=np.asarray).fit_pairs(*(clean + level * noise))
            energy = np.abs(model.forecast(STEPS, start=np.ones(1, complex))[:, 0]) ** 2
            if level == SHOWN_NOISE:
                energies[name] = energy
            value = model.eigenvalues[0]
            rows.append(
                (name, level, abs(value), abs(np.angle(value) - ANGLE), model.residuals[0], energy[-1])
            )
    table = pd.DataFrame(
        rows, columns=["method", "noise", "modulus", "angle_error", "residual", "final_energy"]
    )
    shown = table[table.noise == SHOWN_NOISE].set_index("method")
    return Findings(
        title="Energy and eigenvalues under noise",
        summary=(
            f"With noise of standard deviation {SHOWN_NOISE}, EDMD shrinks a rotation's eigenvalue to "
            f"modulus {shown.modulus['EDMD']:.3f}, and its forecast keeps {shown.final_energy['EDMD']:.2%} "
            f"of the energy after {STEPS} steps. mpEDMD keeps {shown.final_energy['mpEDMD']:.0%}, with an "
            f"angle error of {shown.angle_error['mpEDMD']:.0e}. Its unit modulus is imposed, so it verifies "
            f"nothing: its residual, {shown.residual['mpEDMD']:.2f}, stands beside EDMD's "
            f"{shown.residual['EDMD']:.2f}."
        ),
        tables={"mpedmd_noise": table},
        figures={"mpedmd_energy": plot_noise_comparison(table, energies)},
        captions={
            "mpedmd_noise": (
                f"The observable exp(iθ) under θ → θ + 1, from {pairs:,} pairs with complex noise on both "
                f"sides. Residuals are held out; the final energy is that of a forecast of {STEPS} steps."
            ),
            "mpedmd_energy": (
                "Left: the eigenvalue's modulus against the noise s; least squares is expected to give 1/(1 "
                f"+ s²). Right: the energy of a forecast at s = {SHOWN_NOISE}, where the truth stays at 1."
            ),
        },
    )
