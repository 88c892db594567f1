"""The paper's protocol: fit the given snapshots as if they were consecutive, and score one of them.

mode           the Koopman mode whose eigenvalue is nearest 1, scaled to the given snapshot by least squares
replay         Σ λⁿ φ(x₁) ξ over all modes, against the given snapshot
replay-true    the same, against the snapshot of that number before the shuffle
replay-powers  the same from powers of the operator, which needs no eigenvectors
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.methods.havok import HAVOK
from koopman_core.methods.kedmd import KernelEDMD
from koopman_core.methods.resdmd import verified
from koopman_core.progress import track
from koopman_core.study.config import Fitting, Protocol
from koopman_core.study.kernels import RAW, KernelChoice, kernel_choices
from koopman_core.study.metrics import relative_error, score
from koopman_core.study.records import StudyRecord
from koopman_core.study.sampling import as_snapshots, given_times, shown_row
from koopman_core.study.verdicts import DEFECTIVE

COLUMNS = ["dataset", "source", "method", "kernel", "bandwidth", "reading", "seed", "given", "shown", "sigma"]
COLUMNS += ["relative_l2", "mean_relative_l2", "ewe_sum", "ewe_median", "ewe_max", "zeros_left_out"]
COLUMNS += ["gram_condition", "eigenvector_condition", "note"]
DRAWN = ["mode", "replay"]

Row = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One sample of a record, in coordinates that keep all distances: snapshot = coordinates @ basis."""

    seed: int
    coordinates: np.ndarray  # (given snapshot, coordinate)
    basis: np.ndarray  # (coordinate, entry), orthonormal rows
    row: int  # of the shown snapshot
    given: np.ndarray  # (entry,) the shown snapshot
    true: np.ndarray | None  # (entry,) the snapshot of that number before the shuffle, if there is one

    def scored(self, estimate: np.ndarray, actual: np.ndarray) -> Row:
        mean = self.coordinates.mean(axis=0) @ self.basis
        return score(estimate, actual) | {"mean_relative_l2": relative_error(mean, actual)}

    @property
    def labels(self) -> Row:
        return {"seed": self.seed, "given": len(self.coordinates), "shown": self.row + 1}


def run_experiment(
    record: StudyRecord, protocol: Protocol, fitting: Fitting, seeds: Sequence[int]
) -> tuple[pd.DataFrame, xr.Dataset]:
    """All of a record's rows of ewe.csv, and the first seed's estimates for the figures."""
    trials = make_trials(record, protocol, seeds)
    choices = kernel_choices(fitting.sigma)
    rows, drawn = [], []
    for trial in trials:
        for choice in choices:
            model = _fit(trial, choice, fitting.centers)
            estimates = _estimates(trial, model)
            rows += _kernel_rows(trial, choice, model, estimates)
            if trial is trials[0]:
                rows.append(_filtered_row(trial, choice, model, fitting.residual_tolerance))
                drawn.append(_for_figures(trial, choice, model, estimates))
    rows.append(_havok_row(trials[0], record, protocol))
    first = trials[0]
    shown = xr.concat(drawn, "fit").assign(
        given=("entry", first.given), true=("entry", first.given if first.true is None else first.true)
    )
    return _table(rows, record), shown.assign_attrs(first.labels)


def kernel_table(
    record: StudyRecord, trial: Trial, choices: Sequence[KernelChoice], centers: int
) -> pd.DataFrame:
    """The rows of ewe.csv for one trial and these kernels."""
    rows = []
    for choice in track(choices, "Fitting"):
        model = _fit(trial, choice, centers)
        rows += _kernel_rows(trial, choice, model, _estimates(trial, model))
    return _table(rows, record)


def make_trials(record: StudyRecord, protocol: Protocol, seeds: Sequence[int]) -> list[Trial]:
    values = record.values.astype(float)
    if not protocol.shuffle:
        snapshots = as_snapshots(values[given_times(len(values), protocol, 0)], protocol)
        row = shown_row(len(snapshots), protocol)
        return [Trial(seed, *_rotated(snapshots), row, snapshots[row], None) for seed in seeds]
    coordinates, basis = _rotated(values)
    orders = [given_times(len(values), protocol, seed) for seed in seeds]
    row = shown_row(len(orders[0]), protocol)
    return [
        Trial(seed, coordinates[order], basis, row, values[order[row]], values[row])
        for seed, order in zip(seeds, orders, strict=True)
    ]


def _rotated(snapshots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One rotation of wide snapshots serves every shuffle and kernel, since a kernel sees only distances."""
    if snapshots.shape[1] <= len(snapshots):
        return snapshots, np.eye(snapshots.shape[1])
    basis, coordinates = np.linalg.qr(snapshots.T)
    return coordinates.T, basis.T


def _fit(trial: Trial, choice: KernelChoice, centers: int) -> Any:
    return KernelEDMD(**choice.settings, centers=centers).fit(trial.coordinates, **RAW)


def _estimates(trial: Trial, model: Any) -> dict[str, np.ndarray]:
    """The shown snapshot, (entry,), by reading."""
    dynamics, count = model.dynamics, trial.row + 1
    with np.errstate(all="ignore"):
        mode = dynamics.koopman_modes[np.abs(dynamics.eigenpairs[0] - 1).argmin()]
        # The real part of a complex multiple of the mode is any blend of its real and imaginary parts.
        parts = np.column_stack([mode.real, mode.imag])
        states = {
            "mode": parts @ np.linalg.lstsq(parts, model.states.values[trial.row], rcond=1e-8)[0],
            "replay": dynamics.replay_by_eigenvectors(count)[-1],
            "replay-powers": dynamics.replay_by_powers(count)[-1],
        }
        return {reading: _lifted(trial, model, state[None])[0] for reading, state in states.items()}


def _lifted(trial: Trial, model: Any, states: np.ndarray) -> np.ndarray:
    return model.labelled(states, np.arange(len(states))) @ trial.basis


def _kernel_rows(
    trial: Trial, choice: KernelChoice, model: Any, estimates: dict[str, np.ndarray]
) -> list[Row]:
    scores = {reading: trial.scored(estimate, trial.given) for reading, estimate in estimates.items()}
    if trial.true is not None:
        scores["replay-true"] = trial.scored(estimates["replay"], trial.true)
    fit = _fit_labels(trial, choice, model) | {"method": "kedmd"}
    if len(model.dynamics.centers) < len(trial.coordinates) - 1:
        fit["note"] = f"{len(model.dynamics.centers)} centres stand for all pairs, so no replay can be exact."
    return [fit | {"reading": reading} | errors for reading, errors in scores.items()]


def _fit_labels(trial: Trial, choice: KernelChoice, model: Any) -> Row:
    return {
        **trial.labels,
        **choice.labels,
        "sigma": model.dynamics.bandwidth,
        "gram_condition": model.dynamics.gram_condition,
        "eigenvector_condition": model.dynamics.eigenvector_condition,
    }


def _filtered_row(trial: Trial, choice: KernelChoice, model: Any, tolerance: float) -> Row:
    """The replay from only those modes whose held-out residual is below `tolerance`."""
    labels = _fit_labels(trial, choice, model) | {"method": "resdmd", "reading": "replay"}
    if model.dynamics.eigenvector_condition > DEFECTIVE:
        return labels | {"note": "The eigenvectors are defective, so modes cannot be left out one by one."}
    try:
        filtered = verified(model, tolerance)
    except KoopmanError:
        return labels | {"note": f"No eigenvalue has a held-out residual of at most {tolerance:g}."}
    estimate = _estimates(trial, filtered)["replay"]
    return labels | trial.scored(estimate, trial.given) | {"note": filtered.notes[-1]}


def _havok_row(trial: Trial, record: StudyRecord, protocol: Protocol) -> Row:
    """HAVOK on the record in time order, replayed under its known forcing and then reshaped."""
    labels = trial.labels | {"method": "havok", "reading": "replay"}
    if protocol.shuffle:
        return labels | {"note": "Delay coordinates need snapshots in time order, which a shuffle destroys."}
    try:
        model = HAVOK().fit(
            record.values[: protocol.keep].astype(float), record.times[: protocol.keep], **RAW
        )
        estimate = as_snapshots(model.replay(), protocol)[trial.row]
    except KoopmanError as error:
        return labels | {"note": str(error)}
    return labels | trial.scored(estimate, trial.given) | {"note": " ".join(model.notes)}


def _for_figures(
    trial: Trial, choice: KernelChoice, model: Any, estimates: dict[str, np.ndarray]
) -> xr.Dataset:
    errors = [relative_error(estimates[reading], trial.given) for reading in DRAWN]
    drawn = xr.Dataset(
        {
            "estimate": (("reading", "entry"), [estimates[name] for name in DRAWN]),
            "error": ("reading", errors),
        },
        {"reading": DRAWN},
    )
    if len(trial.given) == 2:  # A state of two entries is drawn in the plane, with the replay that led to it.
        with np.errstate(all="ignore"):
            path = _lifted(trial, model, model.dynamics.replay_by_eigenvectors(trial.row + 1))
        drawn["path"] = (("step", "entry"), path)
    labels = choice.labels | {"defective": model.dynamics.eigenvector_condition > DEFECTIVE}
    return drawn.expand_dims("fit").assign_coords({name: ("fit", [label]) for name, label in labels.items()})


def _table(rows: list[Row], record: StudyRecord) -> pd.DataFrame:
    table = pd.DataFrame(rows).assign(dataset=record.name, source=record.source).reindex(columns=COLUMNS)
    return table.sort_values(
        "method", key=lambda methods: methods != "kedmd", kind="stable", ignore_index=True
    )
