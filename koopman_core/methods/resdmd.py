"""Residual DMD (Colbrook and Townsend 2024): EDMD whose eigenvalues are judged by their residuals."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.edmd import EDMD, Observables
from koopman_core.methods.kedmd import KernelEDMD
from koopman_core.methods.kernel_dynamics import GramDynamics
from koopman_core.methods.model import Model, unavailable
from koopman_core.methods.operator import LiftedDynamics
from koopman_core.methods.pairs import Pairs
from koopman_core.methods.preparation import Prepared
from koopman_core.methods.states import States


@dataclass(frozen=True)
class ResDMD(Method):
    """`EDMD` if a `dictionary` is given, otherwise `KernelEDMD`, with the settings of each.

    With a `tolerance`, the model keeps only the eigenvalues whose residual is at most that.
    """

    name: ClassVar[str] = "resdmd"
    kernel: str | None = None
    dictionary: str | Observables | None = None
    bandwidth: float | None = None
    centers: int | None = None
    degree: int | None = None
    components: int | None = None
    rank: int | None = None
    delays: int | None = None
    seed: int = 0
    tolerance: float | None = None
    lag: int = 1

    def __post_init__(self) -> None:
        if self.dictionary is not None and self.kernel is not None:
            raise KoopmanError("resdmd takes a kernel or a dictionary; leave one of them out")
        if self.dictionary is None and (self.degree or self.components):
            raise KoopmanError("degree and components belong to a dictionary; choose one, or leave them out")
        if self.tolerance is not None:
            _check_tolerance(self.tolerance)
        self._unfiltered()

    def _unfiltered(self) -> EDMD | KernelEDMD:
        method = KernelEDMD if self.dictionary is None else EDMD
        settings = {field.name: getattr(self, field.name) for field in fields(method)}
        return method(**{name: value for name, value in settings.items() if value is not None})

    def resolved_rank(self) -> int | None:
        return self._unfiltered().resolved_rank()

    def needs_sensors(self) -> bool:
        return self._unfiltered().needs_sensors()

    def learn(self, states: States) -> LiftedDynamics:
        return self._unfiltered().learn(states)

    def residuals(self, dynamics: Any, states: States) -> np.ndarray:
        return self._unfiltered().residuals(dynamics, states)

    def _model(self, prepared: Prepared) -> Model:
        model = super()._model(prepared)
        return model if self.tolerance is None else verified(model, self.tolerance)


def verified(model: Model, tolerance: float = 0.1) -> Model:
    """The model cut down to the eigenvalues whose residual is at most `tolerance`.

    Their modes are fitted anew, by least squares on the kept eigenfunctions, and forecasts are their sum.
    """
    _check_tolerance(tolerance)
    dynamics = model.dynamics
    if not isinstance(dynamics, LiftedDynamics):
        raise KoopmanError(f"a {model.method} model cannot be filtered; fit resdmd, edmd, kedmd or mpedmd")
    passed = model.residuals <= tolerance
    if not passed.any():
        raise KoopmanError(f"no eigenvalue has a residual of at most {tolerance:g}; raise the tolerance")
    values, vectors = (part[..., model.order[passed]] for part in dynamics.eigenpairs)
    pairs = Pairs.of(model.states, dynamics.memory).sample(20_000, 0)
    eigenfunctions = np.concatenate(
        [dynamics.observables(block.before) @ vectors for block in pairs.blocks(2048)]
    )
    modes = np.linalg.lstsq(pairs.weighted(eigenfunctions), pairs.weighted(pairs.oldest), rcond=1e-8)[0]
    if isinstance(dynamics, GramDynamics):
        dynamics = dynamics.on_centers()
    kept = (
        f"Kept {passed.sum()} of {len(passed)} eigenvalues, those with a residual of at most {tolerance:g}."
    )
    filtered = replace(
        dynamics,
        operator=np.diag(values),
        decoder=modes,
        start=dynamics.start @ vectors,
        basis=dynamics.basis @ vectors,
        relift=False,
        remarks=f"{dynamics.remarks}\n{kept}",
    )
    residuals = model.residuals[passed]  # a diagonal matrix's eigenvalues come in the order of its diagonal
    no_band = partial(
        unavailable,
        "a model cut down to its verified eigenvalues has no backtest; fit it without a tolerance",
    )
    return replace(model, dynamics=filtered, find_residuals=residuals.copy, find_outlook=no_band, saved=None)


def _check_tolerance(tolerance: float) -> None:
    if not tolerance > 0:
        raise KoopmanError(f"tolerance must be a positive number, not {tolerance}")
