"""The `koopman` command. Each subcommand is `command` in the module of its name, imported when it is run."""

from importlib import import_module
from typing import Any

import click

from koopman_core.cli.failures import plain_failures
from koopman_core.cli.progress import ProgressDisplay
from koopman_core.progress import showing_progress

# Kept here so that `koopman --help` imports none of the commands.
SUMMARIES = {
    "reconstruct": "Fill a record's missing times and holes, with error bars.",
    "compare": "Hide part of a record and score each method on it.",
    "spectrum": "Find frequencies, growth rates and modes, with residuals.",
    "fit": "Fit a model and save it.",
    "forecast": "Continue a record or a saved model past its end.",
    "order": "Put shuffled snapshots in sequence, or find their phases.",
    "dataset": "Make or download one of the paper's data sets.",
    "experiment": "Run one of the paper's experiments.",
    "reproduce": "Run the workflow that reproduces the paper.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in SUMMARIES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with plain_failures():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with plain_failures(), ProgressDisplay() as display, showing_progress(display):
            return super().invoke(ctx)


@click.group(
    "koopman",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog='Tab completion: eval "$(_KOOPMAN_COMPLETE=bash_source koopman)", or zsh_source or fish_source.',
)
@click.version_option(package_name="koopman-core")
def main() -> None:
    """Fill gaps in dynamical records, compute verified Koopman spectra, and forecast."""
