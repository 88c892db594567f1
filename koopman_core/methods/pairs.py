"""Pairs of delay windows, one step apart: what the operator methods regress on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.completeness import is_markov, standing_wave_delays
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import autocorrelation
from koopman_core.progress import track

WIDEST_WINDOW = 10_000  # values in a window of several snapshots


def check_counts(**settings: int | None) -> None:
    for name, value in settings.items():
        if value is not None and (not isinstance(value, Integral) or value < 1):
            raise KoopmanError(f"{name} must be a whole number of at least 1, not {value!r}")


@dataclass(frozen=True)
class Pairs:
    """The windows of `delays` snapshots that begin at the rows `starts`, each with the window one step on."""

    states: States
    starts: np.ndarray
    delays: int

    @classmethod
    def of(cls, states: States, delays: int | None = 1) -> "Pairs":
        """All pairs. With `delays=None`, windows are longer than one snapshot only where one is too few."""
        starts = states.pair_starts()
        delays = delays or _automatic_delays(states)
        if delays > 1:
            starts = states.window_starts(delays + 1)
            if len(starts) < 2:
                raise KoopmanError(
                    f"{delays} delays need {delays + 2} consecutive snapshots; use fewer delays"
                )
            if delays * states.values.shape[1] > WIDEST_WINDOW:
                raise KoopmanError(
                    f"{delays} delays of {states.values.shape[1]} coordinates exceed the limit of "
                    f"{WIDEST_WINDOW:,} values in a window; use fewer delays, or the method hankel"
                )
        return cls(states, starts, delays)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def before(self) -> np.ndarray:
        """(pair, delays * coordinate), oldest snapshot first."""
        return self.states.windows(self.starts, self.delays).reshape(len(self), -1)

    @property
    def after(self) -> np.ndarray:
        return self.states.windows(self.starts + 1, self.delays).reshape(len(self), -1)

    @property
    def oldest(self) -> np.ndarray:
        """(pair, coordinate): the snapshot with which each pair begins."""
        return self.states.values[self.starts]

    @property
    def newest(self) -> np.ndarray:
        """(pair, coordinate): the snapshot with which each pair ends."""
        return self.states.values[self.starts + self.delays]

    @property
    def first_step(self) -> float:
        return float(self.states.steps[self.starts[0]])

    def weighted(self, rows: np.ndarray) -> np.ndarray:
        """One row for each pair, times the square root of its quadrature weight."""
        weights = self.states.weights
        return rows if weights is None else rows * np.sqrt(weights[self.starts])[:, None]

    def take(self, index: np.ndarray | slice) -> "Pairs":
        return replace(self, starts=self.starts[index])

    def sample(self, count: int, seed: int) -> "Pairs":
        """One random pair from each of `count` equal spans: even cover, with no stride to alias a period."""
        if count >= len(self):
            return self
        edges = np.arange(count + 1) * len(self) // count
        return self.take(np.random.default_rng(seed).integers(edges[:-1], edges[1:]))

    def blocks(self, size: int) -> Iterator["Pairs"]:
        for first in track(range(0, len(self), size), "Fitting pairs"):
            yield self.take(slice(first, first + size))

    def notes(self) -> list[str]:
        return [f"Each state is a window of {self.delays} consecutive snapshots."] if self.delays > 1 else []


def stacked_factor(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """A matrix R, no taller than wide, with R*R = M*M for the stack M of the blocks, by QR."""
    factor = None
    for block in blocks:
        factor = block if factor is None else np.concatenate([factor, block])
        if len(factor) > factor.shape[1]:
            factor = np.asarray(np.linalg.qr(factor, mode="r"))
    assert factor is not None
    return factor


def window_delays(states: States, wanted: int = 12) -> int:
    """`wanted`, or fewer where the unbroken stretches are short or the snapshots wide."""
    lengths = np.bincount(states.stretch_ids())
    typical = int(np.median(np.repeat(lengths, lengths)))
    room = max(typical // 4, 2) if typical > 3 or np.sum(lengths >= 3) > 3 else 1
    affordable = int(np.clip(10**6 // len(states), 512, WIDEST_WINDOW)) // states.values.shape[1]
    return min(wanted, room, max(affordable, 2))


def _automatic_delays(states: States) -> int:
    """About half a period for one sensor or for standing waves, unless a snapshot is a whole state."""
    if window_delays(states) == 1:
        return 1
    centred = states.values - states.values.mean(axis=0)
    # Two power iterations from the largest snapshot find a direction that dominates this much.
    direction = centred[np.linalg.norm(centred, axis=1).argmax()]
    if not direction.any():
        return 1
    for _ in range(2):
        signal = centred @ (direction.conj() / np.linalg.norm(direction))
        direction = signal.conj() @ centred / np.linalg.norm(signal)
    rest = centred - np.outer(signal / np.linalg.norm(signal), direction)
    if _has_structure(rest, centred, states):
        return window_delays(states, standing_wave_delays(states))
    if is_markov(states):
        return 1
    negative = autocorrelation(signal[:20_000, None], min(len(signal), 50)).real < 0
    quarter_period = int(np.append(negative, True).argmax())
    return window_delays(states, max(2 * quarter_period, 12))


def _has_structure(rest: np.ndarray, whole: np.ndarray, states: States) -> bool:
    """Whether `rest` is more than rounding or weak white noise beside `whole`."""
    share = np.linalg.norm(rest) / np.linalg.norm(whole)
    if share < 1e-6 or share > 0.3:
        return bool(share > 0.3)
    starts = states.pair_starts()
    return bool(abs(np.vdot(rest[starts], rest[starts + 1])) > 0.3 * np.linalg.norm(rest) ** 2)
