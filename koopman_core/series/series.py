"""A record as a (time, sensor) matrix with its times, runs and labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.series.clock import Clock
from koopman_core.series.layout import Layout
from koopman_core.series.snapshots import Snapshots


@dataclass(frozen=True)
class Coverage:
    rows: np.ndarray  # times at which anything was observed
    sensors: np.ndarray  # sensors that ever were
    holes: int  # entries missing among those


@dataclass(frozen=True)
class Series:
    """Rows are in time order within each run, and no time repeats in a run."""

    snapshots: Snapshots
    labels: np.ndarray  # the user's own time labels
    times: np.ndarray  # in clock.unit
    steps: np.ndarray  # (times - clock.start) / clock.dt; whole steps apart if on_grid
    run: np.ndarray  # ascending from 0
    on_grid: bool
    clock: Clock
    layout: Layout
    factors: np.ndarray | None  # what each sensor is multiplied by before a fit
    along_time: xr.Dataset  # other coordinates along time, with one entry per row
    run_name: str = ""  # the one among them that separates runs
    slots: np.ndarray | None = None  # for times that are only near a grid: see `Spacing`
    stray: tuple[int, str] | None = None  # a time far from all others: its row in the input, and its name

    def refuse_stray(self) -> None:
        if self.stray:
            raise KoopmanError(
                f"{self.stray[1]} lies far from all the other times. Correct or remove it; "
                "if it is right, fill up to it with reconstruct --step"
            )

    @cached_property
    def coverage(self) -> Coverage:
        """What was observed. Infinite values and a record without any value are errors."""
        coverage = self._whole_rows() or self._surveyed()
        if not coverage.rows.any():
            raise KoopmanError("every value is missing, so there is nothing to learn from")
        return coverage

    def _whole_rows(self) -> Coverage | None:
        """A shortcut for the usual case, in which each snapshot is complete or absent."""
        if not self.snapshots.in_memory:
            return None
        matrix = self.snapshots.load()
        with np.errstate(all="ignore"):
            complete = np.isfinite(matrix @ np.ones(matrix.shape[1], matrix.dtype))
        if not np.isnan(matrix[~complete]).all():
            return None
        return Coverage(complete, np.ones(matrix.shape[1], bool), 0)

    def _surveyed(self) -> Coverage:
        per_row, sensors = np.zeros(len(self.times), int), []
        for counts, seen, infinite in self.snapshots.map(_survey, "Looking for gaps"):
            if infinite.any():
                raise KoopmanError(
                    f"there is an infinite value at time {self.labels[infinite.argmax()]}; "
                    "correct it, or mark it as missing (NaN)"
                )
            per_row += counts
            sensors.append(seen)
        live = np.concatenate(sensors)
        return Coverage(per_row > 0, live, int((per_row > 0).sum() * live.sum() - per_row.sum()))

    def subset(self, rows: np.ndarray) -> "Series":
        """The same record at the rows where the mask is true."""
        if rows.all():
            return self
        part = replace(
            self,
            snapshots=self.snapshots.rows(rows),
            labels=self.labels[rows],
            times=self.times[rows],
            steps=self.steps[rows],
            run=self.run[rows],
            slots=None if self.slots is None else self.slots[rows],
            along_time=self.along_time.isel({self.layout.time_dim: rows}, missing_dims="ignore"),
        )
        known = self.__dict__.get("coverage")
        if known is None or (known.holes and not rows[known.rows].all()):
            return part
        return part.with_snapshots(part.snapshots, replace(known, rows=known.rows[rows]))

    def with_snapshots(self, snapshots: Snapshots, coverage: Coverage) -> "Series":
        """The same record with other values, whose coverage is known without another pass."""
        series = replace(self, snapshots=snapshots)
        series.__dict__["coverage"] = coverage
        return series


def _survey(block: np.ndarray, _: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    seen = np.isfinite(block)
    return np.count_nonzero(seen, axis=1), seen.any(axis=0), np.isinf(block).any(axis=1)
