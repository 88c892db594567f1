"""koopman spectrum"""

from pathlib import Path
from typing import Any

import click

from koopman_core.cli import options

ROWS_SHOWN = 20


@click.command("spectrum", cls=options.DataCommand)
@options.table_option
@click.option(
    "--modes",
    type=options.FILE,
    metavar="OUT.nc",
    callback=options.suffix_among(".nc", ".h5", ".zarr", ".mat", ".npz", ".npy"),
    help="Write the modes, on the input's grid.",
)
@options.plot_option("the spectrum, coloured by residual")
@options.method_option()
@options.setting_options
@options.record_options
def command(output: Path | None, modes: Path | None, plot: Path | None, **given: Any) -> None:
    """Find the frequencies, growth rates and modes of a record or a saved model, strongest first.

    The residual is measured on held-out snapshots: near 0 an eigenvalue is verified, and noise gives about 1.
    """
    from koopman_core.cli.job import job
    from koopman_core.io.formats import format_of

    if modes:
        format_of(modes)
    with job(given, [output, modes, plot]) as work:
        model = work.model()
        work.show_table(model.spectrum_table(), output, ROWS_SHOWN)
        if modes:
            work.outputs.write(model.blocked_modes(), modes, work.source)
        if plot:
            work.plot_spectrum(model, plot)
