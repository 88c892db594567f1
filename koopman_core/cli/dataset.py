"""`koopman dataset`."""

from pathlib import Path

import click

from koopman_core.cli.options import FILE, suffix_among
from koopman_core.datasets import NAMES


@click.command("dataset")
@click.argument("name", type=click.Choice(NAMES))
@click.option("-o", "--output", required=True, type=FILE, callback=suffix_among(".nc"), help="OUT.nc")
@click.option("--quick", is_flag=True, help="Make the miniature that the quick workflow uses.")
@click.option(
    "--path",
    type=FILE,
    help="Read CYLINDER_ALL.mat (cylinder) or the monthly NOAAGlobalTemp file (noaa).",
)
def command(name: str, output: Path, quick: bool, path: Path | None) -> None:
    """Make or download one of the paper's data sets, as labelled NetCDF.

    seattle and noaa are looked for in the folder KOOPMAN_DATA_MIRROR, then downloaded. Without either, or
    with KOOPMAN_OFFLINE=1, they are generated stand-ins, and the command says so.
    """
    from koopman_core.io.write import check_outputs
    from koopman_core.study.stages.dataset import run

    check_outputs([output], [path])
    run(output, path, name=name, quick=quick)
    click.echo(f"Wrote {output}")
