"""Options that the commands on a user's data share. Nothing here imports NumPy, so that help is quick."""

from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import Any

import click

from koopman_core.methods import METHODS

FILE = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SCALES = ("auto", "none", "variable", "sensor")
SETTINGS = (
    "kernel",
    "bandwidth",
    "centers",
    "dictionary",
    "degree",
    "rank",
    "delays",
    "tolerance",
    "lag",
    "block",
)
BASELINES = ("mean", "linear", "pchip", "cubic", "kriging", "flow", "equation")
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


class Positive(click.ParamType):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = click.FLOAT.convert(value, param, ctx)
        if not (isfinite(number) and number > 0):
            self.fail(f"{value} is not a positive number.", param, ctx)
        return number


class DataCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A bare --scale must not swallow the file name that follows it.
        bare = [
            arg == "--scale" and after not in SCALES
            for arg, after in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(
            ctx, ["--scale=sensor" if alone else arg for arg, alone in zip(args, bare, strict=True)]
        )


def suffix_among(*suffixes: str) -> Callable[..., Path | None]:
    def check(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
        if path is not None and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"{path} must end in {' or '.join(suffixes)}.")
        return path

    return check


def together(*decorators: Callable) -> Callable:
    def apply(command: Callable) -> Callable:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def method_option(*others: str) -> Callable:
    names = [*METHODS, *others]
    return click.option(
        "--method", type=click.Choice(names), metavar="NAME", help=f"{', '.join(names)}.  [default: auto]"
    )


def plot_option(what: str) -> Callable:
    return click.option(
        "--plot", type=FILE, metavar="FILE", callback=suffix_among(*PLOT_SUFFIXES), help=f"Draw {what}."
    )


table_option = click.option(
    "-o",
    "--output",
    type=FILE,
    metavar="OUT.csv",
    callback=suffix_among(".csv", ".tsv"),
    help="Write the table.",
)

setting_options = together(
    click.option("--kernel", metavar="NAME", help="laplacian, gaussian (or grbf), matern or polynomial."),
    click.option("--bandwidth", type=Positive(), help="The kernel's σ.  [default: the median rule]"),
    click.option(
        "--centers", type=COUNT, metavar="N", help="How many kernel centres to use on a long record."
    ),
    click.option("--dictionary", metavar="NAME", help="The observables of edmd, resdmd and mpedmd."),
    click.option("--degree", type=COUNT, metavar="N", help="The dictionary's highest degree."),
    click.option("--rank", type=COUNT, metavar="N", help="How many modes or directions to keep."),
    click.option("--delays", type=COUNT, metavar="N", help="How many snapshots make up one state."),
    click.option("--tolerance", type=Positive(), help="The largest residual that resdmd keeps."),
)

spectrum_settings = together(
    click.option("--lag", type=COUNT, metavar="N", help="Pair snapshots that are N steps apart."),
    click.option("--block", type=COUNT, metavar="N", help="How many snapshots make up a block of spod."),
)

record_options = together(
    click.argument("inputs", nargs=-1, required=True, type=FILE, metavar="IN..."),
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Seeds every random choice."
    ),
    click.option("--var", multiple=True, metavar="NAME", help="A variable or column to use. Repeatable."),
    click.option("--time", metavar="NAME", help="The vector, dimension or column that has the times."),
    click.option(
        "--time-axis", type=int, metavar="N", help="Which axis is time: 0 is the first, -1 the last."
    ),
    click.option("--dt", type=Positive(), help="The time between snapshots, if the file has no times."),
    click.option("--run", metavar="NAME", help="The dimension or column that separates trajectories."),
    click.option(
        "--weights", metavar="NAME", help="A variable of area weights, or none.  [default: cos latitude]"
    ),
    click.option(
        "--scale", type=click.Choice(SCALES), help="What gets equal weight. Alone, it means sensor."
    ),
    click.option(
        "--missing",
        type=float,
        multiple=True,
        metavar="VALUE",
        help="A value that means missing, such as -999.",
    ),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option("--date-format", metavar="FORMAT", help="The dates' strptime format, such as %d.%m.%y."),
    click.option("--timezone", metavar="NAME", help="The zone of local times, such as Europe/Berlin."),
    click.option(
        "--sensor", multiple=True, metavar="COLUMN", help="In a long table, what names each row's sensor."
    ),
    click.option(
        "--header", type=click.IntRange(min=0), metavar="LINE", help="A table's line of names; 0 for none."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark."),
    click.option(
        "--encoding", metavar="NAME", help="A text file's encoding.  [default: UTF-8, UTF-16 or cp1252]"
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run the passes over a large file on this dask cluster."
    ),
)
