"""`koopman experiment`."""

from pathlib import Path

import click

from koopman_core.cli.options import FILE, Positive, suffix_among
from koopman_core.datasets import NAMES

PRINTED = ["kernel", "bandwidth", "reading", "relative_l2", "ewe_sum", "ewe_median", "ewe_max"]
PRINTED += ["zeros_left_out", "gram_condition", "eigenvector_condition"]


def _bandwidth(context: click.Context, option: click.Parameter, text: str | None) -> str | float | None:
    if text in (None, "median"):
        return text
    return Positive().convert(text, option, context)


@click.command("experiment")
@click.argument("name", type=click.Choice(NAMES))
@click.option("--kernel", type=click.Choice(["laplacian", "gaussian", "grbf"]), help="[default: both]")
@click.option("--bandwidth", callback=_bandwidth, help="σ, or 'median'.  [default: both 1 and median]")
@click.option("--keep", type=click.IntRange(3), help="How many times are given.  [default: the paper's]")
@click.option("--seed", type=click.IntRange(0), help="Which shuffle.  [default: 0]")
@click.option("--quick", is_flag=True, help="Use the miniature, as the quick workflow does.")
@click.option(
    "--data", type=FILE, help="The data set as `koopman dataset` wrote it, to save making it again."
)
@click.option("-o", "--output", type=FILE, callback=suffix_among(".csv"), help="Write the rows as CSV.")
def command(
    name: str,
    kernel: str | None,
    bandwidth: str | float | None,
    keep: int | None,
    seed: int | None,
    quick: bool,
    data: Path | None,
    output: Path | None,
) -> None:
    """Run one of the paper's experiments, and print its rows of the workflow's ewe.csv."""
    from koopman_core.io.write import check_outputs
    from koopman_core.study.single import single_experiment
    from koopman_core.study.tables import write_table

    check_outputs([output], [data])
    table = single_experiment(
        name, kernel=kernel, bandwidth=bandwidth, keep=keep, seed=seed, quick=quick, data=data
    )
    first = table.iloc[0]
    click.echo(
        f"{name} ({first['source']}), seed {first['seed']}: column {first['shown']} of {first['given']}"
    )
    click.echo(table[PRINTED].to_string(index=False, float_format="{:.6g}".format))
    for note in table["note"].dropna().unique():
        click.echo(note)
    if output:
        write_table(table, output)
