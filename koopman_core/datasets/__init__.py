"""The paper's seven data sets. Importing this package loads no numerical library."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from koopman_core.errors import KoopmanError

if TYPE_CHECKING:
    from types import ModuleType

    import xarray as xr

NAMES = ("burgers", "cylinder", "duffing", "seattle", "lorenz", "rossler", "noaa")
DOWNLOADED = ("seattle", "noaa")
READ_FROM_PATH = ("cylinder", "noaa")


def make_dataset(name: str, *, quick: bool = False, path: str | Path | None = None) -> xr.Dataset:
    """One variable called `name`, time first, with its provenance in the attributes.

    The attribute `source` is "simulated", "measured", "file" or "stand-in". `quick` gives a miniature of
    the costly sets. `path` names the original cylinder file or the monthly NOAA file, which is read at
    full size whatever `quick` says.
    """
    module = _module(name)
    if path is None:
        return module.make(quick)
    if name not in READ_FROM_PATH:
        raise KoopmanError(f"Only cylinder and noaa can be read from a file. Leave out the path for {name}.")
    file = Path(path).expanduser()
    if not file.is_file():
        raise KoopmanError(f"There is no file {file}. Correct the path for {name}, or leave it out.")
    return module.read(file)


def real_file_available(name: str) -> bool:
    """Whether `make_dataset(name)` can do without a stand-in, which a simulated set always can.

    A file that is in neither the mirror nor the cache is fetched into the cache, with a short timeout.
    """
    _check_name(name)
    if name not in DOWNLOADED:
        return True
    from koopman_core.datasets.download import FILES, locate

    return locate(FILES[name]) is not None


def _module(name: str) -> ModuleType:
    _check_name(name)
    return import_module(f"{__name__}.{name}")


def _check_name(name: str) -> None:
    if name not in NAMES:
        raise KoopmanError(f"There is no data set called {name!r}. Choose one of {', '.join(NAMES)}.")
