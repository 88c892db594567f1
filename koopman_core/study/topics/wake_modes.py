"""The cylinder wake's verified modes."""

import xarray as xr

from koopman_core.methods.resdmd import ResDMD
from koopman_core.plots.spectra import plot_wake_modes
from koopman_core.study.findings import Findings

LISTED, DRAWN = 10, 4


def run(quick: bool, wake: xr.DataArray) -> Findings:
    """`wake` is (time, y, x). The quick run differs only in being given a smaller one."""
    model = ResDMD(kernel="laplacian").fit(wake)
    spectrum = model.spectrum_table()
    passed = spectrum[spectrum.verified]
    strongest = passed[passed.frequency > 0].head(LISTED).sort_values("frequency")
    table = strongest[["frequency", "growth_rate", "amplitude", "residual"]]
    title = "The wake's verified modes"
    summary = f"With the Laplacian kernel, {len(passed)} of the spectrum's {len(spectrum)} rows are verified."
    if table.empty:
        return Findings(title, f"{summary} None of them oscillates.")
    shedding = table.frequency[table.amplitude.idxmax()]
    table = table.assign(harmonic=table.frequency / shedding)
    drawn = table.head(DRAWN)
    return Findings(
        title=title,
        summary=(
            f"{summary} The strongest oscillation has Strouhal number {shedding:.4f}. As multiples of that, "
            f"the {len(table)} strongest lie within "
            f"{(table.harmonic - table.harmonic.round()).abs().max():.0e} of whole numbers."
        ),
        tables={"wake_verified_modes": table.reset_index(drop=True)},
        figures={
            "wake_modes": plot_wake_modes(
                model.modes.isel(mode=spectrum["mode"][drawn.index].to_numpy()).real, drawn
            )
        },
        captions={
            "wake_verified_modes": (
                "The strongest verified oscillations. Frequency and growth rate are in U/D; the harmonic is "
                "the frequency over that of shedding."
            ),
            "wake_modes": "The real part of the lowest verified modes of vorticity, each on its own scale.",
        },
    )
