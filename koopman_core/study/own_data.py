"""A user's file as a data set of the study: a real (time, sensor) matrix with nothing missing."""

from pathlib import Path

import numpy as np
import xarray as xr

from koopman_core.datasets.labels import axis, labelled
from koopman_core.errors import KoopmanError
from koopman_core.io import read_record
from koopman_core.series.series import Series
from koopman_core.study.config import Reading

FEWEST_SNAPSHOTS = 6
# The study holds several copies of the record in memory, and a few hundred features of each snapshot.
MOST_VALUES, MOST_SNAPSHOTS = 50_000_000, 250_000


def read_own_dataset(name: str, path: Path, reading: Reading) -> xr.Dataset:
    """Sensors that were never observed are left out, then snapshots with holes, which cannot be scored."""
    record = read_record(path, **reading.model_dump(exclude_none=True))
    series = record.series(weights="none", scale="none")
    if np.prod(series.snapshots.shape) > MOST_VALUES or len(series.times) > MOST_SNAPSHOTS:
        raise KoopmanError(
            f"{path} is past the workflow's limit of {MOST_VALUES:,} values and {MOST_SNAPSHOTS:,} times. "
            "Give it a part of the record."
        )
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
            axis("sensor", _sensor_names(series, values.shape[1]), "sensor"),
        ],
        long_name="value" if others else str(first),
        units="1" if others else str(record.dataset[first].attrs.get("units", "1")),
        title=name,
        source="file",
        method=method,
        credit="Your own data",
    )


def _sensor_names(series: Series, count: int) -> np.ndarray:
    """The names of single variables or of a table's columns; otherwise numbers from 1."""
    names = []
    for variable in series.layout.variables:
        if not variable.space_dims:
            names.append(variable.name)
        elif len(variable.space_dims) == 1 and variable.space_dims[0] in series.layout.static.coords:
            names += list(series.layout.static[variable.space_dims[0]].values)
    named = len(names) == count == series.layout.sensors and all(isinstance(name, str) for name in names)
    return np.array(names) if named else np.arange(1, count + 1)
