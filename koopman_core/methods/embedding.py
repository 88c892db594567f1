"""How a record is cut into delay windows, and how many of their directions hold signal."""

from dataclasses import dataclass

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import (
    ROUNDING,
    Hankel,
    HankelSVD,
    autocorrelation,
    hankel_svd,
    spanned_rank,
)

AUTOMATIC_WIDTH = 512  # values in a window
AUTOMATIC_WORK = 1e10  # windows * width**2
MOST_DELAYS = 4096
WIDEST_WINDOW = 2048
FEWEST_CHANNELS = 8


@dataclass(frozen=True)
class Embedding:
    """The Hankel matrix of a record's channels: its coordinates, or their leading combinations."""

    states: States
    channels: np.ndarray  # (coordinate, channel), orthonormal columns
    hankel: Hankel
    notes: list[str]

    @classmethod
    def of(
        cls, states: States, delays: int | None, rank: int | None, longest: int = MOST_DELAYS
    ) -> "Embedding":
        """With `delays=None`, windows are as long as the record and the cost allow, up to `longest`."""
        if not states.values[states.pair_starts()].any():
            raise KoopmanError("every snapshot with a successor is zero, so there is nothing to fit")
        lengths = np.bincount(states.stretch_ids())
        if delays is None:
            width = int(np.clip(np.sqrt(AUTOMATIC_WORK / len(states)), 100, AUTOMATIC_WIDTH))
            channels = _channels(states, max(width // 2, rank or 0), rank or FEWEST_CHANNELS)
            chosen = min(_longest_window(lengths), max(width // channels.shape[1], 2), longest)
        else:
            _check_delays(delays, lengths)
            # With few windows the cost of the SVD is linear in their width, so they may be much wider.
            width = max(WIDEST_WINDOW, int(min(4e9 / len(states) ** 2, 2e7 / len(states))))
            channels, chosen = _channels(states, max(width // delays, 1), None), delays
        reduced = channels.shape[1] < len(channels)
        values = np.ascontiguousarray(states.values @ channels if reduced else states.values)
        notes = [f"Used {chosen} delays" + (", chosen from the record." if delays is None else ", as asked.")]
        if reduced:
            notes.append(f"The windows hold the {channels.shape[1]} leading combinations of the sensors.")
        if short := int(np.sum(lengths < chosen)):
            notes.append(f"Skipped {short} of {len(lengths)} unbroken stretches, shorter than the window.")
        return cls(states, channels, Hankel(values, chosen, states.window_starts(chosen)), notes)

    def with_delays(self, method: str) -> "Embedding":
        """This embedding, for a method that means nothing on single snapshots."""
        if self.hankel.delays == 1:
            raise KoopmanError(
                f"{method} needs at least 2 delays, and stretches of consecutive snapshots that are longer; "
                "without them, use the method dmd"
            )
        return self

    def followed_rows(self) -> tuple[np.ndarray | slice, np.ndarray | slice]:
        """The rows of the Hankel matrix that have a next window, and the rows of those."""
        if self.hankel.delays == 1:
            starts = self.states.pair_starts()
            return starts, starts + 1
        before, after = self.hankel.followed_rows(1)
        return before, after

    def sample_pairs(self, count: int, stride: int = 1) -> np.ndarray:
        """Up to `count` rows that are a window followed by the next `stride` snapshots."""
        length = self.hankel.delays + stride
        starts = self.states.window_starts(length)
        if not len(starts):
            return np.empty((0, length * self.channels.shape[1]))
        pairs = Hankel(self.hankel.values, length, starts)
        return pairs.rows(pairs.spread_rows(count))

    def choose_rank(self, svd: HankelSVD, rank: int | None, floor: float = ROUNDING) -> tuple[int, str]:
        """The rank to use and why. It is 0 if nothing stands above noise."""
        values = svd.singular_values
        level = max(floor * values[0], self.states.resolution * np.sqrt(self.hankel.delays))
        spanned = spanned_rank(values, level)
        if rank is not None:
            if rank <= spanned:
                return rank, "as asked"
            return spanned, f"{rank} was asked for, but the windows span only {spanned} directions"
        ends_sharply = spanned == len(values) or values[spanned - 1] > 100 * values[spanned]
        if ends_sharply and self._predicts_exactly(svd, spanned):
            return spanned, "these directions predict the next snapshot exactly"
        # Directions that vanish for a structural reason, such as a constant sensor, say nothing of the noise.
        considered = (
            values[:spanned] if ends_sharply else np.pad(values, (0, min(svd.hankel.shape) - len(values)))
        )
        signal = above_noise(considered, svd.hankel.shape)
        if signal >= spanned:
            return spanned, "the other singular values are at the level of rounding"
        return signal, "the other singular values are at the level of noise"

    def _predicts_exactly(self, svd: HankelSVD, rank: int) -> bool:
        hankel = self.hankel
        sample = self.sample_pairs(2 * rank + 200)
        if len(sample) <= rank:
            return False
        known = np.linalg.qr(sample[:, : hankel.shape[1]] @ svd.basis[:, :rank])[0]
        newest = sample[:, hankel.shape[1] :]
        misfit = np.linalg.norm(newest - known @ (known.conj().T @ newest)) / np.sqrt(len(sample) - rank)
        return bool(misfit < 1e-2 * svd.singular_values[rank - 1] / np.sqrt(svd.hankel.shape[0]))


def above_noise(singular_values: np.ndarray, shape: tuple[int, int]) -> int:
    """How many exceed Gavish and Donoho's threshold for white noise of unknown size."""
    factor = np.polyval([0.56, -0.95, 1.82, 1.43], min(shape) / max(shape))
    return int(np.sum(singular_values > factor * np.median(singular_values)))


def correlation_time(states: States, longest: int = 1000) -> int:
    """The lag at which the autocorrelation of the longest stretch falls to half: a sixth of a period."""
    stretch = max(states.stretches(), key=lambda rows: rows.stop - rows.start)
    values = states.values[stretch][: 50 * longest]
    correlation = autocorrelation(values - values.mean(axis=0), min(longest, len(values))).real
    fallen = np.flatnonzero(correlation <= correlation[0] / 2)
    return int(fallen[0]) if len(fallen) else len(correlation)


def _channels(states: States, most: int, fewest: int | None) -> np.ndarray:
    """At most `most` directions. Unless `fewest` is None, those of noise go too, down to that many."""
    size = states.values.shape[1]
    if size <= min(FEWEST_CHANNELS, most):
        return np.eye(size)
    svd = hankel_svd(Hankel.of(states.values, 1))
    values = svd.singular_values
    count = min(spanned_rank(values, max(ROUNDING * values[0], states.resolution)), most)
    if fewest is not None:
        padded = np.pad(values, (0, min(states.values.shape) - len(values)))
        signal = above_noise(padded, states.values.shape)
        count = min(count, max(2 * signal, fewest) if signal else 4 * max(fewest, FEWEST_CHANNELS))
    return np.eye(size) if count == size else svd.basis[:, :count]


def _longest_window(lengths: np.ndarray) -> int:
    """The most delays that leave two pairs for each, and a quarter of all pairs: a third of one stretch."""
    delays = np.arange(1, min(lengths.max(), AUTOMATIC_WIDTH + 1))
    sizes, counts = np.unique(lengths, return_counts=True)
    pairs = np.maximum(sizes - delays[:, None], 0) @ counts
    return int(delays[pairs >= np.maximum(2 * delays, pairs[0] / 4)].max(initial=1))


def _check_delays(delays: int, lengths: np.ndarray) -> None:
    if delays > MOST_DELAYS:
        raise KoopmanError(
            f"{delays} delays exceed the limit of {MOST_DELAYS}; thin the record, or use fewer"
        )
    if np.maximum(lengths - delays, 0).sum() < 2:
        raise KoopmanError(
            f"{delays} delays need {delays + 2} consecutive snapshots, and the longest stretch has "
            f"{lengths.max()}; use fewer delays"
        )
