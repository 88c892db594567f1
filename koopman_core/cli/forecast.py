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
@options.method_option(*options.BASELINES)
@options.setting_options
@options.record_options
def command(steps: int, output: Path, plot: Path | None, **given: Any) -> None:
    """Write the N snapshots after a record's end, with error bars.

    IN is the record, or a model from `koopman fit`. OUT holds NAME and NAME_std; a CSV file has OUT.std.csv
    beside it.
    """
    from koopman_core.cli.job import job, say
    from koopman_core.io.formats import format_of
    from koopman_core.io.preview import Preview
    from koopman_core.io.record import naming
    from koopman_core.io.write import std_path
    from koopman_core.methods.outlook import MOST_STEPS

    if steps > MOST_STEPS:
        raise click.BadParameter(f"ask for {MOST_STEPS:,} at most.", param_hint="--steps")
    format_of(output)
    with job(given, [output, std_path(output), plot]) as work:
        from koopman_core.methods.model import STD
        from koopman_core.methods.preparation import last_step
        from koopman_core.reconstruction.forecasting import plan_forecast, plan_model_forecast
        from koopman_core.series.layout import Output

        if work.source is None:
            plan = plan_model_forecast(work.saved_model(), steps)
        else:
            method, series = work.method_and_series()
            with naming(work.record.paths):
                layout, ahead = series.layout, series.clock.steps_after(last_step(series), steps)
                rows = layout.time_rows(series.clock.step_labels(ahead))
                work.check_writable(output, series, rows, (layout.time_dim,), [Output(""), STD])
                plan = plan_forecast(series, steps, method, work.seed)
        say(plan.summary)
        preview = Preview(plan.result, plan.layout) if plot else None
        work.outputs.write(
            preview.result if preview else plan.result, output, work.source, plan.layout.time_name
        )
        if plot and preview:
            from koopman_core.cli.figures import draw_forecast

            work.save_figure(draw_forecast(preview, plan), plot)
