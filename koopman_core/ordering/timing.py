"""An ordering as times, which the rest of the package can work with."""

from typing import Any

import numpy as np
import xarray as xr

from koopman_core.reconstruction.api import reconstruct

# As shares of the mean step. Almost equal times would pass for a record on a very fine grid.
LEAST_STEP, REPEAT = 0.01, 0.05
NUDGE = 5e-7  # in cycles


def stand_in_times(found: xr.Dataset) -> np.ndarray:
    """For each given snapshot, its place on a path, or its phase; no two are equal."""
    sequence = found["order"].values
    places = np.argsort(sequence)
    if found.attrs["shape"] != "cycle":
        return places
    ramp = LEAST_STEP * np.arange(len(sequence)) / len(sequence)
    return (np.maximum.accumulate(found["phase"].values[sequence] - ramp) + ramp)[places]


def mean_cycle(dataset: xr.Dataset, time: str, count: int, **options: Any) -> xr.Dataset:
    """`reconstruct` at `count` even phases, from snapshots whose coordinate `time` has their own."""
    dim, phases, even = dataset[time].dims[0], dataset[time].values, np.arange(count) / count
    # A repeat of a snapshot would vouch for it in validation, and the band would then be too narrow.
    distinct = np.diff(np.sort(phases), prepend=phases.max() - 1) > REPEAT / len(phases)
    kept = np.sort(np.argsort(phases)[distinct])
    dataset, phases = dataset.isel({dim: kept}), phases[kept]
    # Cut open at its narrowest gap, the cycle has no wanted phase far beyond its ends.
    line = np.sort(phases)
    cut = line[np.diff(line).argmin() + 1]
    # At a snapshot's very own time, `reconstruct` would return it, noise and all, with no band.
    at = (even + NUDGE - cut) % 1
    result = reconstruct(dataset, (phases - cut) % 1, at=at, time=time, **options)
    result = result.isel({dim: np.argsort(np.argsort(at))})
    return result.assign_coords({time: (dim, even, dataset[time].attrs)})
