"""The Rössler system."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.labels import labelled_trajectory


def rossler_trajectory(
    steps: int = 64_000, dt: float = 0.01, start: Sequence[float] = (1.0, 1.0, 0.0)
) -> tuple[np.ndarray, np.ndarray]:
    """Time (steps,) and state (steps, 3); row 0 is `start`."""
    return rk4(lambda x, y, z: (-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)), steps, dt, start)


def make(quick: bool) -> xr.Dataset:
    # The miniature's length, and the 15/16 of it that the paper keeps, both reshape to 18 columns.
    time, state = rossler_trajectory(5_760, 0.025) if quick else rossler_trajectory()
    return labelled_trajectory(
        "rossler",
        time,
        state,
        title="Rössler system",
        equations="x' = -y - z, y' = x + 0.2 y, z' = 0.2 + z (x - 5.7)",
        credit="Equations: Rössler 1976",
    )
