"""The periodogram of prewhitened runs at any times, and the test of one ordinate against its neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.ndimage import median_filter
from scipy.optimize import brentq
from scipy.sparse import csr_array

from koopman_core.numerics.gram import adjoint
from koopman_core.numerics.red_noise import RedNoise, Whitener

CELLS_PER_STEP = 16  # uneven times are rounded to this grid
LONGEST_TRANSFORM = 2**22
NEIGHBOURS = 48  # on each side


@dataclass(frozen=True, eq=False)
class Sampling:
    """The times of each run, in steps from its first, and the noise that weighs them.

    A transform has a column for each channel of each run, since every run has phases of its own.
    """

    times: list[np.ndarray]
    noise: RedNoise

    @cached_property
    def whiteners(self) -> list[Whitener]:
        return [self.noise.at(times) for times in self.times]

    @cached_property
    def on_grid(self) -> bool:
        return all(np.abs(times - np.rint(times)).max() < 1e-6 for times in self.times)

    @cached_property
    def span(self) -> int:
        return int(max(times[-1] for times in self.times)) + 1

    @property
    def bin(self) -> float:
        return 2 * np.pi / self.span

    @cached_property
    def angles(self) -> np.ndarray:
        """Radians per step. Uneven times resolve more than half a cycle."""
        return self.bin * np.arange(int(self.span * (0.5 if self.on_grid else 0.75)) + 1)

    def _fourier(self, times: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
        cells = 1 if self.on_grid else int(np.clip(LONGEST_TRANSFORM // length, 2, CELLS_PER_STEP))
        count, size = (len(self.angles) - 1) * length // self.span + 1, cells * length
        place = np.rint(times * cells).astype(int) % size, np.arange(len(times))
        spread = csr_array((np.ones(len(times)), place), (size, len(times)))
        parts = np.array_split(values, min(-(-size * values.shape[1] // 2**22), values.shape[1]), axis=1)
        return np.hstack([rfft(spread @ part, axis=0)[:count].copy() for part in parts])

    @cached_property
    def shape(self) -> np.ndarray:
        """What whitening divided the spectrum by."""
        spacing = None if self.on_grid else self.span / len(self.times[0])
        return self.noise.density(self.angles, spacing)

    @cached_property
    def gains(self) -> np.ndarray:
        """(run, bin): the squared norm of a whitened wave. Over the shape it is smooth, and interpolated."""
        probes = np.unique(np.geomspace(1, len(self.angles) - 1, 10).astype(int))
        gains = []
        for times, whiten in zip(self.times, self.whiteners, strict=True):
            if self.on_grid and len(times) == times[-1] + 1:
                gains.append(np.sum(whiten.taper**2) / self.shape)
                continue
            waves = (np.exp(1j * angle * times)[:, None].view(float) for angle in self.angles[probes])
            norms = [np.sum(whiten(wave) ** 2) for wave in waves] * self.shape[probes]
            gains.append(np.interp(np.arange(len(self.angles)), probes, norms) / self.shape)
        return np.array(gains)

    @cached_property
    def stride(self) -> float:
        """Bins for each independent one. Gaps, tapers and shorter runs make neighbours alike."""
        times, weights = self.times[-1], self.whiteners[-1].taper ** 2
        window = np.abs(self._fourier(times, weights, self.span)[:, 0] / weights.sum()) ** 2
        return float(1 + 2 * window[1 : 1 + min(NEIGHBOURS, len(times) // 8)].sum())

    def transform(self, whitened: list[np.ndarray]) -> np.ndarray:
        """(bin, run * channel), with the variance of a whitened value."""
        return np.hstack(
            [
                self._fourier(times, whiten.transposed(values), self.span) / np.sqrt(gain)[:, None]
                for times, whiten, values, gain in zip(
                    self.times, self.whiteners, whitened, self.gains, strict=True
                )
            ]
        )

    def scan(self, whitened: list[np.ndarray], growth: float) -> tuple[np.ndarray, np.ndarray]:
        """Angles between the bins too, and the power that a wave of this growth rate has at each."""
        length, power = 2 * next_fast_len(self.span), 0
        for times, whiten, values, gain in zip(self.times, self.whiteners, whitened, self.gains, strict=True):
            envelope = np.exp(growth * times)[:, None]
            sums = self._fourier(times, whiten.transposed(values) * envelope, length)
            angles = 2 * np.pi / length * np.arange(len(sums))
            power = power + total_power(sums) / np.interp(angles, self.angles, gain) / np.mean(envelope**2)
        return angles, np.asarray(power)

    def flanks(self, angle: float, count: int = NEIGHBOURS, skip: float = 0.0) -> list[np.ndarray]:
        """Independent bins below and above, from `skip` bins away. Spectra bend on the scale of the angle."""
        centre = angle / self.bin
        offsets = skip + self.stride * np.arange(1, count + 1)
        offsets = offsets[(offsets < centre) | (np.arange(count) < 6)]
        sides = [np.rint(centre + sign * offsets).astype(int) for sign in (-1, 1)]
        return [side[(side > 0) & (side < len(self.angles))] for side in sides]


def total_power(transform: np.ndarray) -> np.ndarray:
    return np.sum(transform.real**2 + transform.imag**2, axis=-1)


def running_median(power: np.ndarray, reach: int) -> np.ndarray:
    """Over `reach` bins on each side, and over fewer near zero frequency, where spectra are steep."""
    reach = max(min(reach, len(power) - 1), 1)
    level = median_filter(power, 2 * reach + 1, mode="mirror")
    for index in range(reach):
        level[index] = np.median(power[1 : max(2 * index, 6)])
    return np.maximum(level, 1e-300)


def independent_channels(rows: np.ndarray) -> float:
    """(tr C)² / tr C² for the covariance C of the rows, from the angles between different ones."""
    rows = rows[:: -(-len(rows) // 64)]
    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-150)
    overlap = np.sum(np.abs(units @ adjoint(units)) ** 2) - len(rows)
    return float(np.clip(len(rows) * (len(rows) - 1) / max(overlap, 1e-9), 1, rows.shape[1]))


def chance_of(ordinate: np.ndarray, neighbours: np.ndarray) -> float:
    """The probability that noise with the neighbours' covariance gives an ordinate that stands out so far.

    The statistic is Hotelling's with a ridge. Given the singular values of all rows, the first row of the
    left vectors is uniform on the sphere, which fixes its distribution for any number of channels.
    """
    rows = np.vstack([ordinate, neighbours])
    squares, vectors = np.linalg.eigh(rows @ adjoint(rows))
    weights = squares.clip(min=0) / (squares.clip(min=0) + squares.mean())
    excess = weights - weights @ np.abs(vectors[0]) ** 2
    if excess.sum() >= 0:
        return 1.0
    excess /= max(excess.max(), 1e-14)
    excess[-1] = 1
    # The saddlepoint approximation to P(Σ excess E > 0), for independent exponential E.
    point = brentq(lambda s: np.sum(excess / (1 - s * excess)), 0, 1 - 1e-9)
    spread = point * np.sqrt(2 * np.pi * np.sum((excess / (1 - point * excess)) ** 2))
    return float(np.exp(-np.log1p(-point * excess).sum()) / max(spread, 1))
