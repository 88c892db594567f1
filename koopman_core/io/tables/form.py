"""Where each row of a table lies in the record."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.stamps import Follower
from koopman_core.io.tables.header import Table
from koopman_core.io.tables.roles import Roles
from koopman_core.series.grid import shared_times
from koopman_core.series.layout import unused

MOST_LONG_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Form:
    time_dim: str
    sensor_dim: str
    coords: dict[str, tuple[str, np.ndarray]]
    row: np.ndarray | None = None  # in long form
    place: np.ndarray | None = None

    @property
    def dims(self) -> tuple[str, str]:
        return self.time_dim, self.sensor_dim

    def spread(self, cells: np.ndarray, absent: Follower | None = None) -> xr.Variable:
        """A column as a variable. `absent` gives what a sensor has at a time for which it has no row."""
        if self.place is None:
            return xr.Variable(self.time_dim, cells, fastpath=True)
        times, sensors = self.coords[self.time_dim][1], self.coords[self.sensor_dim][1]
        matrix = np.empty((len(times), len(sensors)), cells.dtype)
        if matrix.size > len(cells):
            matrix[:] = (
                absent(times).reshape(len(times), -1) if absent else "" if cells.dtype == object else np.nan
            )
        matrix[self.row, self.place] = cells
        return xr.Variable(self.dims, matrix, fastpath=True)

    def measured(self, given: np.ndarray, table: Table) -> xr.Variable:
        """A column of a long table, whose repeated rows must agree."""
        assert self.row is not None and self.place is not None
        times, sensors = self.coords[self.time_dim][1], self.coords[self.sensor_dim][1]
        seen, matrix = ~np.isnan(given), np.full((len(times), len(sensors)), np.nan, given.dtype)
        matrix[self.row[seen], self.place[seen]] = given[seen]
        if (clashes := seen & (matrix[self.row, self.place] != given)).any():
            at = clashes.argmax()
            raise KoopmanError(
                f"'{sensors[self.place[at]]}' has two values at the time {pd.Index(times)[self.row[at]]} "
                f"(line {table.lines[at]}). Remove one, or pass --run, --sensor or --timezone."
            )
        return xr.Variable(self.dims, matrix)


def wide_form(table: Table, roles: Roles) -> Form:
    sensor = unused("sensor", table.names)
    coords = {str(name): (roles.time, labels.to_numpy()) for name, labels in roles.rows.items()}
    names = np.array([table.names[column] for column in roles.measured])
    return Form(roles.time, sensor, coords | {sensor: (sensor, names)})


def long_form(table: Table, roles: Roles) -> Form:
    place, sensors = pd.MultiIndex.from_arrays(list(roles.sensor.values())).factorize()
    keys = roles.rows
    if keys.shape[1] == 1:
        keys = pd.DataFrame({roles.time: shared_times(keys[roles.time].to_numpy(), place)})
    row, rows = pd.MultiIndex.from_frame(keys).factorize()
    if len(rows) * len(sensors) > MOST_LONG_ENTRIES:
        raise KoopmanError(
            f"{len(rows):,} times of {len(sensors):,} sensors are too many. Round the times to a shared step."
        )
    names = [table.names[column] for column in roles.sensor]
    dim = names[0] if len(names) == 1 else unused("sensor", table.names)
    coords = {str(name): (roles.time, rows.get_level_values(n).to_numpy()) for n, name in enumerate(keys)}
    coords |= {name: (dim, sensors.get_level_values(n).to_numpy()) for n, name in enumerate(names)}
    coords[dim] = (dim, np.array([" ".join(sensor) for sensor in sensors]))
    return Form(roles.time, dim, coords, row, place)
