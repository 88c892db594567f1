"""The damped, unforced Duffing oscillator."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.labels import labelled_trajectory


def duffing_trajectory(
    steps: int = 50_000, dt: float = 0.0005, start: Sequence[float] = (-1.8760, 1.7868)
) -> tuple[np.ndarray, np.ndarray]:
    """Time (steps,) and state (steps, 2); row 0 is `start`."""
    return rk4(lambda x, y: (y, -0.5 * y + x - x * x * x), steps, dt, start)


def make(quick: bool) -> xr.Dataset:
    # The miniature covers the same 25 time units.
    time, state = duffing_trajectory(5_000, 0.005) if quick else duffing_trajectory()
    return labelled_trajectory(
        "duffing",
        time,
        state,
        title="Damped Duffing oscillator",
        equations="x' = y, y' = -0.5 y + x - x^3",
        credit="Equations: Duffing 1918; parameters and start from arXiv:2505.06806",
    )
