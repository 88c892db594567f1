"""`koopman reproduce`."""

from pathlib import Path

import click


@click.command("reproduce", context_settings={"ignore_unknown_options": True})
@click.option("--quick", is_flag=True, help="Run a miniature of about a minute.")
@click.option(
    "-d",
    "--directory",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where data/, results/ and logs/ go.  [default: here]",
)
@click.option(
    "--configfile",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A YAML file of the settings to change. May be repeated.",
)
@click.option("--slurm", is_flag=True, help="Submit the jobs to Slurm; needs the extra 'slurm'.")
@click.argument("snakemake_arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    quick: bool,
    directory: Path,
    configfile: tuple[Path, ...],
    slurm: bool,
    snakemake_arguments: tuple[str, ...],
) -> None:
    """Run the workflow that reproduces the paper, and write results/report.html.

    Further arguments go to Snakemake: --dry-run, --cores 2, --config seed=1, or the target `learned`.
    """
    from koopman_core.study.launch import config_files, read_config_files, run_workflow

    configs = config_files(quick, configfile)
    read_config_files(configs)  # Snakemake answers a file that is not YAML with a traceback.
    raise SystemExit(run_workflow(directory, configs, "slurm" if slurm else "default", snakemake_arguments))
