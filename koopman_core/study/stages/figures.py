"""Draw one data set's figures."""

from pathlib import Path

import xarray as xr

from koopman_core.study.config import Protocol
from koopman_core.study.illustrations import illustrate
from koopman_core.study.records import StudyRecord
from koopman_core.study.sections import write_section
from koopman_core.study.tables import read_tables


def run(index: Path, data: Path, estimates: Path, spectrum: Path, *, protocol: Protocol) -> None:
    shown = xr.load_dataset(estimates, engine="netcdf4")
    write_section(illustrate(StudyRecord.open(data), protocol, shown, read_tables([spectrum])), index)
