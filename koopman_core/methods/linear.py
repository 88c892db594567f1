"""A linear map on states or on delay windows of them, and its least-squares fit (exact DMD)."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.embedding import above_noise
from koopman_core.methods.operator import DEFECTIVE, OperatorDynamics, orbit
from koopman_core.methods.pairs import Pairs, stacked_factor
from koopman_core.methods.states import States

ROUNDING = 1e-10  # singular values below this share of the largest give eigenvalues with few digits


@dataclass(frozen=True, eq=False)
class LinearMap(OperatorDynamics):
    """next window = window @ encoder @ image, for flat windows with the oldest snapshot first."""

    kind: ClassVar[str] = "linear"
    encoder: np.ndarray  # (delays * coordinate, rank), orthonormal columns
    image: np.ndarray  # (rank, delays * coordinate)

    def observables(self, windows: np.ndarray) -> np.ndarray:
        return windows @ self.encoder

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        return (
            orbit(history.ravel() @ self.encoder, self.operator, steps) @ self.image[:, -history.shape[1] :]
        )

    @cached_property
    def koopman_modes(self) -> np.ndarray:
        """Exact modes; projected ones where dividing by a small eigenvalue would magnify noise."""
        values = self.eigenpairs[0][:, None]
        modes = self.left_vectors @ self.decoder
        stepped = self.left_vectors @ self.image[:, : modes.shape[1]]
        lengths = [np.linalg.norm(rows, axis=1, keepdims=True) for rows in (stepped, values * modes)]
        return np.divide(stepped, values, out=modes, where=lengths[0] < 2 * lengths[1])

    def trajectory(self, states: States, steps: np.ndarray) -> np.ndarray:
        """Between steps and before the first, sound eigenvectors are exact where a spline is not."""
        offsets = steps - self.start_step
        on_steps = offsets.min() > -1e-6 and np.abs(offsets - np.rint(offsets)).max() < 1e-6
        if on_steps or self.eigenvector_condition > DEFECTIVE or not self.reaches(offsets):
            return super().trajectory(states, steps)
        return self.sum_of_modes(offsets)


def fit_linear(states: States, delays: int | None = 1, rank: int | None = None) -> LinearMap:
    """Exact DMD on windows of `delays` snapshots: with X = UΣV*, the map is V Σ⁻¹U*Y, cut to `rank`."""
    pairs = Pairs.of(states, delays)
    width = states.values.shape[1]
    factor = stacked_factor(
        block.weighted(np.hstack([block.oldest, block.after]))
        for block in pairs.blocks(max(8 * width * (pairs.delays + 1), 4096))
    )
    before, after = factor[:, :-width], factor[:, width:]
    left, singular, right = np.linalg.svd(before, full_matrices=False)
    if singular[0] == 0:
        raise KoopmanError("every snapshot is zero, so there is nothing to fit")
    weight = 1.0 if states.weights is None else states.weights[pairs.starts].mean()
    floor = max(ROUNDING * singular[0], 10 * states.resolution * np.sqrt(weight * pairs.delays))
    available = max(int(np.sum(singular > floor)), 1)
    if rank is None:
        kept = left[:, :available]
        misfit = np.linalg.norm(after - kept @ (kept.conj().T @ after), 2)
        exact = len(pairs) > available and misfit < max(100 * floor, 0.3 * singular[available - 1])
        rank, reason = _automatic_rank(singular, available, exact, (len(pairs), before.shape[1]))
    elif rank > available:
        rank, reason = available, f"{rank} was asked for, but the snapshots span only {available} directions"
    else:
        reason = "as asked"
    encoder = right[:rank].conj().T
    image = (left[:, :rank] / singular[:rank]).conj().T @ after
    return LinearMap(
        operator=image @ encoder,
        decoder=right[:rank, :width].copy(),
        start=pairs.take(slice(1)).before[0] @ encoder,
        start_step=pairs.first_step,
        delays=pairs.delays,
        remarks="\n".join([*pairs.notes(), f"Used rank {rank}: {reason}."]),
        encoder=encoder,
        image=image,
    )


def _automatic_rank(
    singular: np.ndarray, available: int, exact: bool, shape: tuple[int, int]
) -> tuple[int, str]:
    """Everything where the pairs settle it; otherwise Gavish and Donoho's threshold for unknown noise."""
    singular = singular[:available]  # constant and repeated sensors add zeros, which are not the noise
    signal = max(above_noise(singular, shape), 2)
    # Noise makes a plateau; the singular values of a clean record keep falling.
    plateau = singular[len(singular) // 2] < 4 * singular[3 * len(singular) // 4]
    if exact or not plateau or shape[0] >= 5 * available or signal >= available:
        return available, "every direction that the snapshots span above rounding"
    return signal, "the other singular values are at the level of noise"
