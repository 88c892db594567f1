"""File formats, by suffix. Each is a module with `read` and `write`, imported when it is needed."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from koopman_core.errors import KoopmanError

FORMATS = {
    **dict.fromkeys([".nc", ".nc4", ".cdf", ".netcdf"], "NetCDF"),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5"], "HDF5"),
    ".zarr": "Zarr",
    ".mat": "MATLAB",
    **dict.fromkeys([".npy", ".npz"], "NumPy"),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".asc"], "text"),
    ".xlsx": "Excel",
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
}
TABLES = ("text", "Excel", "Parquet")
WITH_ATTRIBUTES = ("NetCDF", "HDF5", "Zarr")
MODULES = {"NetCDF": "netcdf", "HDF5": "hdf5", "Zarr": "zarr_store", "MATLAB": "matlab", "NumPy": "npy"}
EXTRAS = {"Parquet": "pyarrow", "Zarr": "zarr"}  # each extra is named after its format


def format_of(path: Path) -> str:
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise KoopmanError(
            f"{path}: the suffix names no known format. "
            "Use .nc, .h5, .zarr, .mat, .npy, .npz, .csv, .tsv, .xlsx or .parquet."
        )
    if kind in EXTRAS and not find_spec(EXTRAS[kind]):
        raise KoopmanError(
            f"{path}: {kind} needs {EXTRAS[kind]}. Install it: pip install '.[{kind.lower()}]' in a clone"
        )
    return kind


def format_module(path: Path) -> Any:
    return import_module(f"koopman_core.io.{MODULES.get(format_of(path), 'tables')}")
