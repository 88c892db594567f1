"""A user's record, as it was read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.series.build import as_series
from koopman_core.series.series import Series


@dataclass(frozen=True)
class Record:
    dataset: xr.Dataset  # all that the files hold; large variables are still on disk
    variables: tuple[str, ...]  # those to work on
    time_dim: str
    time: str  # the coordinate that has the times, or would if the file gave any
    run: str | None = None
    style: Any = None  # a TableStyle or an ArrayStyle, for writing results as the input was written
    notes: tuple[str, ...] = ()  # what was assumed in reading
    dt: float | None = None
    paths: tuple[Path, ...] = ()

    def series(self, weights: Any = "auto", scale: Any = "auto") -> Series:
        with naming(self.paths):
            return as_series(
                self.dataset,
                dt=self.dt,
                time=self.time,
                run=self.run,
                var=list(self.variables),
                weights=weights,
                scale=scale,
            )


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
