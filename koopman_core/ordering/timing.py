"""An ordering as times, which the rest of the package can work with."""

from typing import Any

import numpy as np
import xarray as xr

from koopman_core.reconstruction.api import reconstruct

REPEAT = 0.05  # of the mean step: closer phases count as the same
LEAST_STEP, NUDGE = 1e-9, 5e-7  # in cycles


def stand_in_times(found: xr.Dataset) -> np.ndarray:
    """For each given snapshot, its place on a path, or its phase; no two are equal."""
    sequence, phases = found["order"].values, found["phase"].values
    if found.attrs["shape"] != "cycle":
        return np.argsort(sequence)
    places, same = np.arange(len(sequence)), REPEAT / len(sequence)
    if np.mean(np.diff(phases[sequence]) < same) < 1 / 3:
        ramp = LEAST_STEP * places
        return (np.maximum.accumulate(phases[sequence] - ramp) + ramp)[np.argsort(sequence)]
    # A camera locked to the cycle. Clumps of times invite aliases, so each repeat goes in a later cycle.
    phases = phases - (phases > 1 - same)
    sequence = np.argsort(phases)
    is_new = np.diff(phases[sequence], prepend=-1) >= same
    return phases + (places - np.maximum.accumulate(places * is_new))[np.argsort(sequence)]


def mean_cycle(dataset: xr.Dataset, time: str, count: int, **options: Any) -> xr.Dataset:
    """`reconstruct` at `count` even phases, from snapshots whose coordinate `time` has their own."""
    dim, phases, even = dataset[time].dims[0], dataset[time].values % 1, np.arange(count) / count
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
