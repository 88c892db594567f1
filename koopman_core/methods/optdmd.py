"""Optimised DMD: a sum of Koopman modes with continuous-time eigenvalues, fitted at the true times."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.states import States
from koopman_core.numerics.exponent_search import Search
from koopman_core.numerics.exponentials import Exponents, Run, fit_amplitudes, refine, waves
from koopman_core.numerics.gram import adjoint, principal_axes
from koopman_core.numerics.windows import run_edges
from koopman_core.selection.folds import held_out_blocks

MOST_RUNS = 24
SEARCHED_ROWS = 3000
SEARCHED_COORDINATES = 48
MOST_RANK = 200


def runs_of(states: States, values: np.ndarray | None = None) -> list[Run]:
    edges = run_edges(states.run)[1:-1]
    values = states.values if values is None else values
    return list(zip(np.split(states.steps, edges), np.split(values, edges), strict=True))


def find_exponents(states: States, rank: int | None = None, damped: bool = True) -> Exponents:
    """Exponents per step that all runs share. `rank` is how many besides the constant; None chooses."""
    values = states.values - states.values.mean(axis=0)
    if values.shape[1] > SEARCHED_COORDINATES:
        values = values @ principal_axes(values)[:, :SEARCHED_COORDINATES]
    size = np.linalg.norm(values)
    if size <= states.resolution:
        return Exponents.constant()
    runs = sorted(runs_of(states, values / size), key=lambda run: -len(run[0]))[:MOST_RUNS]
    runs = [run for run in runs if len(run[0]) >= max(len(runs[0][0]) // 4, 3)]
    if not runs:
        raise KoopmanError(
            "fitting exponentials needs a run of at least 3 snapshots; for pairs use dmd or kedmd"
        )
    floor = max(states.resolution / size, 1e-12) ** 2
    # A long record is searched on its start, and the exponents are then followed through ever more of it.
    rows = max(SEARCHED_ROWS // len(runs), 200)
    exponents = Search([(t[:rows], y[:rows]) for t, y in runs], damped, rank, floor).best().exponents
    while rows < len(runs[0][0]):
        rows *= 4
        picks = [
            np.unique(np.random.default_rng(0).choice(min(rows, len(t)), 2 * SEARCHED_ROWS)) for t, _ in runs
        ]
        longer = [(t[pick], y[pick]) for (t, y), pick in zip(runs, picks, strict=True)]
        exponents = refine(_bounded(exponents, longer), longer, 10, 1e-5).exponents
    return exponents


def _bounded(exponents: Exponents, runs: list[Run]) -> Exponents:
    """Without growth that would overflow on the longer record."""
    span = max(times[-1] - times[0] for times, _ in runs)
    is_growth = (exponents.ties.real != 0).any(axis=0)
    return Exponents(
        exponents.ties, np.where(is_growth, exponents.parameters.clip(max=8 / span), exponents.parameters)
    )


def history_length(modes: np.ndarray) -> int:
    """A state identifies the modes only if they are independent; otherwise it takes several states."""
    sizes = np.linalg.norm(modes, axis=1, keepdims=True)
    singular = np.linalg.svd(modes / np.where(sizes > 0, sizes, 1), compute_uv=False)
    independent = int((singular > 1e-3).sum())
    return 1 if independent == len(modes) else 2 * -(-len(modes) // max(independent, 1))


@dataclass(frozen=True, eq=False)
class ModeSum(Dynamics):
    """x(n) = sum_k exp(exponents_k n) modes_k, with n counted from the first snapshot of the run."""

    kind: ClassVar[str] = "mode_sum"

    exponents: np.ndarray
    modes: np.ndarray  # of the first run
    final_modes: np.ndarray  # of the last run, counted from its last snapshot
    history_length: int

    @classmethod
    def fitted(cls, exponents: np.ndarray, states: States) -> "ModeSum":
        ends = (states.subset(states.run == run) for run in np.unique(states.run[[0, -1]]))
        fits = [fit_amplitudes(exponents, (end.steps, end.values)) for end in ends]
        first, last = fits[0], fits[-1]
        length = history_length(first.amplitudes)
        return cls(exponents, first.amplitudes, last.amplitudes * last.waves[-1][:, None], length)

    @property
    def memory(self) -> int:
        return self.history_length

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        weights = self.eigenfunctions(history[None])[0]
        return self._sum(self.modes * weights[:, None], self.memory + np.arange(steps), history)

    def forecast(self, states: States, steps: int) -> np.ndarray:
        return self._sum(self.final_modes, np.arange(1, steps + 1), states.values)

    def continued(self, past: States, steps: np.ndarray) -> np.ndarray:
        recent = past.subset(slice(-SEARCHED_ROWS, None))
        return self._sum(
            ModeSum.fitted(self.exponents, recent).final_modes, steps - past.steps[-1], past.values
        )

    def trajectory(self, states: States, steps: np.ndarray) -> np.ndarray:
        return self._sum(self.modes, steps - states.steps[0], states.values)

    def _sum(self, modes: np.ndarray, steps: np.ndarray, like: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            total = waves(self.exponents, steps) @ modes
        return total if np.iscomplexobj(like) else total.real

    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(self.exponents), self.modes

    def eigenfunctions(self, windows: np.ndarray) -> np.ndarray:
        shapes = waves(self.exponents, np.arange(self.memory)).T[:, :, None] * self.modes[:, None]
        return windows.reshape(len(windows), -1) @ np.linalg.pinv(shapes.reshape(len(shapes), -1), 1e-12)

    def notes(self) -> list[str]:
        if not self.exponents.any():
            return ["No oscillation or trend stands out from noise: there is no skill over the mean."]
        return [f"Rank {len(self.exponents)}: the modes that stand out from noise, or as many as asked for."]


@dataclass(frozen=True)
class OptDMD(Method):
    """Minimise |X - exp(t a) B| over rates a and modes B. `rank` counts the modes besides the mean."""

    name: ClassVar[str] = "optdmd"
    damped: ClassVar[bool] = True

    rank: int | None = None

    def __post_init__(self) -> None:
        if self.rank is not None and not 1 <= self.rank <= MOST_RANK:
            raise KoopmanError(f"the rank must be from 1 to {MOST_RANK}, not {self.rank}")

    def learn(self, states: States) -> Dynamics:
        exponents = find_exponents(states, self.rank, self.damped).values
        dynamics = ModeSum.fitted(exponents, states)
        # The search always carries a constant, which a record without an offset does not need.
        offset = np.abs(exponents) == 0
        if not offset.any():
            exponents, offset = np.append(exponents, 0), np.append(offset, True)
            dynamics = ModeSum.fitted(exponents, states)
        sizes = np.linalg.norm(np.hstack([dynamics.modes, dynamics.final_modes]), axis=1)
        negligible = offset & (sizes <= max(1e-10 * sizes.max(), states.resolution / np.sqrt(len(states))))
        return (
            ModeSum.fitted(exponents[~negligible], states)
            if negligible.any() and not offset.all()
            else dynamics
        )

    def residuals(self, dynamics: Dynamics, states: States) -> np.ndarray:
        """|y - lambda^n x| / |lambda^n x| for each mode's coefficient, on snapshots that a refit never saw.

        The refit, search included, uses two thirds of each run. The rest is every third stretch of the run,
        so that a mode that dies early is still tested. A mode that the refit does not find gets 1 or more.
        """
        assert isinstance(dynamics, ModeSum)
        exponents = dynamics.exponents
        position = np.arange(len(states)) - np.searchsorted(states.run, states.run)
        length = np.bincount(states.run)[states.run]
        hidden = held_out_blocks(position, length, 12, (2, 5, 8, 11))
        if hidden.sum() < 2:
            return np.full(len(exponents), np.nan)
        try:
            trained = self.learn(states.subset(~hidden))
        except KoopmanError:
            return np.full(len(exponents), np.nan)
        assert isinstance(trained, ModeSum)
        nearest = np.abs(exponents[:, None] - trained.exponents).argmin(axis=1)
        error, signal = np.zeros(len(exponents)), np.zeros(len(exponents))
        for (times, values), (_, unseen) in zip(runs_of(states), runs_of(states, hidden), strict=True):
            if (~unseen).sum() < 2 * len(trained.exponents) and len(times) < len(states):
                continue
            amplitudes = fit_amplitudes(trained.exponents, (times[~unseen], values[~unseen])).amplitudes
            elapsed = times[unseen] - times[0]
            expected = waves(trained.exponents, elapsed)
            sizes = np.linalg.norm(amplitudes, axis=1)[nearest]
            miss = (
                (values[unseen] - expected @ amplitudes)
                @ adjoint(amplitudes[nearest])
                / np.maximum(sizes, 1e-300)
            )
            drift = (expected[:, nearest] - waves(exponents, elapsed)) * sizes
            error += (np.abs(miss + drift) ** 2).sum(axis=0)
            signal += (np.abs(expected[:, nearest] * sizes) ** 2).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals = np.sqrt(error / signal)
        found = np.abs(exponents - trained.exponents[nearest]) * np.ptp(states.steps) < 2 * np.pi
        return np.where(found, residuals, np.fmax(residuals, 1))
