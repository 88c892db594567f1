"""The Lorenz 1963 system."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.labels import labelled_trajectory


def lorenz_trajectory(
    steps: int = 200_000, dt: float = 0.001, start: Sequence[float] = (-8.0, 8.0, 27.0)
) -> tuple[np.ndarray, np.ndarray]:
    """Time (steps,) and state (steps, 3); row 0 is `start`."""
    return rk4(lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z), steps, dt, start)


def make(quick: bool) -> xr.Dataset:
    # The miniature is short enough that chaos does not amplify rounding into visible differences.
    time, state = lorenz_trajectory(6_000, 0.003) if quick else lorenz_trajectory()
    return labelled_trajectory(
        "lorenz",
        time,
        state,
        title="Lorenz 1963 system",
        equations="x' = 10 (y - x), y' = x (28 - z) - y, z' = x y - 8 z / 3",
        credit="Equations: Lorenz 1963",
    )
