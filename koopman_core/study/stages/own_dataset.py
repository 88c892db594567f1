"""Bring a user's file into the form of the paper's data sets."""

from pathlib import Path

from koopman_core.files import atomic_path
from koopman_core.study.config import Reading
from koopman_core.study.own_data import read_own_dataset


def run(output: Path, file: Path, *, name: str, reading: Reading) -> None:
    dataset = read_own_dataset(name, file, reading)
    with atomic_path(output) as scratch:
        dataset.to_netcdf(scratch, engine="netcdf4")
