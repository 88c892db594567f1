"""Learning Koopman invariant subspaces (Takeishi, Kawahara and Yairi 2017)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from koopman_core.methods.learned.channels import Channels, leading_channels
from koopman_core.methods.learned.method import LearnedMethod, checked_error, validation_note
from koopman_core.methods.learned.subspace import (
    MOST_DELAYS,
    MOST_OBSERVABLES,
    invariance_loss,
    observables,
    starting_subspace,
)
from koopman_core.methods.operator import OperatorDynamics, orbit
from koopman_core.methods.states import States

CLEAR_GAIN = 0.7  # the share of the validation error that a later start must get below
GOOD_ENOUGH = 3e-3  # a validation error that needs no further start


@dataclass(frozen=True, eq=False)
class LKISDynamics(Channels, OperatorDynamics):
    """The observables are the constant and a network's outputs. They decode to the newest snapshot."""

    kind: ClassVar[str] = "lkis"

    embedding: np.ndarray  # (delay * channel, input)
    layer: np.ndarray  # (1 + input, unit)
    readout: np.ndarray  # (1 + input + unit, rank)

    def observables(self, windows: np.ndarray) -> np.ndarray:
        channels = self.encode(windows.reshape(-1, len(self.mean)))
        return observables(channels.reshape(len(windows), -1) @ self.embedding, self.layer, self.readout)

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return (
                orbit(self.observables(history[None])[0] @ self.operator, self.operator, steps) @ self.decoder
            )


@dataclass(frozen=True, kw_only=True)
class LKIS(LearnedMethod):
    """Train observables g to minimise ‖G₁ − G₀G₀⁺G₁‖² + α‖y − h(g)‖², with g whitened and h linear.

    `rank` counts the observables besides the constant. It and `delays` are chosen on held-out snapshots.
    """

    name: ClassVar[str] = "lkis"

    rank: int | None = None
    delays: int | None = None

    def __post_init__(self) -> None:
        self._check("rank", 1, MOST_OBSERVABLES)
        self._check("delays", 1, MOST_DELAYS)
        super().__post_init__()

    def learn(self, states: States) -> LKISDynamics:
        channels = leading_channels(states)
        signal = channels.encode(states.values)
        sample, starts = starting_subspace(signal, states, self.delays, self.rank, self.seed)
        train, data = self._training().train, sample.training_data()
        trained, error = starts[0], np.inf
        for start in starts:
            result = train(invariance_loss, start, data, sample.error, rounds=25)
            if sample.error(result) < CLEAR_GAIN * error:
                trained, error = result, sample.error(result)
            if error < GOOD_ENOUGH:
                break
        mixing, layer, readout = trained
        embedding = sample.embedding @ mixing
        operator, decoder = sample.linear_maps(trained)
        decoder = decoder @ channels.axes
        decoder[0] += channels.mean
        first = states.window_starts(sample.delays)[0]
        window = signal[first : first + sample.delays].reshape(1, -1)
        sizes = f"Learned {readout.shape[1]} observables, and the constant, of {sample.delays} delays."
        return LKISDynamics(
            **vars(channels),
            operator=operator,
            decoder=decoder,
            start=observables(window @ embedding, layer, readout)[0],
            start_step=float(states.steps[first + sample.delays - 1]),
            delays=sample.delays,
            remarks=f"{sizes}\n{validation_note(checked_error(error))}",
            embedding=embedding,
            layer=layer,
            readout=readout,
        )
