"""HAVOK on the Lorenz system: its banded matrix, its attractor, and its forcing before lobe switches."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.methods.havok import HAVOK, HavokModel
from koopman_core.numerics import hankel as routes
from koopman_core.plots import havok as plots
from koopman_core.study.findings import Findings

RANK = 15
WARNING_TIME = 0.25
CAPTIONS = {
    "havok_matrix": f"A and B at rank {RANK}, and the band above the diagonal.",
    "havok_measures": "The structure of A, runs with and without forcing, and the forcing's statistics.",
    "havok_switches": "The share of lobe switches, and of all times, with an alarm in the "
    f"{WARNING_TIME} time units before. Both alarms are active equally often.",
    "havok_routes": f"How many of the leading {RANK} singular values each route gets, against blocked QR.",
    "havok_attractor": "The attractor in delay coordinates, coloured where the forcing is active.",
    "havok_forcing": "The record and its replay, the forcing, and the forcing's heavy-tailed distribution.",
}


def _warnings(alarms: dict[str, np.ndarray], x: np.ndarray, dt: float) -> pd.DataFrame:
    """How often each alarm has sounded in the WARNING_TIME before a lobe switch, and before any time."""
    switches, rows = np.flatnonzero(np.diff(np.sign(x))), []
    for name, alarm in alarms.items():
        warned = np.convolve(alarm, np.ones(round(WARNING_TIME / dt)))[: len(alarm)] > 0
        rows.append((name, alarm.mean(), len(switches), warned[switches].mean(), warned.mean()))
    return pd.DataFrame(
        rows, columns=["alarm", "active_share", "switches", "before_a_switch", "before_any_time"]
    )


def _routes(x: np.ndarray, delays: int) -> pd.DataFrame:
    hankel = routes.Hankel.of(x, delays)
    lags = np.abs(np.subtract.outer(np.arange(delays), np.arange(delays)))
    toeplitz = routes.autocorrelation(hankel.values, delays)[lags] * hankel.shape[0]
    exact = routes.svd_by_qr(hankel).singular_values[:RANK]
    chosen = routes.hankel_svd(hankel, RANK)
    found = {
        "Toeplitz autocorrelation": np.sqrt(np.linalg.svd(toeplitz, compute_uv=False)),
        "autocorrelation with end corrections": routes.svd_by_gram(hankel).singular_values,
        f"{chosen.route} (chosen)": chosen.singular_values,
    }
    correct = [
        np.append(np.abs(values[:RANK] / exact - 1) < 0.01, False).argmin() for values in found.values()
    ]
    return pd.DataFrame({"route": list(found), "values_within_1_percent": correct})


def _measures(model: HavokModel, x: np.ndarray, replay: np.ndarray, free: np.ndarray) -> dict[str, float]:
    matrix, size = model.A, np.linalg.norm(model.A)
    distance = np.abs(np.subtract.outer(*2 * [np.arange(len(matrix))]))
    return {
        "symmetric_share": float(np.linalg.norm(matrix + matrix.T) / size),
        "share_off_the_band": float(np.linalg.norm(matrix[distance != 1]) / size),
        "replay_correlation": np.corrcoef(replay, x)[0, 1],
        "unforced_correlation": np.corrcoef(free, x)[0, 1],
    } | asdict(model.forcing_statistics())


def run(quick: bool) -> Findings:
    # The miniature stops before chaos turns rounding into a different trajectory.
    count, dt, delays = (6000, 0.004, 50) if quick else (200_000, 0.001, 100)
    times, state = lorenz_trajectory(count, dt)
    x = state[:, 0]
    model = HAVOK(delays, RANK).fit(x, dt=dt)
    replay, free = model.replay(), model.predict(times)
    measures = _measures(model, x, replay, free)
    active, newest = model.forcing_active(), x[delays - 1 :]
    large = np.abs(newest) > np.quantile(np.abs(newest), 1 - active.mean())
    warnings = _warnings({"forcing": active, "large |x|": large}, newest, dt)
    band = pd.DataFrame(
        {"row": np.arange(1, RANK), "superdiagonal": np.append(np.diag(model.A, 1), model.B[-1])}
    )
    shown = slice(round(25 / dt))
    traces = pd.DataFrame(
        {
            "truth": newest,
            "replay": replay[delays - 1 :],
            "unforced": free[delays - 1 :],
            "forcing": model.forcing,
            "active": active,
        },
        index=model.window_times,
    )
    summary = (
        f"From x alone, the matrix is antisymmetric to {measures['symmetric_share']:.1%}. "
        f"Replayed under the known forcing, the model correlates {measures['replay_correlation']:.4f} with "
        f"the record; without it, {measures['unforced_correlation']:.2f}, so a replay is no forecast. "
        f"The forcing is active before {warnings.before_a_switch[0]:.0%} of lobe switches and "
        f"{warnings.before_any_time[0]:.0%} of all times; a threshold on |x| gives "
        f"{warnings.before_a_switch[1]:.0%} and {warnings.before_any_time[1]:.0%}."
    )
    return Findings(
        "HAVOK on the Lorenz system",
        summary,
        tables={
            "havok_matrix": band,
            "havok_measures": pd.DataFrame([measures]),
            "havok_switches": warnings,
            "havok_routes": _routes(x, delays),
        },
        figures={
            "havok_matrix": plots.matrix(model.A, model.B, band),
            "havok_attractor": plots.attractor(model.coordinates[: 3 * shown.stop], active[: 3 * shown.stop]),
            "havok_forcing": plots.forcing(traces.iloc[shown], model.forcing / model.forcing.std()),
        },
        captions=CAPTIONS,
    )
