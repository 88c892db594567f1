"""A user's file as a data set of the study: a real (time, sensor) matrix with nothing missing."""

from pathlib import Path

import numpy as np
import xarray as xr

from koopman_core.datasets.labels import axis, labelled
from koopman_core.errors import KoopmanError
from koopman_core.io import read_record
from koopman_core.study.config import Reading

FEWEST_SNAPSHOTS = 6
MOST_VALUES = 50_000_000  # the study holds several copies in memory


def read_own_dataset(name: str, path: Path, reading: Reading) -> xr.Dataset:
    """Sensors that were never observed are left out, then snapshots with holes, which cannot be scored."""
    record = read_record(path, **reading.model_dump(exclude_none=True))
    series = record.series(weights="none", scale="none")
    if np.prod(series.snapshots.shape) > MOST_VALUES:
        raise KoopmanError(f"{path} has more than {MOST_VALUES:,} values. Give the workflow a part of it.")
    if series.run.any():
        raise KoopmanError(f"{path} holds several runs. Give the workflow one of them.")
    values = series.snapshots.load()[:, series.coverage.sensors]
    complete = np.isfinite(values).all(axis=1)
    if complete.sum() < FEWEST_SNAPSHOTS:
        raise KoopmanError(
            f"{path} has {complete.sum()} snapshots without holes, and the study needs {FEWEST_SNAPSHOTS}. "
            "Score fills of such a record with koopman compare."
        )
    values = values[complete]
    method = f"Read from {path.name}: the {len(values)} of {len(complete)} snapshots that have no holes"
    if np.iscomplexobj(values):
        values, method = np.hstack([values.real, values.imag]), f"{method}, real parts before imaginary"
    first, *others = record.variables
    return labelled(
        name,
        values,
        [
            axis("time", series.times[complete], "time", series.clock.unit or "1"),
            axis("sensor", np.arange(1, values.shape[1] + 1), "sensor"),
        ],
        long_name="value" if others else str(first),
        units="1" if others else str(record.dataset[first].attrs.get("units", "1")),
        title=name,
        source="file",
        method=method,
        credit="Your own data",
    )
