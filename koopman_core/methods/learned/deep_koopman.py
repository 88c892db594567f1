"""Forecasts from a network on oscillators (Lange, Brunton and Kutz 2021)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.learned.channels import Channels, leading_channels
from koopman_core.methods.learned.method import LearnedMethod, checked_error, validation_note
from koopman_core.methods.learned.network import at_most, outputs
from koopman_core.methods.learned.oscillator_choice import searched, with_another_oscillator
from koopman_core.methods.learned.oscillators import Oscillators, Record, lattice, on_circle
from koopman_core.methods.states import States
from koopman_core.progress import track
from koopman_core.selection.folds import held_out_blocks

MOST_OSCILLATORS, MOST_RUNS = 4, 200
MOST_ROWS, FEWEST_ROWS = 2500, 20
GOOD_ENOUGH = 1e-3  # a validation error that needs no further oscillator or training
WORTHWHILE = 0.9  # the share of the validation error that a further oscillator must get below


@dataclass(frozen=True, eq=False)
class DeepKoopmanDynamics(Channels, Dynamics):
    """The channels at step t are a network's output on the cosines and sines of frequencies * t + phases."""

    kind: ClassVar[str] = "deep-koopman"

    frequencies: np.ndarray  # (oscillator,) radians per step
    phases: np.ndarray  # (2, oscillator) at step 0, for the first run and the last
    layer: np.ndarray  # (1 + 2 * oscillator, unit)
    readout: np.ndarray  # (1 + 2 * oscillator + unit, channel)
    validation_error: float
    history_length: int  # the snapshots that tell the angles: the slowest period, if the record allows

    def _channels(self, angles: np.ndarray) -> np.ndarray:
        return outputs(on_circle(angles), self.layer, self.readout)

    @property
    def memory(self) -> int:
        return int(self.history_length)

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        """Go on from the angles at which the network best matches `history`."""
        from scipy.optimize import least_squares

        count = len(self.frequencies)
        rows = at_most(np.arange(len(history)), 64, np.random.default_rng(0))
        turns, seen = (rows + 1 - len(history))[:, None] * self.frequencies, self.encode(history[rows])

        def misfit(angles: np.ndarray) -> np.ndarray:
            return (self._channels(turns + angles) - seen).ravel()

        side = (256, 40, 14, 8)[count - 1]
        guesses = sorted(
            2 * np.pi / side * lattice(side, count), key=lambda angles: np.linalg.norm(misfit(angles))
        )
        best = min((least_squares(misfit, guess) for guess in guesses[:8]), key=lambda fit: fit.cost)
        return self.decode(self._channels(np.arange(1, steps + 1)[:, None] * self.frequencies + best.x))

    def forecast(self, states: States, steps: int) -> np.ndarray:
        ahead = states.steps[-1] + np.arange(1, steps + 1)
        return self.decode(self._channels(ahead[:, None] * self.frequencies + self.phases[-1]))

    def trajectory(self, states: States, steps: np.ndarray) -> np.ndarray:
        return self.decode(self._channels(steps[:, None] * self.frequencies + self.phases[0]))

    @cached_property
    def harmonics(self) -> tuple[np.ndarray, np.ndarray]:
        """The network's Fourier series: multiples (term, oscillator) and coefficients (term, channel)."""
        count = len(self.frequencies)
        side = (256, 64, 32, 14)[count - 1]
        grid = lattice(side, count)
        values = self._channels(2 * np.pi * grid / side + self.phases[0]).reshape(*(side,) * count, -1)
        coefficients = np.fft.fftn(values, axes=range(count), norm="forward").reshape(len(grid), -1)
        sizes = np.linalg.norm(coefficients, axis=1)
        kept = sizes > max(1e-3 * sizes[1:].max(), 0.05 * min(self.validation_error, sizes[1:].max()))
        kept[0] = True
        return ((grid + side // 2) % side - side // 2)[kept], coefficients[kept]

    @property
    def exponents(self) -> np.ndarray:
        """Per step. A high harmonic may turn more than half a cycle, which its multiplier cannot show."""
        return 1j * self.harmonics[0] @ self.frequencies

    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        modes = self.harmonics[1] @ self.axes
        modes[0] += self.mean
        return np.exp(self.exponents), modes

    def notes(self) -> list[str]:
        periods = ", ".join(f"{2 * np.pi / abs(frequency):.6g}" for frequency in self.frequencies)
        return [f"Oscillators with periods of {periods} steps.", validation_note(self.validation_error)]


def softmax_likelihood(observed: Any, predicted: Any) -> np.ndarray:
    """exp(−E) / Σ exp(−E) over all entries, for squared errors E: small where the fit is relatively poor.

    It ignores a constant added to E, so a perfect fit and a uniformly bad one both give 1 / entries.
    """
    errors = np.abs(np.asarray(observed) - np.asarray(predicted)) ** 2
    weights = np.exp(errors.min() - errors)
    return weights / weights.sum()


@dataclass(frozen=True, kw_only=True)
class DeepKoopman(LearnedMethod):
    """Minimise Σ‖x(t) − f(cos ωt, sin ωt)‖² over the network f and the frequencies ω.

    `rank` is the number of oscillators. By default they are added while the record's held-out end gains.
    """

    name: ClassVar[str] = "deep-koopman"

    rank: int | None = None

    def __post_init__(self) -> None:
        self._check("rank", 1, MOST_OSCILLATORS)
        super().__post_init__()

    def learn(self, states: States) -> DeepKoopmanDynamics:
        channels = leading_channels(states)
        record, middles, is_late = _split_record(channels.encode(states.values), states)
        rng = np.random.default_rng(self.seed)
        early = record.subset(~is_late)
        fitting, checking, whole = (
            record.subset(at_most(np.flatnonzero(rows), MOST_ROWS, rng))
            for rows in (~is_late, is_late, is_late | True)
        )
        flat = np.zeros((1, len(channels.axes)))
        model = Oscillators(np.zeros(0), np.zeros((len(middles), 0)), np.zeros((1, 0)), flat)
        error = np.inf
        for _ in track(range(self.rank or MOST_OSCILLATORS), "Searching for frequencies"):
            larger = with_another_oscillator(model, early, fitting, checking, rng)
            if not self.rank and (
                larger.error(checking) > WORTHWHILE * error or (error < 0.1 and larger.is_redundant(fitting))
            ):
                break
            model, error = larger, larger.error(checking)
            if not self.rank and error < GOOD_ENOUGH:
                break
        model = self._trained(model, fitting, checking)
        error = checked_error(model.error(checking))
        model = model.refined(whole, 6)
        if states.on_grid:  # whole turns per step cannot be seen
            model = replace(model, frequencies=np.angle(np.exp(1j * model.frequencies)))
        phases = (model.phases - middles[:, None] * model.frequencies)[[0, -1]]
        slowest = 2 * np.pi / np.abs(model.frequencies).min()
        history = int(max(min(slowest + 1, len(states) / len(middles) / 2), 4))
        return DeepKoopmanDynamics(
            channels.mean,
            channels.axes,
            model.frequencies,
            phases,
            model.layer,
            model.readout,
            error,
            history,
        )

    def _trained(self, model: Oscillators, fitting: Record, checking: Record) -> Oscillators:
        """Alternate gradient steps on the network with the search for each frequency."""
        training = self._training()
        for _ in range(3):
            before = model.error(checking)

            def with_layer(parameters: Any, start: Oscillators = model) -> Oscillators:
                return replace(start, layer=parameters[0]).solved(fitting)

            data = (on_circle(model.angles(fitting)), fitting.signal, np.array(model.ridge))
            best = training.train(
                training.regression_loss,
                (model.layer,),
                data,
                lambda p: with_layer(p).error(checking),
                rounds=4,
            )
            model = with_layer(best)
            for which in range(len(model.frequencies)):
                model = searched(model, which, fitting, checking)
            if not GOOD_ENOUGH < model.error(checking) < 0.5 * before:
                break
        return model

    def residuals(self, dynamics: Any, states: States) -> np.ndarray:
        """The held-out error over each mode's size, at most 1: the oscillators obey λ by design."""
        sizes = np.linalg.norm(dynamics.harmonics[1], axis=1)
        sizes[0] = np.inf  # the constant
        return np.minimum(dynamics.validation_error / sizes, 1)


def _split_record(signal: np.ndarray, states: States) -> tuple[Record, np.ndarray, np.ndarray]:
    """The record, each run's middle step, and which rows lie in the last fifth of their run."""
    _, firsts, run, lengths = np.unique(
        states.run, return_index=True, return_inverse=True, return_counts=True
    )
    if len(lengths) > MOST_RUNS or lengths.max() < FEWEST_ROWS:
        raise KoopmanError(
            f"deep-koopman needs a run of {FEWEST_ROWS} snapshots or more, and at most {MOST_RUNS} runs; "
            "the method lkis takes many short runs"
        )
    middles = states.steps[firsts + 2 * lengths // 5]  # of the rows that are fitted
    is_late = held_out_blocks(np.arange(len(run)) - firsts[run], lengths[run], 5, (4,))
    return Record(signal, states.steps - middles[run], run), middles, is_late
