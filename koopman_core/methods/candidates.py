"""Which estimators compete for each kind of gap, and the one that a method's name stands for."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

from koopman_core.errors import KoopmanError
from koopman_core.methods import METHODS, method_class
from koopman_core.methods.dmd import DMD
from koopman_core.methods.equation import Equation
from koopman_core.methods.flow import Flow
from koopman_core.methods.interpolation import SPLINE_DEGREES, Linear, Mean, Polynomial, Spline
from koopman_core.methods.kriging import Kriging
from koopman_core.methods.lagged import Lagged
from koopman_core.methods.local_kriging import LocalKriging
from koopman_core.methods.low_rank import LowRank
from koopman_core.methods.misfit import Misfit
from koopman_core.methods.modes import Modes
from koopman_core.methods.periodic import Periodic
from koopman_core.methods.smooth_spectra import MapSpectra, SensorSpectra
from koopman_core.methods.stepping import Stepping
from koopman_core.methods.warping import WarpedKriging
from koopman_core.selection.engine import Choice
from koopman_core.selection.ensemble import Ensemble
from koopman_core.selection.estimator import Estimator
from koopman_core.selection.folds import Kind

BASELINES = (Mean(), Linear())
# Names that `reconstruct` and `forecast` take besides those of the Koopman methods.
ESTIMATORS: dict[str, Estimator] = {
    estimator.name: estimator
    for estimator in (*BASELINES, *map(Spline, ("pchip", *SPLINE_DEGREES)), Kriging(), Flow(), Equation())
}


def automatic(kind: Kind, seed: int = 0) -> Ensemble:
    """In the order in which they are worth trying: one that is nearly exact ends the search."""
    laws, kriging = (
        [Equation(), Flow(seed=seed, forecasts=kind == "future")],
        [Kriging(), Kriging(pooled=True)],
    )
    if kind == "future":
        return Ensemble(BASELINES, [Modes(), Stepping(DMD()), *laws, Kriging()])
    in_time = [Modes(), Periodic(), *laws, *kriging, WarpedKriging()]
    if kind == "absent":
        return Ensemble(BASELINES, [*in_time, SensorSpectra()])
    around = [Lagged(), LocalKriging(), MapSpectra(), SensorSpectra()]
    probes = (Misfit("column"), Misfit("row"), Misfit("entry"))
    return Ensemble(BASELINES, [LowRank(), Polynomial(), *in_time, *around], probes=probes)


def alone(method: Any, kind: Kind) -> Ensemble:
    """A Koopman method or an estimator, with nothing to choose but its band."""
    if method.name in ("optdmd", "fourier") and kind != "future":
        method = Modes(method.rank, method.damped)
    elif isinstance(method, Flow):
        method = Flow(method.kernel, method.bandwidth, method.delays, method.seed, kind == "future")
    elif not isinstance(method, Estimator):
        method = Stepping(method, both_ways=kind != "future")
    return Ensemble(BASELINES, [method], named=True)


def settings_of(name: str) -> set[str]:
    if name not in METHODS and name not in ESTIMATORS:
        raise KoopmanError(f"there is no method {name!r}; choose from {', '.join([*METHODS, *ESTIMATORS])}")
    kind: Any = method_class(name) if name in METHODS else ESTIMATORS[name]
    return {field.name for field in fields(kind)}


def method_named(name: str, seed: int, settings: dict[str, Any]) -> Any:
    """The Koopman method or the estimator of this name, with those settings that are not None."""
    takes, settings = settings_of(name), {key: value for key, value in settings.items() if value is not None}
    for setting in sorted(settings.keys() - takes):
        raise KoopmanError(
            f"the method {name} has no setting {setting}; leave it out, or choose another method"
        )
    settings |= {"seed": seed} if "seed" in takes else {}
    return method_class(name)(**settings) if name in METHODS else replace(ESTIMATORS[name], **settings)  # type: ignore[type-var]


def moves_in_steps(method: Any) -> bool:
    if isinstance(method, Estimator):
        return isinstance(method, Flow | Equation)
    return method.name not in ("auto", "optdmd", "fourier")


def choice_for(method: Any) -> Choice:
    if method.name == "spod" or getattr(method, "lag", 1) > 1:
        raise KoopmanError("spod and lag serve spectra, not fills or error bars; use auto without a lag")
    return partial(automatic, seed=method.seed) if method.blends else partial(alone, method)
