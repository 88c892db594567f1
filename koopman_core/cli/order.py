"""koopman order"""

from dataclasses import replace
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from koopman_core.cli import options
from koopman_core.errors import KoopmanError

if TYPE_CHECKING:
    import xarray as xr

    from koopman_core.cli.job import Job
    from koopman_core.io import Record

MOST_PHASES, MOST_CYCLE_VALUES = 10_000, 10**8


@click.command("order", cls=options.DataCommand)
@click.option(
    "-o", "--output", type=options.FILE, required=True, metavar="OUT", help="Its suffix sets the format."
)
@click.option(
    "--first",
    type=click.IntRange(min=0),
    metavar="N",
    help="An early snapshot of a path, or phase 0 of a cycle. Numbers start at 0.",
)
@click.option(
    "--phases",
    type=click.IntRange(2, MOST_PHASES),
    metavar="N",
    help="Write a cycle's mean at N even phases, with its band, in place of the snapshots.",
)
@options.record_options
def command(output: Path, first: int | None, phases: int | None, **given: Any) -> None:
    """Put snapshots without times in sequence, along a path or around a cycle.

    OUT holds them in order, with their original numbers in `order`. Its times are places on a path, or phases
    in cycles. A table or .npy file has the numbers beside it in OUT.order.csv. If the snapshots support no
    order, nothing is written and the exit status is 1.
    """
    for name in ("dt", "run"):
        if given[name] is not None:
            raise click.UsageError(f"Snapshots without times have no --{name}. Leave it out.")
    import numpy as np

    from koopman_core.cli.job import job
    from koopman_core.io.formats import format_of
    from koopman_core.io.names import listing
    from koopman_core.io.record import naming
    from koopman_core.io.write import std_path
    from koopman_core.ordering.api import check_request, order_series
    from koopman_core.ordering.timing import stand_in_times

    # In these formats the numbers have no place, or would be read back as one more sensor.
    is_bare = std_path(output) or format_of(output) == "Excel"
    numbers = output.with_suffix(".order.csv") if is_bare and not phases else None
    with job(given, [output, std_path(output) if phases else numbers]) as work:
        record, weighting = work.record, {name: given[name] or "auto" for name in ("weights", "scale")}
        count = record.dataset.sizes[record.time_dim]
        with naming(record.paths):
            check_request(count, first)
            if record.run:
                raise KoopmanError(f"it has runs in '{record.run}'. Give the snapshots as one stack.")
            series = _retimed(record, np.arange(count)).series(**weighting)
            if (phases or 0) * series.layout.sensors > MOST_CYCLE_VALUES:
                most = MOST_CYCLE_VALUES // series.layout.sensors
                raise KoopmanError(
                    f"the mean cycle would not fit in memory. Ask for --phases {most} at most."
                )
            click.echo(
                f"Read {listing(record.variables)}: {count:,} snapshots of {series.layout.sensors:,} values."
            )
            found = order_series(series, first)
            if found.attrs["shape"] == "none":
                raise KoopmanError(f"{found.attrs['summary']}\nNothing was written.")
            if phases and found.attrs["shape"] == "path":
                raise KoopmanError("the snapshots lie along a path, which has no phases. Leave out --phases.")
        click.echo(found.attrs["summary"])
        units = {"units": "cycles"} if found.attrs["shape"] == "cycle" else {}
        timed = _retimed(record, stand_in_times(found), **units)
        if phases:
            _write_mean_cycle(work, timed, phases, output, weighting)
        else:
            _write_in_order(work, timed, found, output, numbers)


def _retimed(record: "Record", times: Any, **attrs: str) -> "Record":
    """The record with `times` in place of any that its file gave."""
    from koopman_core.io.record import as_written
    from koopman_core.io.tables.style import TableStyle

    dataset = record.dataset.assign_coords({record.time: (record.time_dim, times, attrs)})
    style = record.style
    if isinstance(style, TableStyle):
        # Columns of dates cannot hold plain numbers. Without a step, the table always gets a time column.
        style = None if style.dates else replace(style, step=nan)
    stored = {
        name: own for name, own in record.stored.items() if name not in (record.time, as_written(record.time))
    }
    return replace(record, dataset=dataset, dt=None, style=style, stored=stored)


def _write_in_order(
    work: "Job", timed: "Record", found: "xr.Dataset", output: Path, numbers: Path | None
) -> None:
    import pandas as pd

    from koopman_core.series.layout import Output, unused

    series, sequence = timed.series("none", "none"), timed.dataset[timed.time].values.argsort()
    labels = {"order": found["order"].copy(data=sequence)}
    if found.attrs["shape"] == "cycle":
        labels |= {name: found[name][sequence] for name in ("phase", "phase_std")}
    rows = series.layout.time_rows(series.labels)
    if numbers:
        table = pd.DataFrame({name: label.values for name, label in labels.items()})
        with work.outputs.writing(numbers) as scratch:
            table.to_csv(scratch, index=False)
    else:
        for name, label in labels.items():
            rows.coords[unused(name, timed.dataset.variables)] = timed.time_dim, label.values, label.attrs
    stored = series.snapshots
    result = series.layout.blocked(
        rows, (timed.time_dim,), [Output("")], lambda columns: [stored.read(columns)], stored.blocks()
    )
    work.outputs.write(replace(result, skeleton=result.skeleton.assign_attrs(found.attrs)), output, timed)


def _write_mean_cycle(
    work: "Job", timed: "Record", phases: int, output: Path, weighting: dict[str, str]
) -> None:
    from koopman_core.io.record import naming
    from koopman_core.ordering.timing import mean_cycle

    with naming(timed.paths):
        cycle = mean_cycle(
            timed.dataset, timed.time, phases, var=list(timed.variables), seed=work.seed, **weighting
        )
    click.echo(cycle.attrs["reconstruction"])
    work.outputs.write(cycle, output, timed)
