"""koopman spectrum"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from koopman_core.cli import options

ROWS_SHOWN = 20


def _table_option(name: str, description: str) -> Callable:
    check = options.suffix_among(".csv", ".tsv")
    return click.option(name, type=options.FILE, metavar="OUT.csv", callback=check, help=description)


@click.command("spectrum", cls=options.DataCommand)
@options.table_option
@click.option(
    "--modes",
    type=options.FILE,
    metavar="OUT.nc",
    callback=options.suffix_among(".nc", ".h5", ".mat", ".npz", ".npy"),
    help="Write the modes, on the input's grid.",
)
@_table_option("--density", "Write the power at each frequency, its 95% interval and the background.")
@_table_option("--energies", "Write the energy of each spod mode at each frequency, with its 95% interval.")
@_table_option("--measure", "Write the spectral measure of a model with a Koopman matrix.")
@click.option("--smoothing", type=options.Positive(), default=0.05, help="The measure's width in radians.")
@_table_option("--pseudospectrum", "Write the least residual on a grid around the unit circle.")
@click.option("--window", type=options.COUNT, metavar="N", help="Fit each stretch of N snapshots by itself.")
@options.plot_option("the density, the eigenvalues and the leading modes")
@options.method_option()
@options.setting_options
@options.spectrum_settings
@options.record_options
def command(
    output: Path | None,
    modes: Path | None,
    density: Path | None,
    energies: Path | None,
    measure: Path | None,
    smoothing: float,
    pseudospectrum: Path | None,
    window: int | None,
    plot: Path | None,
    **given: Any,
) -> None:
    """Find the frequencies, growth rates and modes of a record or a saved model.

    Verified rows come first, by their share of the variance. Noise of any smooth colour has a verified
    oscillation in at most 5% of records.
    """
    from koopman_core.cli.job import job

    if window and (modes or energies or measure or pseudospectrum):
        raise click.UsageError("--window writes only -o, --density and --plot. Leave out the other outputs.")
    with job(given, [output, modes, density, energies, measure, pseudospectrum, plot]) as work:
        if window:
            _by_window(work, window, output, density, plot)
            return
        from koopman_core.spectra.tables import measure_table, pseudospectrum_table

        model = work.model()
        if energies and model.method != "spod":
            raise click.UsageError("--energies belongs to spectral POD. Add --method spod, or use --density.")
        work.show_table(model.spectrum_table(), output, ROWS_SHOWN)
        if modes:
            work.outputs.write(model.blocked_modes(), modes, work.source)
        if density:
            work.write_table(model.density(), density)
        if energies:
            work.write_table(model.energies().to_dataframe().reset_index(), energies)
        if measure:
            work.write_table(measure_table(model, smoothing), measure)
        if pseudospectrum:
            work.write_table(pseudospectrum_table(model), pseudospectrum)
        if plot:
            work.plot_spectrum(model, plot)


def _by_window(work: Any, window: int, output: Path | None, density: Path | None, plot: Path | None) -> None:
    from koopman_core.cli.job import time_unit
    from koopman_core.spectra.drift import windowed_spectra

    method, series = work.method_and_series()
    table, densities = windowed_spectra(series, window, method)
    unit = time_unit(series.clock.unit)
    click.echo(f"Fitted {table['window'].nunique()} windows. Frequencies are in cycles per {unit}.")
    work.show_table(table, output, ROWS_SHOWN)
    if density:
        work.write_table(densities, density)
    if plot:
        from koopman_core.plots.model_spectrum import drift_figure

        work.save_figure(drift_figure(table, densities, unit), plot)
