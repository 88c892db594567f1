"""A model's spectrum, density and eigenfunctions, in the user's units and labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.preparation import Frame
from koopman_core.methods.starts import read_start
from koopman_core.methods.survey import FEWEST_SNAPSHOTS, Survey
from koopman_core.methods.verdict import Verdict
from koopman_core.numerics.windows import evenly
from koopman_core.series.basis import Basis, SnapshotBasis

SIZED_SNAPSHOTS = 128


def amplitudes_and_phases(basis: Basis, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's root mean square over the sensors, and its angle where it is largest."""

    def summary(block: np.ndarray, _: slice) -> tuple[np.ndarray, ...]:
        sizes = np.nan_to_num(np.abs(block))
        return (sizes**2).sum(axis=1), np.isfinite(block).sum(axis=1), _largest(np.nan_to_num(block))

    energy, count, peaks = zip(*basis.lift(modes).map(summary, "Sizing modes"), strict=True)
    amplitudes = np.sqrt(np.sum(energy, axis=0) / np.maximum(np.sum(count, axis=0), 1))
    return amplitudes, np.angle(_largest(np.transpose(peaks)))


def _largest(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return values[
        np.arange(len(values)), (sizes >= (1 - 1e-5) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    ]


def verdict_columns(verdicts: list[Verdict], basis: Basis) -> dict[str, Any]:
    """What a model file keeps of the table: all that needs the record."""
    amplitudes, phases = amplitudes_and_phases(basis, np.array([row.mode for row in verdicts], complex))
    return {
        "mode": np.array([row.index for row in verdicts]),
        "kind": [row.kind for row in verdicts],
        "verified": np.array([row.verified for row in verdicts]),
        "share": np.array([row.share for row in verdicts], float),
        "deviation": np.array([row.deviation for row in verdicts], complex),
        "amplitude": amplitudes,
        "phase": np.where([row.has_phase for row in verdicts], phases, np.nan),
    }


def spectrum_table(
    columns: dict[str, Any], eigenvalues: np.ndarray, rates: np.ndarray, residuals: np.ndarray, dt: float
) -> pd.DataFrame:
    eigenvalues, rates = eigenvalues[columns["mode"]], rates[columns["mode"]]
    frequency = rates.imag / (2 * np.pi)
    with np.errstate(divide="ignore"):
        period = 1 / np.abs(frequency)
    return pd.DataFrame(
        {
            "real": eigenvalues.real,
            "imag": eigenvalues.imag,
            "growth_rate": rates.real,
            "frequency": frequency,
            "period": period,
            "amplitude": columns["amplitude"],
            "residual": residuals[columns["mode"]],
            **{name: columns[name] for name in ("verified", "kind", "share", "phase")},
            "frequency_std": columns["deviation"].imag / (2 * np.pi * dt),
            "growth_rate_std": columns["deviation"].real / dt,
            "mode": columns["mode"],
        }
    )


def density_table(survey: Survey, basis: Basis) -> pd.DataFrame:
    """Its integral is the variance, averaged over the sensors. Scaling only sets their weights."""
    if not survey.is_possible:
        raise KoopmanError(
            f"a density needs a run of at least {FEWEST_SNAPSHOTS} snapshots that vary; give a longer record"
        )
    values, dt = survey.states.values, survey.states.dt
    rows = evenly(np.arange(len(values)), SIZED_SNAPSHOTS)
    sample = values[rows] - values.mean(axis=0)
    if isinstance(basis, SnapshotBasis) and basis.weights is not None:
        basis = replace(basis, weights=basis.weights[: values.shape[1]])  # spod appends its modes
    sizes = amplitudes_and_phases(basis, sample)[0]
    per_sensor = np.sum(sizes**2) / np.linalg.norm(sample) ** 2
    columns = survey.density()
    frequency = columns.pop("frequency") / dt
    return pd.DataFrame(
        {"frequency": frequency} | {name: each * per_sensor * dt for name, each in columns.items()}
    )


def eigenfunction_values(data: Any, dynamics: Dynamics, frame: Frame, lag: int) -> Any:
    """An array, or a DataArray if `data` has times. Each row is of the window that ends there."""
    clock, memory = replace(frame.clock, dt=frame.clock.dt / lag), dynamics.memory
    sensors, steps = read_start(data, frame.layout, clock)
    dead = np.isnan(sensors).all(axis=0)
    whole = (np.isfinite(sensors) | dead).all(axis=1)
    states = frame.basis.project(sensors if whole.all() else sensors[whole])
    known = steps[whole]
    if not len(known) or not np.isfinite(states).all():
        raise KoopmanError("every snapshot lacks a sensor that the model needs; fill them with reconstruct")
    parts, found = [], []
    for ends in np.array_split(np.arange(len(known)), -(-states.size * memory // 2**21)):
        wanted = known[ends, None] - lag * np.arange(memory)[::-1]
        rows = np.searchsorted(known, wanted - 0.02)
        full = (np.abs(known[rows] - wanted) <= 0.02).all(axis=1)
        if full.any():
            parts.append(dynamics.eigenfunctions(states[rows[full]]))
            found.append(np.flatnonzero(whole)[ends[full]])
    if not parts:
        raise KoopmanError(f"this model uses delays: give at least {memory} snapshots, one step apart")
    values = np.full((len(steps), parts[0].shape[1]), np.nan, complex)
    values[np.concatenate(found)] = np.concatenate(parts)
    layout = frame.layout
    if not isinstance(data, xr.DataArray | xr.Dataset) or layout.time_name not in data.coords:
        return values
    times = (layout.time_dim, np.sort(np.atleast_1d(data[layout.time_name].values)))
    return xr.DataArray(values, {layout.time_name: times}, (layout.time_dim, "mode"), "eigenfunction")
