"""A linear map on filtered delay windows: what Hankel DMD, HAVOK and convolutional coordinates all learn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.embedding import Embedding
from koopman_core.methods.model import Model
from koopman_core.methods.operator import DEFECTIVE, OperatorDynamics, orbit
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import Hankel

STANDARD_ERRORS = 4


@dataclass(frozen=True, eq=False)
class DelayDynamics(OperatorDynamics):
    """z = (window @ channels).ravel() @ encoder advances as z @ operator; z @ newest ends its window."""

    kind: ClassVar[str] = "hankel"
    channels: np.ndarray  # (coordinate, channel)
    encoder: np.ndarray  # (delays * channel, rank)
    newest: np.ndarray  # (rank, coordinate)
    snapshots: int  # in the fitted record, of which a model file keeps only the ends

    def observables(self, windows: np.ndarray) -> np.ndarray:
        filtered = windows.reshape(-1, len(self.channels)) @ self.channels
        return filtered.reshape(len(windows), -1) @ self.encoder

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            start = self.observables(history.reshape(1, -1))[0] @ self.operator
            return orbit(start, self.operator, steps) @ self.newest

    def trajectory(self, states: States, steps: np.ndarray) -> np.ndarray:
        """The sum of modes, which holds between steps too, and copies nothing from the first window."""
        if self.eigenvector_condition > np.sqrt(DEFECTIVE):
            return super().trajectory(states, steps)
        offsets = steps - self.start_step
        if not self.reaches(offsets):
            raise KoopmanError(
                "this model has modes that decay too fast to trace back before its first window"
            )
        return self.sum_of_modes(offsets)


@dataclass(frozen=True, eq=False, repr=False)
class DelayModel(Model):
    """A model that can show its record window by window."""

    dynamics: DelayDynamics

    @cached_property
    def _hankel(self) -> Hankel:
        if len(self.states) < self.dynamics.snapshots:
            raise KoopmanError("a saved model does not hold its record; fit it again to replay or inspect it")
        delays = self.dynamics.memory
        return Hankel(self.states.values @ self.dynamics.channels, delays, self.states.window_starts(delays))

    @property
    def window_times(self) -> np.ndarray:
        """The time of each window's newest snapshot, when its coordinates become known."""
        return self.frame.clock.step_labels(self.states.steps[self._hankel.starts + self.dynamics.memory - 1])


def regress(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Least squares by the normal equations, for inputs whose columns are nearly orthonormal."""
    adjoint = inputs.conj().T
    return np.linalg.lstsq(adjoint @ inputs, adjoint @ outputs, rcond=1e-13)[0]


def without_chance_growth(
    operator: np.ndarray, misfit: np.ndarray, gram: np.ndarray, pairs: int
) -> np.ndarray:
    """`operator`, with any eigenvalue that exceeds modulus 1 by less than its error moved onto the circle.

    `gram` and `misfit` are the Gram matrices of the coordinates and of their one-step errors.
    """
    values, vectors = np.linalg.eig(operator)
    sizes = [np.abs(np.sum(vectors.conj() * (matrix @ vectors), axis=0)) for matrix in (misfit, gram)]
    error = np.sqrt(sizes[0] / np.where(sizes[1] > 0, sizes[1], np.inf) / max(pairs - len(operator), 1))
    moduli = np.abs(values)
    chance = (moduli > 1 + 1e-12) & (moduli < 1 + STANDARD_ERRORS * error)
    if not chance.any():
        return operator
    shifts = values[chance] * (1 / moduli[chance] - 1)
    change = (vectors[:, chance] * shifts) @ np.linalg.pinv(vectors)[chance]
    return operator + (change if np.iscomplexobj(operator) else change.real)


def fit_step(embedding: Embedding, coordinates: np.ndarray, bounded: bool) -> np.ndarray:
    """The map from each window's coordinates to the next one's."""
    rows, next_rows = embedding.followed_rows()
    before, after = coordinates[rows], coordinates[next_rows]
    if embedding.states.weights is not None:
        roots = np.sqrt(embedding.states.weights[embedding.hankel.starts[rows]])[:, None]
        before, after = before * roots, after * roots
    operator = regress(before, after)
    if not bounded:
        return operator
    errors = after - before @ operator
    return without_chance_growth(operator, errors.conj().T @ errors, before.conj().T @ before, len(before))


def delay_fields(
    embedding: Embedding, encoder: np.ndarray, coordinates: np.ndarray, notes: list[str]
) -> dict[str, Any]:
    """All of a `DelayDynamics` but its operator, given the `coordinates` of every window."""
    states, hankel = embedding.states, embedding.hankel
    ends = np.hstack([states.values[hankel.starts], states.values[hankel.starts + hankel.delays - 1]])
    decoder, newest = np.hsplit(regress(coordinates, ends), 2)
    return {
        "decoder": decoder,
        "start": coordinates[0].copy(),
        "start_step": float(states.steps[hankel.starts[0]]),
        "delays": hankel.delays,
        "remarks": "\n".join(embedding.notes + notes),
        "channels": embedding.channels,
        "encoder": encoder,
        "newest": newest,
        "snapshots": len(states),
    }


def rank_notes(rank: int, reason: str) -> list[str]:
    if not rank:
        return ["Used rank 1: no direction stands above the noise, so expect no skill over the mean."]
    return [f"Used rank {rank}: {reason}."]
