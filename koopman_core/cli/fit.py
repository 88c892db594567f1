"""koopman fit"""

from pathlib import Path
from typing import Any

import click

from koopman_core.cli import options


@click.command("fit", cls=options.DataCommand)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    required=True,
    metavar="MODEL.nc",
    callback=options.suffix_among(".nc"),
    help="The model file.",
)
@options.plot_option("the model's spectrum")
@options.method_option()
@options.setting_options
@options.spectrum_settings
@options.record_options
def command(output: Path, plot: Path | None, **given: Any) -> None:
    """Fit a model and save it, for `koopman forecast`, `koopman spectrum` and `kc.load`."""
    from koopman_core.cli.job import job

    with job(given, [output, plot]) as work:
        from koopman_core.io.models import save_model

        model = work.model()
        if plot:
            work.plot_spectrum(model, plot)
        with work.outputs.writing(output) as scratch:
            save_model(model, scratch)
