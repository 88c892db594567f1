"""File formats, by suffix. Each is a module with `read` and `write`, imported when it is needed."""

from importlib import import_module
from pathlib import Path
from typing import Any

from koopman_core.errors import KoopmanError

FORMATS = {
    **dict.fromkeys([".nc", ".nc4", ".cdf", ".netcdf"], "NetCDF"),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5"], "HDF5"),
    ".mat": "MATLAB",
    **dict.fromkeys([".npy", ".npz"], "NumPy"),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], "text"),
    ".xlsx": "Excel",
}
MODULES = {
    "NetCDF": "netcdf",
    "HDF5": "hdf5",
    "MATLAB": "matlab",
    "NumPy": "npy",
    "text": "tables",
    "Excel": "tables",
}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise KoopmanError(
            f"{path}: the suffix names no known format. Use .nc, .h5, .mat, .npy, .npz, .csv, .tsv or .xlsx."
        )
    return FORMATS[path.suffix.lower()]


def format_module(path: Path) -> Any:
    return import_module(f"koopman_core.io.{MODULES[format_of(path)]}")
