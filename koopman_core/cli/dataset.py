"""`koopman dataset`."""

from pathlib import Path

import click

from koopman_core.datasets import NAMES
from koopman_core.errors import KoopmanError


@click.command("dataset")
@click.argument("name", type=click.Choice(NAMES))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="OUT.nc")
@click.option("--quick", is_flag=True, help="Make the miniature that the quick workflow uses.")
@click.option(
    "--path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read CYLINDER_ALL.mat (cylinder) or the monthly NOAAGlobalTemp file (noaa).",
)
def command(name: str, output: Path, quick: bool, path: Path | None) -> None:
    """Make or download one of the paper's data sets, as labelled NetCDF.

    seattle and noaa are looked for in the folder KOOPMAN_DATA_MIRROR, then downloaded. Without either, or
    with KOOPMAN_OFFLINE=1, they are generated stand-ins, and the command says so.
    """
    from koopman_core.study.stages.dataset import run

    # The wake takes minutes, so a bad output is refused first.
    if output.suffix != ".nc":
        raise KoopmanError(f"A data set is NetCDF, and {output} does not end in .nc. Rename it.")
    if not output.parent.is_dir():
        raise KoopmanError(f"There is no folder {output.parent}. Make it, or write elsewhere.")
    if path and output.exists() and output.samefile(path):
        raise KoopmanError(f"{output} is the input. Give -o another name.")
    run(output, path, name=name, quick=quick)
    click.echo(f"Wrote {output}")
