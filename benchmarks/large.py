"""Peak memory and time of the commands, with no options, on NetCDF files of 2.4 and 2 GB."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import netCDF4
import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks.speed import in_new_process

SHAPES = ((200, 1500, 2000), (10_000, 200, 250))
COMMANDS = {"reconstruct": [], "spectrum": [], "forecast": ["--steps", "50"]}
NOISE, CLOUD_SHARE, LOST_EVERY = 0.01, 0.3, 5


def clean_field(shape: tuple[int, ...]) -> Callable[[int], np.ndarray]:
    """Four harmonics of a curved travelling wave, as a function of the step."""
    y, x = np.meshgrid(*(np.linspace(0, 1, side) for side in shape[1:]), indexing="ij")
    terms = [(order, wave) for order in range(1, 5) for wave in (np.cos, np.sin)]
    maps = np.array([0.5**order * wave(order * (9 * x + 2 * np.sin(5 * y))) for order, wave in terms], "f4")
    return lambda step: 15 + np.tensordot(np.array([f(0.21 * k * step) for k, f in terms], "f4"), maps, 1)


def write_record(path: Path, shape: tuple[int, ...], cloudy: bool) -> None:
    rng, field = np.random.default_rng(0), clean_field(shape)
    blurred = gaussian_filter(rng.standard_normal(shape[1:]), 3, mode="wrap")
    clouds = blurred > np.quantile(blurred, 1 - CLOUD_SHARE)
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(("time", "y", "x"), shape, strict=True):
            file.createDimension(dim, size)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(shape[0])
        stored = file.createVariable("u", "f4", ("time", "y", "x"))
        for step in range(shape[0]):
            snapshot = field(step) + NOISE * rng.standard_normal(shape[1:], "f4")
            if cloudy:
                snapshot[np.roll(clouds, rng.integers(shape[1:]), (0, 1))] = np.nan
            stored[step] = np.nan if step % LOST_EVERY == 3 else snapshot


def fill_error(path: Path, shape: tuple[int, ...]) -> float:
    """The root mean square error of the filled values in a few snapshots, against the clean field."""
    field, middle = clean_field(shape), shape[0] // 2
    with netCDF4.Dataset(path) as file:
        steps = range(middle, middle + LOST_EVERY)
        misses = [(file["u"][step] - field(step))[file["u_filled"][step] == 1] for step in steps]
    return float(np.sqrt(np.mean(np.concatenate(misses) ** 2)))


def run(arguments: list[str]) -> str:
    begun = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, "-m", "koopman_core", *arguments], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"koopman {' '.join(arguments)} failed")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return f"{megabytes:.0f} | {usage.ru_utime + usage.ru_stime:.0f} | {time.perf_counter() - begun:.0f}"


@click.command(help=f"{__doc__} It needs 15 GB free in the temporary folder.")
def main() -> None:
    click.echo("| Record | Command | Peak MB | CPU seconds | Seconds | Fill error |\n" + "|---" * 6 + "|")
    for cloudy in (False, True):
        for shape in SHAPES:
            with tempfile.TemporaryDirectory() as folder:
                record = Path(folder) / "record.nc"
                in_new_process(write_record, record, shape, cloudy)
                label = f"{shape[0]:,} × {shape[1] * shape[2]:,}{', with clouds' * cloudy}"
                for command in ["reconstruct"] if cloudy else COMMANDS:
                    output = record.with_name("out.csv" if command == "spectrum" else "out.nc")
                    cost = run([command, str(record), "-o", str(output), *COMMANDS[command]])
                    error = (
                        f"{in_new_process(fill_error, output, shape):.1e}" if command == "reconstruct" else ""
                    )
                    click.echo(f"| {label} | `{command}` | {cost} | {error} |")


if __name__ == "__main__":
    main()
