"""koopman forecast"""

from pathlib import Path
from typing import Any

import click

from koopman_core.cli import options


@click.command("forecast", cls=options.DataCommand)
@click.option("--steps", type=options.COUNT, required=True, metavar="N", help="How many snapshots to add.")
@click.option(
    "-o", "--output", type=options.FILE, required=True, metavar="OUT", help="Its suffix sets the format."
)
@options.plot_option("the end of the record and the forecast")
@options.method_option()
@options.setting_options
@options.record_options
def command(steps: int, output: Path, plot: Path | None, **given: Any) -> None:
    """Write the N snapshots after a record's end. IN is the record, or a model from `koopman fit`."""
    from koopman_core.cli.job import job
    from koopman_core.io.formats import format_of
    from koopman_core.io.preview import Preview
    from koopman_core.methods.model import MOST_STEPS

    if steps > MOST_STEPS:
        raise click.BadParameter(f"ask for {MOST_STEPS:,} at most.", param_hint="--steps")
    format_of(output)
    with job(given, [output, plot]) as work:
        model = work.model()
        result, layout = model.blocked_forecast(steps), model.frame.layout
        preview = Preview(result, layout) if plot else None
        work.outputs.write(preview.result if preview else result, output, work.source, layout.time_name)
        if plot and preview:
            from koopman_core.cli.figures import draw_forecast

            work.save_figure(draw_forecast(preview, model), plot)
