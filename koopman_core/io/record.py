"""A user's record, as it was read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.names import listing
from koopman_core.series.build import as_series
from koopman_core.series.series import Series

LINE = "line in the file"  # among a table's stored variables; 0 where the file has no such row


@dataclass(frozen=True)
class Record:
    dataset: xr.Dataset  # all that the files hold; large variables are still on disk
    variables: tuple[str, ...]  # those to work on
    time_dim: str
    time: str  # the coordinate that has the times, or would if the file gave any
    run: str | None = None
    style: Any = None  # the format's own, for writing results as the input was written
    notes: tuple[str, ...] = ()  # what was assumed in reading
    dt: float | None = None
    paths: tuple[Path, ...] = ()
    stored: dict[str, xr.Variable] = field(default_factory=dict)  # the others as they lie in the file
    followers: dict[str, Callable[[np.ndarray], np.ndarray]] = field(
        default_factory=dict
    )  # them at new times
    native: tuple[str, ...] = ()  # what only the input's own format can hold

    def series(self, weights: Any = "auto", scale: Any = "auto") -> Series:
        with naming(self.paths):
            series = as_series(
                self.dataset,
                dt=self.dt,
                time=self.time,
                run=self.run,
                var=list(self.variables),
                weights=weights,
                scale=scale,
            )
        if series.stray and LINE in self.stored:
            row, name = series.stray
            lines = np.ravel(self.stored[LINE].values[row])
            return replace(series, stray=(row, f"{name} on line {lines[lines > 0].min()}"))
        return series


def as_written(name: str) -> str:
    """The stored variable that has the cells of a table's column of times or of sensors."""
    return f"{name}, as written"


def left_alone(names: Sequence[str]) -> tuple[str, ...]:
    """The note that names what runs along time and is not modelled."""
    return (f"Not modelled, and carried through as they are: {listing(names)}.",) if names else ()


class FileError(KoopmanError):
    """An error whose message names its file."""


@contextmanager
def naming(paths: Sequence[Path]) -> Iterator[None]:
    """Put the files' name before any error in the block that has none yet."""
    try:
        yield
    except FileError:
        raise
    except KoopmanError as error:
        more = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
        raise FileError(f"{paths[0]}{more}: {error}") from error
