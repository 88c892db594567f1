"""Make one of the paper's data sets."""

from pathlib import Path

from koopman_core.datasets import make_dataset
from koopman_core.errors import KoopmanError
from koopman_core.files import atomic_path


def run(output: Path, original: Path | None = None, *, name: str, quick: bool, stand_in: bool = True) -> None:
    """`stand_in` is False where the run was planned around real data."""
    dataset = make_dataset(name, quick=quick, path=original)
    if dataset.attrs["source"] == "stand-in" and not stand_in:
        # Writing it would record a stand-in as real data, and no later run would replace it.
        raise KoopmanError(
            f"The real file for {name} is out of reach. Set KOOPMAN_DATA_MIRROR, or run again for a stand-in."
        )
    with atomic_path(output) as scratch:
        dataset.to_netcdf(scratch, engine="netcdf4")
