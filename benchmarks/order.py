"""Shuffle records, put them in order again, and print the scores and the time taken as Markdown."""

from collections import Counter
from collections.abc import Callable
from time import perf_counter
from typing import Any

import click
import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import koopman_core as kc
from benchmarks import records
from koopman_core.study.ordering import attempt, cycle_frequency
from koopman_core.study.tables import as_markdown

Record = Callable[[], xr.DataArray]
SMOOTHED_OVER = 4  # sensors, for coloured noise

# (record, snapshots given, noise as shares of the RMS fluctuation; a negative one is coloured)
CASES: list[tuple[Record, int, tuple[float, ...]]] = [
    (records.burgers, 40, (0, 0.05, -0.05)),
    (records.kuramoto, 100, (0, 0.05)),
    (records.kuramoto, 50, (0,)),
    (records.fisher_front, 50, (0.05,)),
    (records.cylinder, 100, (0, 0.5)),
    (records.cylinder, 30, (0, 0.5)),
    (records.pulse_train, 100, (0.05, -0.3)),
    (records.seattle, 72, (0,)),
    (records.seattle, 40, (0,)),
    (records.chickenpox, 200, (0,)),
    (records.lorenz, 200, (0,)),
    (records.torus, 100, (0,)),
]
SIZES = [(100, 1_000), (100, 100_000), (5_000, 200), (5_000, 4_000), (100_000, 3)]


def measure(record: Record, count: int, noise: float, shuffles: int) -> dict[str, Any]:
    values = record().values.reshape(len(record()), -1)
    times, spread = np.arange(len(values)), np.sqrt(values.var(axis=0).mean())
    frequency, attempts = cycle_frequency(values, times), []
    for rng in map(np.random.default_rng, range(shuffles)):
        given = rng.permutation(len(values))[:count]
        errors = rng.standard_normal((count, values.shape[1]), np.float32)
        errors = gaussian_filter1d(errors, SMOOTHED_OVER, mode="wrap") if noise < 0 else errors
        snapshots = values[given] + abs(noise) * spread * errors / errors.std()
        attempts.append(attempt(snapshots, given, frequency))
    scores = pd.DataFrame(attempts)
    return {
        "record": f"{record.__name__}, {count} of {len(values)}",
        "noise": f"{abs(noise):.0%}{' coloured' * (noise < 0)}",
        "shapes": ", ".join(f"{shape} {found}" for shape, found in Counter(scores["shape"]).most_common()),
        "exact": sum(each.exact for each in attempts) if "path" in set(scores["shape"]) else np.nan,
        "worst rank correlation": scores["rank_correlation"].min(),
        "median phase error": scores["phase_error"].median(),
        "worst phase error": scores["phase_error"].max(),
        "coverage": scores["coverage"].mean(),
    }


def timed(count: int, sensors: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    angles = 2 * np.pi * (np.arange(sensors) / sensors - rng.random((count, 1)))
    snapshots = np.exp(np.cos(angles)) + 0.05 * rng.standard_normal(angles.shape)
    start = perf_counter()
    shape = kc.order(snapshots).attrs["shape"]
    return {"snapshots": count, "sensors": sensors, "shape": shape, "seconds": perf_counter() - start}


@click.command(help=__doc__)
@click.option("--shuffles", type=click.IntRange(1), default=20, show_default=True, help="How many, from 0.")
def main(shuffles: int) -> None:
    rows = []
    for record, count, noises in CASES:
        try:
            rows += [measure(record, count, noise, shuffles) for noise in noises]
        except records.UnavailableError as reason:
            click.echo(f"Skipped {record.__name__}: {reason}.\n")
    for table in (rows, [timed(*size) for size in SIZES]):
        click.echo(as_markdown(pd.DataFrame(table)) + "\n")


if __name__ == "__main__":
    main()
