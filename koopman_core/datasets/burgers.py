"""Viscous Burgers' equation, u_t + u u_x = 0.1 u_xx, periodic on [-8, 8)."""

import numpy as np
import xarray as xr
from scipy.integrate import solve_ivp

from koopman_core.datasets.labels import axis, labelled

VISCOSITY = 0.1
POINTS = 256
LENGTH = 16.0


def make(quick: bool) -> xr.Dataset:
    """101 times by 256 points. It is cheap, so the miniature is the same."""
    x = LENGTH * (np.arange(POINTS) / POINTS - 0.5)
    time = np.linspace(0, 10, 101)
    wavenumber = 2 * np.pi * np.fft.rfftfreq(POINTS, LENGTH / POINTS)
    derivatives = np.stack([1j * wavenumber, -(wavenumber**2)])

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        slope, curvature = np.fft.irfft(derivatives * np.fft.rfft(u))
        return VISCOSITY * curvature - u * slope

    # The step is capped well inside the stability limit, or the finest waves carry noise at the tolerance.
    start = np.exp(-((x + 2) ** 2))
    solution = solve_ivp(rate, (0, 10), start, "DOP853", time, rtol=1e-10, atol=1e-12, max_step=0.01)
    return labelled(
        "burgers",
        solution.y.T,
        [axis("time", time, "time"), axis("x", x, "position")],
        long_name="velocity",
        title="Viscous Burgers' equation",
        source="simulated",
        method="Fourier collocation in space and eighth-order Runge-Kutta in time",
        credit="Set-up: Rudy et al. 2017",
        equations="u_t + u u_x = 0.1 u_xx, u(x, 0) = exp(-(x + 2)^2), periodic on [-8, 8)",
    )
