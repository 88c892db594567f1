"""Extended DMD (Williams, Kevrekidis and Rowley 2015): least squares on a dictionary of observables."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.dictionaries import DICTIONARIES, make_dictionary
from koopman_core.methods.dictionary_dynamics import DictionaryDynamics
from koopman_core.methods.free_runs import free_run_errors
from koopman_core.methods.heldout import heldout_residuals
from koopman_core.methods.linear import ROUNDING
from koopman_core.methods.pairs import Pairs, check_counts, stacked_factor, window_delays
from koopman_core.methods.states import States
from koopman_core.numerics.kernels import check_kernel
from koopman_core.selection.backtest import relative_error

Observables = Callable[[np.ndarray], np.ndarray]
TRIAL_RUNS, TRIAL_STEPS = 6, 40


@dataclass(frozen=True)
class EDMD(Method):
    """K = Ψ(X)⁺Ψ(Y), weighted by the quadrature weights of `fit_pairs` if there are any.

    `dictionary` is one of DICTIONARIES, or a function from (snapshot, sensor) to (snapshot, observable).
    A named one has terms up to `degree` (rbf: `centers` Gaussians exp(-d²/bandwidth)) in the leading
    `components`. `rank` keeps that many singular directions of Ψ(X).
    """

    name: ClassVar[str] = "edmd"
    dictionary: str | Observables = "legendre"
    degree: int | None = None
    components: int | None = None
    centers: int | None = None
    bandwidth: float | None = None
    rank: int | None = None
    delays: int | None = None
    seed: int = 0
    lag: int = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.dictionary) and self.dictionary not in DICTIONARIES:
            raise KoopmanError(
                f"unknown dictionary {self.dictionary!r}; choose one of {', '.join(DICTIONARIES)}"
            )
        check_kernel("gaussian", self.bandwidth)
        check_counts(
            degree=self.degree,
            components=self.components,
            centers=self.centers,
            rank=self.rank,
            delays=self.delays,
            lag=self.lag,
        )
        if (self.centers or self.bandwidth) and self.dictionary != "rbf":
            raise KoopmanError(
                "centers and bandwidth belong to the dictionary rbf; choose it, or leave them out"
            )

    def needs_sensors(self) -> bool:
        return callable(self.dictionary)

    def resolved_rank(self) -> int | None:
        return self.components or 1

    def residuals(self, dynamics: Any, states: States) -> np.ndarray:
        """Held out, unless the pairs are a quadrature rule, which is one only when it is whole."""
        if states.weights is not None and len(states.pair_starts()) >= 2 * len(dynamics.operator):
            return dynamics.training_residuals(states)
        return heldout_residuals(self._least_squares, dynamics, states)

    def learn(self, states: States) -> DictionaryDynamics:
        dynamics = self._least_squares(states)
        lifting = replace(dynamics, relift=True)
        # Powers are exact on an invariant dictionary and damp noise; lifting anew follows chaos for longer.
        return (
            lifting if trial_error(lifting, states) < 0.5 * trial_error(dynamics, states) - 1e-8 else dynamics
        )

    def _least_squares(self, states: States) -> DictionaryDynamics:
        pairs, dictionary, described = self._dictionary(states)
        start = dictionary(pairs.take(slice(1)).before)[0]
        size, width = len(start), states.values.shape[1]
        factor = stacked_factor(
            block.weighted(
                np.hstack([dictionary(block.before), dictionary(block.after), block.oldest, block.newest])
            )
            for block in pairs.blocks(max(8 * size, 4096))
        )
        before, after, oldest, newest = np.split(factor, [size, 2 * size, 2 * size + width], axis=1)
        # A user's observables come in any units. Named ones have one scale, and a tiny one is rounding.
        lengths = np.linalg.norm(before, axis=0) if callable(self.dictionary) else np.ones(size)
        lengths[lengths == 0] = 1
        if np.isrealobj(start):  # complex snapshots leave the factor of real observables real
            before, after = before.real, after.real
        left, singular, right = np.linalg.svd(before / lengths, full_matrices=False)
        if singular[0] == 0:
            raise KoopmanError("the dictionary is zero on every snapshot, so there is nothing to fit")
        rank = min(int(np.sum(singular > ROUNDING * singular[0])), self.rank or size)
        basis = right[:rank].conj().T / singular[:rank] / lengths[:, None]
        project = left[:, :rank].conj().T
        reason = "as asked" if rank == self.rank else "every direction of the dictionary above rounding"
        return DictionaryDynamics(
            operator=project @ after @ basis,
            decoder=project @ oldest,
            start=start @ basis,
            start_step=pairs.first_step,
            delays=pairs.delays,
            remarks="\n".join([*pairs.notes(), f"Used {size} {described}.", f"Used rank {rank}: {reason}."]),
            basis=basis,
            readout=basis @ (project @ newest),
            relift=False,
            dictionary=dictionary,
        )

    def _dictionary(self, states: States) -> tuple[Pairs, Observables, str]:
        if callable(self.dictionary):
            return (
                Pairs.of(states, self.delays or 1),
                partial(_checked, self.dictionary),
                "observables of your own",
            )
        pairs = Pairs.of(
            states, self.delays or (window_delays(states) if self.dictionary == "delay" else None)
        )
        dictionary = make_dictionary(
            self.dictionary, pairs, self.degree, self.components, self.centers, self.bandwidth, self.seed
        )
        return (
            pairs,
            dictionary,
            f"{self.dictionary} terms in {dictionary.projection.shape[1]} leading components",
        )


def _checked(function: Observables, windows: np.ndarray) -> np.ndarray:
    values = np.asarray(function(windows))
    if values.ndim != 2 or len(values) != len(windows):
        raise KoopmanError(
            f"a dictionary returns (snapshot, observable); yours gave {values.shape} for {windows.shape}"
        )
    if not np.isfinite(values).all():
        raise KoopmanError("the dictionary returned NaN or infinity; make it finite on every snapshot")
    return values.astype(np.result_type(values, float), copy=False)


def trial_error(dynamics: DictionaryDynamics, states: States) -> float:
    """The relative error of a few free runs along the record; infinite if they have no room or diverge."""
    steps = min(TRIAL_STEPS, len(states) // 4)
    starts = states.window_starts(dynamics.memory + steps)
    if steps < 2 or not len(starts):
        return np.inf
    runs = states.windows(
        starts[np.linspace(0, len(starts) - 1, TRIAL_RUNS).astype(int)], dynamics.memory + steps
    )
    return relative_error(free_run_errors(dynamics, runs), runs)
