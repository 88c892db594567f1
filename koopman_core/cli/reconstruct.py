"""koopman reconstruct"""

from pathlib import Path
from typing import Any

import click

from koopman_core.cli import options


@click.command("reconstruct", cls=options.DataCommand)
@click.option(
    "-o", "--output", type=options.FILE, required=True, metavar="OUT", help="Its suffix sets the format."
)
@click.option(
    "--step", metavar="STEP", help="Fill a grid of this step: a number in the file's unit, or as in 6h."
)
@click.option("--at", type=options.FILE, metavar="FILE", help="Fill at the times in this file.")
@options.plot_option("the record, the fill and its 95% band")
@options.method_option(*options.BASELINES)
@options.setting_options
@options.record_options
def command(output: Path, step: str | None, at: Path | None, plot: Path | None, **given: Any) -> None:
    """Fill a record's missing times and holes, with error bars.

    OUT holds NAME, NAME_std and NAME_filled in the layout of IN. A CSV file has the columns of IN, with
    OUT.std.csv beside it. Observed values come back unchanged.
    """
    if step and at:
        raise click.UsageError("Give --step or --at, not both.")
    from koopman_core.cli.job import job, say
    from koopman_core.io.options import Reading
    from koopman_core.io.preview import Preview
    from koopman_core.io.record import naming
    from koopman_core.io.write import std_path

    with job(given, [output, std_path(output), plot], at) as work:
        from koopman_core.reconstruction.api import OUTPUTS, plan_reconstruction
        from koopman_core.reconstruction.schedule import make_schedule

        settings, series, times = work.settings(), work.series(allow_stray=bool(step or at)), None
        if at:
            from koopman_core.io.requested_times import read_requested_times

            times = read_requested_times(at, work.record, Reading.of(**work.reading))
        with naming(work.record.paths):
            schedule = make_schedule(series, step, times)
            work.check_writable(output, series, schedule.rows, schedule.row_dims, OUTPUTS)
            plan = plan_reconstruction(
                series,
                method=work.method_name,
                step=step,
                at=times,
                seed=work.seed,
                **settings,
            )
        say(plan.summary)
        preview = Preview(plan.result, series.layout, series.run_name) if plot else None
        work.outputs.write(preview.result if preview else plan.result, output, work.record)
        if plot and preview:
            from koopman_core.cli.figures import draw_reconstruction

            work.save_figure(draw_reconstruction(preview, series.clock), plot)
