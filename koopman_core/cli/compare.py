"""koopman compare"""

from pathlib import Path
from typing import Any

import click

from koopman_core.cli import options


@click.command("compare", cls=options.DataCommand)
@options.table_option
@options.record_options
def command(output: Path | None, **given: Any) -> None:
    """Hide part of a record, and print each method's error on it beside the baselines."""
    from koopman_core.cli.job import job
    from koopman_core.io.record import naming

    with job(given, [output]) as work:
        from koopman_core.reconstruction.compare import compare

        series = work.series()
        with naming(work.record.paths):
            table = compare(series, seed=work.seed)
        work.show_table(table, output)
