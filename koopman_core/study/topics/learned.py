"""The learned methods beside their linear counterparts, each scored after its training record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.datasets.rossler import rossler_trajectory
from koopman_core.methods.base import Method
from koopman_core.methods.dmd import DMD
from koopman_core.methods.fourier import Fourier
from koopman_core.methods.hankel import HankelDMD
from koopman_core.methods.havok import HAVOK
from koopman_core.methods.learned.deep_havok import DeepHAVOK
from koopman_core.methods.learned.deep_koopman import DeepKoopman
from koopman_core.methods.learned.forcing import VALID_ERROR
from koopman_core.methods.learned.lkis import LKIS
from koopman_core.plots.learned import Comparison, eigenvalue_figure, forecast_figure
from koopman_core.study.findings import Findings

FIXED_POINT_EIGENVALUES = (0.9, 0.81, 0.5)
Rows = list[dict[str, Any]]


def run(quick: bool) -> Findings:
    rows, spectra = _fixed_point(seeds=1 if quick else 5)
    cycle = rk4(lambda x, y: (y, 2 * (1 - x * x) * y - x), 7_000, 0.02, (2.0, 0.0))[1][1000::5, 0]
    pulses = np.sin(2 * np.pi * np.arange(3_000) / 24.37) ** 17
    periodic = [
        _periodic("Van der Pol, x alone", cycle, 76, 0.2, {"lkis": LKIS(), "hankel": HankelDMD()}),
        _periodic(
            "sin¹⁷, period 24.37",
            pulses,
            1_000,
            0.05,
            {"deep-koopman": DeepKoopman(), "fourier": Fourier(), "fourier, one tone": Fourier(rank=2)},
        ),
    ]
    length, starts = (4_000, 10) if quick else (15_000, 40)
    lorenz = lorenz_trajectory(length + 8_000, 0.01)[1][:, 0]
    rossler = rossler_trajectory(2 * length + 32_000, 0.025)[1][::2, 0]
    chaotic = [
        _chaotic("Lorenz, x alone", lorenz, 0.01, length, 1_000, starts),
        _chaotic("Rössler, x alone", rossler, 0.05, length, 4_000, starts),
    ]
    for more, _ in periodic + chaotic:
        rows += more
    return Findings(
        title="Learned models",
        summary="LKIS, deep Koopman and Deep HAVOK with no options, each beside a linear method. "
        "Errors are relative to the signal's fluctuation, on data after the training record.",
        tables={"learned": pd.DataFrame(rows)},
        figures={
            "learned_eigenvalues": eigenvalue_figure(FIXED_POINT_EIGENVALUES, spectra),
            "learned_periodic": forecast_figure([comparison for _, comparison in periodic]),
            "learned_chaotic": forecast_figure([comparison for _, comparison in chaotic]),
        },
        captions={
            "learned": "Each learned method, then its linear counterpart. The valid time is the median, over "
            f"{starts} starts, of the lead at which the error passes {VALID_ERROR} of the fluctuation.",
            "learned_eigenvalues": "The map (x, y) → (0.9x, 0.5y + 0.31x²) is linear in x, y and x². DMD "
            "lacks the observable x², which LKIS learns. The eigenvalue 1 belongs to the constant.",
            "learned_periodic": "Forecasts of periodic signals; the left panels show their last 76 steps. "
            "The grey line is the learned method's target for the root mean square error.",
            "learned_chaotic": "Free runs from the record's end (left) and the median error over all starts "
            "(right). HAVOK sets its forcing to zero. The grey line ends the valid time.",
        },
    )


def _row(signal: str, method: str, measure: str, value: float) -> dict[str, Any]:
    return {"signal": signal, "method": method, "measure": measure, "value": float(value)}


def _fixed_point(seeds: int) -> tuple[Rows, dict[str, np.ndarray]]:
    errors: dict[str, list[float]] = {"lkis": [], "dmd": []}
    spectra = {}
    for seed in range(seeds):
        x = np.random.default_rng(seed).uniform(-1, 1, (400, 2))
        y = np.column_stack([0.9 * x[:, 0], 0.5 * x[:, 1] + 0.31 * x[:, 0] ** 2])
        for name, method in (("lkis", LKIS(seed=seed)), ("dmd", DMD())):
            spectra[name] = found = method.fit_pairs(x, y).eigenvalues
            errors[name].append(max(np.abs(found - true).min() for true in FIXED_POINT_EIGENVALUES))
    return [
        _row("Fixed-point map", name, "worst eigenvalue error", max(e)) for name, e in errors.items()
    ], spectra


def _periodic(
    title: str, signal: np.ndarray, steps: int, target: float, methods: Mapping[str, Method]
) -> tuple[Rows, Comparison]:
    record, truth = signal[:-steps], signal[-steps:]
    forecasts = {name: method.fit(record).forecast(steps) for name, method in methods.items()}
    errors = {name: np.abs(forecast - truth) / truth.std() for name, forecast in forecasts.items()}
    rows = [
        _row(title, name, f"error over {steps} steps", np.sqrt(np.mean(e**2))) for name, e in errors.items()
    ]
    worst = {name: np.maximum.accumulate(error) for name, error in errors.items()}
    return rows, Comparison(
        title, np.arange(1, steps + 1), "steps", truth, forecasts, worst, slice(-76, None), target
    )


def _chaotic(
    title: str, signal: np.ndarray, dt: float, length: int, steps: int, starts: int
) -> tuple[Rows, Comparison]:
    origins = np.linspace(length, len(signal) - steps, starts).astype(int)
    truth = signal[origins[:, None] + np.arange(steps)]
    rows, forecasts, errors = [], {}, {}
    for method in (DeepHAVOK(), HAVOK()):
        model = method.fit(signal[:length], dt=dt)
        runs = np.array([model.forecast(steps, start=signal[:origin]) for origin in origins])
        worst = np.maximum.accumulate(np.abs(runs - truth), axis=1) / signal.std()
        rows.append(
            _row(title, method.name, "valid time", dt * np.median((worst <= VALID_ERROR).sum(axis=1)))
        )
        forecasts[method.name], errors[method.name] = runs[0], np.median(worst, axis=0)
    leads = dt * np.arange(1, steps + 1)
    return rows, Comparison(title, leads, "time units", truth[0], forecasts, errors, slice(None), VALID_ERROR)
