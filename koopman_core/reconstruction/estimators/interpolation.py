"""The mean and the interpolants: the floor that every other estimator must beat."""

from collections.abc import Callable

import numpy as np

from koopman_core.methods.states import States
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments, bridge_variance, by_run

SPLINE_DEGREES = {"cubic": 3, "quintic": 5, "septic": 7}
Interpolate = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def mean_estimator() -> Estimator:
    def predict(known: States, wanted: Moments) -> Estimate:
        count = len(wanted.steps)
        return Estimate(np.tile(known.values.mean(axis=0), (count, 1)), np.ones(count))

    return Estimator("mean", predict)


def interpolant(name: str) -> Estimator:
    """linear, pchip, cubic, quintic or septic. Past the ends of a run the nearest snapshot is held."""
    degree = SPLINE_DEGREES.get(name, 1)
    interpolate = _linear if name == "linear" else _pchip if name == "pchip" else _spline(degree)

    def predict(known: States, wanted: Moments) -> Estimate:
        values = np.empty((len(wanted.steps), known.values.shape[1]), known.values.dtype)
        for rows, asked in by_run(known, wanted):
            steps, given = known.steps[rows], known.values[rows]
            inside = wanted.steps[asked].clip(steps[0], steps[-1])
            values[asked] = interpolate(steps, given, inside) if len(steps) > 1 else given
        return Estimate(values, bridge_variance(known, wanted) ** min(degree, 4))

    return Estimator(name, predict, can_explode=degree > 1)


def _linear(steps: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    after = np.searchsorted(steps, at).clip(1, len(steps) - 1)
    share = (at - steps[after - 1]) / (steps[after] - steps[after - 1])
    return values[after - 1] + share[:, None] * (values[after] - values[after - 1])


def _pchip(steps: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    from scipy.interpolate import PchipInterpolator

    if np.iscomplexobj(values):
        return _pchip(steps, values.real, at) + 1j * _pchip(steps, values.imag, at)
    with np.errstate(over="ignore"):
        return PchipInterpolator(steps, values)(at)


def _spline(degree: int) -> Interpolate:
    def interpolate(steps: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
        from scipy.interpolate import make_interp_spline

        return make_interp_spline(steps, values, k=min(degree, len(steps) - 1), check_finite=False)(at)

    return interpolate
