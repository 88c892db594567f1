"""Smoothed spectral measures: their orders of convergence, and the pendulum's continuous spectrum."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from koopman_core.methods.edmd import EDMD
from koopman_core.plots.spectra import plot_measures
from koopman_core.spectra.measures import smoothed_measure, spectral_measure
from koopman_core.study.findings import Findings

SMOOTHINGS = (0.2, 0.1, 0.05, 0.025)
PENDULUM_SMOOTHING = 0.25
ANGLES = np.linspace(-np.pi, np.pi, 401)


def run(quick: bool) -> Findings:
    errors = pd.DataFrame(
        [(order, width, shift_error(order, width)) for order in range(1, 7) for width in SMOOTHINGS],
        columns=["order", "smoothing", "error"],
    )
    errors["observed_order"] = -np.log2(errors.error).groupby(errors.order).diff()
    finest = errors[errors.smoothing == SMOOTHINGS[-1]].observed_order
    pendulum = pendulum_densities(quick)
    gap = (pendulum["order 1"] - pendulum["reference"]).abs().max() / pendulum["reference"].max()
    return Findings(
        title="Spectral measures",
        summary=(
            "On a density known in closed form, kernels of order 1 to 6 converge at the observed orders "
            f"{', '.join(f'{order:.1f}' for order in finest)}. For the nonlinear pendulum, whose spectrum is "
            f"continuous, the density from one-step pairs is within {gap:.1%} of its peak of the density "
            "from long trajectories, at the same smoothing."
        ),
        tables={"spectral_measure_orders": errors},
        figures={"spectral_measures": plot_measures(errors, pendulum)},
        captions={
            "spectral_measure_orders": (
                "Largest error in the density of the shift operator, and its rate of decrease from the row "
                "above."
            ),
            "spectral_measures": (
                "Left: error against smoothing width for the shift operator. Right: the pendulum x″ = −sin "
                "x at a step of 1, for g = exp(ix − x′²/2) with unit norm and a width of "
                f"{PENDULUM_SMOOTHING}. Small swings give the peaks near ±1, and the part of g that is "
                "conserved gives the one at 0. Dots come from autocorrelations along long trajectories, "
                "with no dictionary."
            ),
        },
    )


def shift_error(order: int, smoothing: float) -> float:
    """For the shift on 60 terms and g_k = √0.75 (e⁻ⁱ/2)^k, whose density is a Poisson kernel about θ = 1."""
    angles = 1 + ANGLES
    coefficients = np.sqrt(0.75) * (0.5 * np.exp(-1j)) ** np.arange(60)
    exact = 0.75 / (2 * np.pi * (1.25 - np.cos(angles - 1)))
    return float(
        np.abs(smoothed_measure(np.eye(60, k=-1), coefficients, angles, smoothing, order) - exact).max()
    )


def pendulum_densities(quick: bool) -> pd.DataFrame:
    """By angle: densities of order 1 and 4 from pairs, and the order 1 density from autocorrelations."""
    harmonics, hermite, grid, lags = (5, 12, (24, 40), 20) if quick else (10, 24, (48, 90), 35)
    position, speed = np.meshgrid(np.arange(grid[0]) * 2 * np.pi / grid[0], np.linspace(-6, 6, grid[1]))
    paths = _swing(position.ravel(), speed.ravel(), lags)
    values = np.exp(1j * paths[..., 0] - paths[..., 1] ** 2 / 2)
    values /= np.sqrt(np.mean(np.abs(values[0]) ** 2))
    model = EDMD(partial(_fourier_hermite, harmonics, hermite)).fit_pairs(paths[0], paths[1])
    table = pd.DataFrame({"angle": ANGLES})
    for order in (1, 4):
        table[f"order {order}"] = spectral_measure(model, ANGLES, values[0], PENDULUM_SMOOTHING, order)
    # Order 1 is Poisson's kernel, which damps the correlation at lag n by (1 + ε)⁻ⁿ.
    lag = np.arange(lags + 1)
    damped = values @ values[0].conj() / values.shape[1] / (1 + PENDULUM_SMOOTHING) ** lag
    table["reference"] = ((np.exp(-1j * np.outer(ANGLES, lag)) @ damped).real - 0.5) / np.pi
    return table


def _swing(position: np.ndarray, speed: np.ndarray, steps: int) -> np.ndarray:
    """(step, start, 2) states at whole times."""
    count = len(position)
    solution = solve_ivp(
        lambda _, state: np.concatenate([state[count:], -np.sin(state[:count])]),
        (0, steps),
        np.concatenate([position, speed]),
        "DOP853",
        np.arange(steps + 1),
        rtol=1e-7,
        atol=1e-7,
    )
    return solution.y.reshape(2, count, -1).T


def _fourier_hermite(harmonics: int, hermite: int, states: np.ndarray) -> np.ndarray:
    phases = states[:, :1] * np.arange(harmonics + 1)
    waves = np.hstack([np.cos(phases), np.sin(phases[:, 1:])])
    speed = 1.5 * states[:, 1]  # narrower functions resolve more of the region where g lives
    envelopes = np.polynomial.hermite.hermvander(speed, hermite - 1) * np.exp(-(speed[:, None] ** 2) / 2)
    return (waves[:, :, None] * envelopes[:, None]).reshape(len(states), -1)
