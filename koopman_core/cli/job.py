"""The steps that the commands on a user's data share: check the outputs, read, fit, write."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from koopman_core.cli.options import SETTINGS
from koopman_core.errors import KoopmanError
from koopman_core.io import Record, read_record
from koopman_core.io.formats import format_of
from koopman_core.io.names import listing
from koopman_core.io.options import Reading
from koopman_core.io.record import naming
from koopman_core.io.write import Outputs, check_outputs, check_writable
from koopman_core.series.layout import Output
from koopman_core.series.series import Series
from koopman_core.series.snapshots import on_cluster

CONNECT_SECONDS = 10


@dataclass
class Job:
    options: dict[str, Any]  # those that the user gave
    outputs: Outputs

    @property
    def method_name(self) -> str:
        return self.options.get("method", "auto")

    @property
    def seed(self) -> int:
        return self.options["seed"]

    @property
    def reading(self) -> dict[str, Any]:
        return {field.name: self.options.get(field.name) for field in fields(Reading)}

    @cached_property
    def record(self) -> Record:
        if self._input_is_model:
            raise KoopmanError(f"{self.options['inputs'][0]} is a saved model. Give this command the data.")
        return read_record(self.options["inputs"], **self.reading)

    def series(self, default: str = "auto", allow_stray: bool = False) -> Series:
        series = self.record.series(self.options.get("weights", default), self.options.get("scale", default))
        if not allow_stray:
            with naming(self.record.paths):
                series.refuse_stray()
        unit = f" {series.clock.unit}".rstrip()
        spacing = f"in steps of {series.clock.dt:.6g}{unit}" if series.on_grid else "unevenly spaced"
        runs = f" in {series.run[-1] + 1} runs" if series.run[-1] else ""
        click.echo(
            f"Read {listing(self.record.variables)}: {len(series.times):,} times{runs}, {spacing}, "
            f"of {series.layout.sensors:,} sensor{'s' * (series.layout.sensors > 1)}."
        )
        say(self.record.notes)
        return series

    def check_writable(
        self, path: Path, series: Series, rows: Any, row_dims: tuple[str, ...], outputs: list[Output]
    ) -> None:
        """Fail before the fit if a result with these `rows` and `outputs` could not be written to `path`."""
        check_writable(series.layout.blocked(rows, row_dims, outputs, lambda _: [], []), path, self.record)

    def settings(self) -> dict[str, Any]:
        """The method's settings. One that it lacks is an error."""
        given = {name: self.options[name] for name in SETTINGS if name in self.options}
        if not given:
            return given
        known = _settings_of(self.method_name) & set(SETTINGS)
        for name in given.keys() - known:
            has = (
                f"It takes {listing(f'--{other}' for other in sorted(known))}"
                if known
                else "It takes no settings"
            )
            raise click.UsageError(
                f"The method {self.method_name} has no --{name}. {has}; choose another with --method."
            )
        return given

    @property
    def source(self) -> Record | None:
        """The record, or None if the input is a saved model."""
        return None if self._input_is_model else self.record

    @cached_property
    def _input_is_model(self) -> bool:
        first, *others = self.options["inputs"]
        if others or format_of(first) != "NetCDF" or not first.is_file():
            return False
        from koopman_core.io.models import is_model_file

        return is_model_file(first)

    def model(self) -> Any:
        model = self.saved_model() if self._input_is_model else self._fitted_model()
        click.echo(
            f"Method {model.method}. Frequencies, if any, are in cycles per {time_unit(model.time_unit)}."
        )
        say(model.notes)
        return model

    def saved_model(self) -> Any:
        from koopman_core.io.models import load_model

        path = self.options["inputs"][0]
        for name in sorted(self.options.keys() - {"inputs", "seed", "scheduler"}):
            raise click.UsageError(f"{path} is a fitted model, so --{name.replace('_', '-')} does not apply.")
        return load_model(path)

    def _fitted_model(self) -> Any:
        method, series = self.method_and_series()
        with naming(self.record.paths):
            return method.fit(series)

    def method_and_series(self) -> tuple[Any, Series]:
        from koopman_core.methods.candidates import method_named

        method = method_named(self.method_name, self.seed, self.settings())
        return method, self.series("none" if hasattr(method, "fit") and method.needs_sensors() else "auto")

    def show_table(self, table: Any, path: Path | None, most_rows: int | None = None) -> None:
        """Print `table`, or its top if the whole of it goes to `path`."""
        shown = table.iloc[:most_rows] if path else table
        click.echo(shown.to_string(index=False, float_format="{:.6g}".format, na_rep="-"))
        if len(shown) < len(table):
            click.echo(f"... and {len(table) - len(shown)} more.")
        if path:
            self.write_table(table, path)

    def write_table(self, table: Any, path: Path) -> None:
        with self.outputs.writing(path) as scratch:
            table.to_csv(scratch, index=False, sep="\t" if path.suffix.lower() == ".tsv" else ",")

    def plot_spectrum(self, model: Any, path: Path) -> None:
        from koopman_core.plots.model_spectrum import spectrum_figure

        self.save_figure(spectrum_figure(model, time_unit(model.time_unit)), path)

    def save_figure(self, figure: Any, path: Path) -> None:
        with self.outputs.writing(path) as scratch:
            figure.savefig(scratch)


@contextmanager
def job(options: dict[str, Any], outputs: list[Path | None], *other_inputs: Path | None) -> Iterator[Job]:
    """The files written in the block appear, and are named, once it has all succeeded."""
    given = {name: value for name, value in options.items() if value is not None and value != ()}
    check_outputs(outputs, [*given["inputs"], *other_inputs])
    with _cluster(given.get("scheduler")), Outputs() as files:
        yield Job(given, files)
    say(files.notes)
    if files.written:
        click.echo(f"Wrote {listing(files.written)}.")


def say(lines: Any) -> None:
    for line in lines:
        click.echo(line)


def time_unit(unit: str) -> str:
    """The unit in the singular, as in "cycles per day"."""
    unit = unit or "unit of the file's time"
    return unit.removesuffix("s") if len(unit) > 3 else unit


def _settings_of(method: str) -> set[str]:
    from koopman_core.methods.candidates import settings_of

    return settings_of(method)


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if address is not None:
            try:
                from dask.distributed import Client
            except ImportError:
                raise KoopmanError(
                    "--scheduler needs dask. Install it: pip install '.[dask]' in a clone"
                ) from None
            try:
                client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError):
                raise KoopmanError(f"No dask scheduler answers at {address}. Check the address.") from None
            if not client.nthreads():
                raise KoopmanError(
                    f"The scheduler at {address} has no workers. Start some with `dask worker`."
                )
            stack.enter_context(on_cluster(client))
        yield
