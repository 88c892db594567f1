"""Convolutional coordinates: exact recovery and crowding, Van der Pol, and the Schrödinger breather."""

import numpy as np
import pandas as pd

from koopman_core.datasets.integrate import rk4
from koopman_core.methods.convolutional import Convolutional
from koopman_core.methods.edmd import EDMD
from koopman_core.methods.hankel import HankelDMD
from koopman_core.plots import convolutional as plots
from koopman_core.study.findings import Findings

STEP, SUBSTEPS = 0.05, 10
SMALLEST_ERROR = 1e-16
TRANSIENT_RECORD = 1200
CAPTIONS = {
    "convolutional_crowding": "Eigenvalue error for sin t + sin (1 + gap) t at rank 4, with dt = 0.01.",
    "convolutional_cycle": "Van der Pol on its limit cycle (200 delays, rank 20): the fundamental, beside "
    "the zero crossings' and 1 − ε²/16 + 17ε⁴/3072, and the error of harmonics 3 and 5.",
    "convolutional_transient": "Van der Pol (ε = 1) from near its fixed point: linear free runs in at most "
    "28 observables. The window must be about as long as the transient.",
    "convolutional_schroedinger": "The nonlinear Schrödinger breather: relative error over 200 steps after "
    "the record, and the error of the eigenvalues i(1/2 + 4k), k = −1 to 2.",
}


def van_der_pol_states(damping: float, count: int, start: tuple[float, float]) -> np.ndarray:
    """(count, 2) values of x and dx/dt for x'' = damping (1 - x²) x' - x, STEP apart."""
    path = rk4(lambda x, v: (v, damping * (1 - x * x) * v - x), count * SUBSTEPS, STEP / SUBSTEPS, start)[1]
    return path[::SUBSTEPS]


def van_der_pol(damping: float, count: int) -> np.ndarray:
    """x on the limit cycle. Transients decay at about the rate `damping`, and are skipped."""
    skipped = round(25 / min(damping, 1) / STEP)
    return van_der_pol_states(damping, skipped + count, (2.0, 0.0))[skipped:, 0]


def breather(times: np.ndarray) -> np.ndarray:
    """(time, 512) exact solution of i u_t + u_xx / 2 + |u|² u = 0 from 2 sech x, on [-15, 15)."""
    x, t = np.linspace(-15, 15, 512, endpoint=False), times[:, None]
    numerator = 4 * np.exp(0.5j * t) * (np.cosh(3 * x) + 3 * np.exp(4j * t) * np.cosh(x))
    return numerator / (np.cosh(4 * x) + 4 * np.cosh(2 * x) + 3 * np.cos(4 * t))


def _miss(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest distance from an expected rate to the nearest one found."""
    return max(float(np.abs(found[:, None] - expected).min(axis=0).max()), SMALLEST_ERROR)


def _error(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def _crowding(quick: bool) -> pd.DataFrame:
    times, rows = np.arange(5000) * 0.01, []
    for delays in (21, 201):
        for gap in (np.sqrt(2) - 1, 0.1, 0.01) if quick else (np.sqrt(2) - 1, 0.1, 0.03, 0.01, 0.003, 0.001):
            model = Convolutional(delays=delays, rank=4).fit(
                np.sin(times) + np.sin((1 + gap) * times), dt=0.01
            )
            basis = model.dynamics.filters / np.linalg.norm(model.dynamics.filters, axis=0)
            routes = {
                "DMD on the coordinates": model.rates,
                "generator by splines": np.linalg.eigvals(model.generator),
                "generator by differences": np.linalg.eigvals(
                    basis.T @ np.gradient(basis, 0.01, axis=0, edge_order=2)
                ),
            }
            rows += [
                (delays, gap, route, _miss(rates, 1j * np.array([1, 1 + gap])))
                for route, rates in routes.items()
            ]
    return pd.DataFrame(rows, columns=["delays", "frequency_gap", "route", "eigenvalue_error"])


def _on_cycle(quick: bool) -> pd.DataFrame:
    rows = []
    for damping in (0.5, 1.0) if quick else (0.1, 0.5, 1.0, 2.0):
        x = van_der_pol(damping, 2000)
        rates = Convolutional(delays=200, rank=20).fit(x, dt=STEP).rates
        rising = np.flatnonzero((x[:-1] < 0) & (x[1:] >= 0))
        crossings = STEP * (rising + x[rising] / (x[rising] - x[rising + 1]))
        rows.append(
            {
                "damping": damping,
                "angular_frequency": rates[0].imag,
                "from_zero_crossings": 2 * np.pi / np.diff(crossings).mean(),
                "from_expansion": 1 - damping**2 / 16 + 17 * damping**4 / 3072,
                "harmonic_error": _miss(rates, rates[0] * np.array([3, 5])),
            }
        )
    return pd.DataFrame(rows)


def _off_cycle() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Free runs from the start of a transient, through the fitted record and on past its end."""
    states, fitted = (
        van_der_pol_states(
            1.0,
            1600,
            (0.1, 0.0),
        ),
        TRANSIENT_RECORD,
    )
    times, x = np.arange(len(states)) * STEP, states[:, 0]
    paths = {
        f"{delays} delays": Convolutional(delays=delays, rank=28).fit(x[:fitted], dt=STEP).predict(times)
        for delays in (40, 400)
    }
    monomials = EDMD(dictionary="monomial", degree=6).fit(states[:fitted], dt=STEP).dynamics
    paths["28 monomials"] = monomials.replay_by_powers(len(times))[:, 0]
    rows = [
        (name, _error(path[:fitted], x[:fitted]), _error(path[fitted:], x[fitted:]))
        for name, path in paths.items()
    ]
    errors = pd.DataFrame(rows, columns=["observables", "error_on_record", "error_after_record"])
    return errors, pd.DataFrame({"truth": x} | paths, index=times)


def _schroedinger(quick: bool) -> pd.DataFrame:
    dt, fitted, rows = np.pi / 100, 401, []
    field = breather(np.arange(fitted + 200) * dt)[:, :: 8 if quick else 1]
    for rank in (4, 14) if quick else (2, 4, 6, 10, 14, 18, 24):
        methods = {
            "50 delays": Convolutional(delays=50, rank=rank),
            "no delays": HankelDMD(delays=1, rank=rank),
        }
        for name, method in methods.items():
            model = method.fit(field[:fitted], dt=dt)
            miss = _miss(model.rates, 1j * (0.5 + 4 * np.arange(-1, 3)))
            rows.append((name, rank, _error(model.forecast(200), field[fitted:]), miss))
    return pd.DataFrame(rows, columns=["observables", "rank", "forecast_error", "eigenvalue_error"])


def run(quick: bool) -> Findings:
    crowding, cycle, schroedinger = _crowding(quick), _on_cycle(quick), _schroedinger(quick)
    transient, paths = _off_cycle()
    at_14 = schroedinger[schroedinger["rank"] == 14].set_index("observables")["forecast_error"]
    disagreement = (cycle.angular_frequency - cycle.from_zero_crossings).abs().max()
    summary = (
        f"Two well-separated tones are recovered to {crowding.eigenvalue_error.iloc[0]:.0e}. "
        "As they crowd, a generator taken from the basis loses digits sooner than DMD on the coordinates. "
        f"Van der Pol's frequency agrees with its zero crossings to {disagreement:.0e}. "
        f"At rank 14 the Schrödinger breather is forecast with an error of {at_14['50 delays']:.0e} "
        f"with delays, and {at_14['no delays']:.0e} without."
    )
    return Findings(
        "Convolutional coordinates",
        summary,
        tables={
            "convolutional_crowding": crowding,
            "convolutional_cycle": cycle,
            "convolutional_transient": transient,
            "convolutional_schroedinger": schroedinger,
        },
        figures={
            "convolutional_crowding": plots.crowding(crowding),
            "convolutional_transient": plots.transient(paths, TRANSIENT_RECORD * STEP),
            "convolutional_schroedinger": plots.against_rank(schroedinger),
        },
        captions=CAPTIONS,
    )
