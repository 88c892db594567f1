"""Where an oscillator's frequency may lie: peaks of the residual, and the loss at all frequencies at once."""

import numpy as np

from koopman_core.methods.learned.oscillators import Oscillators, Record

PHASES = 72  # samples of the loss around the circle; it resolves harmonics below half of this
PADDING = 8
LARGEST_GRID = 2**22


def candidate_frequencies(residual: Record) -> list[float]:
    """The residual's three highest peaks, then fractions of the highest, whose fundamental may be weak."""
    ticks, size = _grid(residual, 1)
    power = np.zeros(size // 2 + 1)
    for run in np.unique(residual.run)[:20]:
        rows = residual.run == run
        for channel in residual.signal[rows].T[:4]:
            power += np.abs(np.fft.rfft(np.bincount(ticks[rows] % size, channel - channel.mean(), size))) ** 2
    power = power[: size // (2 * _ticks_per_step(residual)) + 1]
    peaks = 1 + np.flatnonzero((power[1:] >= power[:-1]) & (power[1:] >= np.append(power[2:], 0)))
    highest = 2 * np.pi * _ticks_per_step(residual) / size * peaks[np.argsort(-power[peaks])[:3]]
    return [*highest, *(highest[0] / np.arange(2, 6))]


def run_phases(residual: Record, frequency: float, runs: int) -> np.ndarray:
    """The phase of each run's oscillation at `frequency`, relative to the others."""
    coefficients = np.zeros((runs, residual.signal.shape[1]), complex)
    np.add.at(coefficients, residual.run, residual.signal * np.exp(-1j * frequency * residual.steps)[:, None])
    return np.angle(np.linalg.svd(coefficients, full_matrices=False)[0][:, 0])


def loss_curve(model: Oscillators, record: Record, which: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and the mean squared error with oscillator `which` at each (Lange, Brunton and Kutz 2021).

    A row's loss is periodic in the oscillator's angle: Σₖ cₖ exp(ikωt). So harmonic k of the row at step t
    goes to index kt of one array, whose Fourier transform is the total loss at every ω.
    """
    angles = model.angles(record)
    losses = np.empty((len(angles), PHASES))
    for sample in range(PHASES):
        angles[:, which] = model.phases[record.run, which] + 2 * np.pi * sample / PHASES
        losses[:, sample] = ((record.signal - model.output(angles)) ** 2).sum(axis=1)
    harmonics = np.fft.rfft(losses, axis=1)[:, : PHASES // 2] / losses.size
    harmonics[:, 1:] *= 2
    ticks, size = _grid(record, 4)
    gathered = np.zeros(size, complex)
    np.add.at(gathered, ticks[:, None] * np.arange(PHASES // 2) % size, harmonics)
    count = size // (2 * _ticks_per_step(record)) + 1
    frequencies = 2 * np.pi * _ticks_per_step(record) / size * np.arange(count)
    return frequencies, (size * np.fft.ifft(gathered)[:count]).real


def _ticks_per_step(record: Record) -> int:
    """Uneven times are rounded to a finer grid, for the search alone."""
    return 1 if np.abs(record.steps - np.rint(record.steps)).max() < 1e-6 else 8


def _grid(record: Record, refinement: int) -> tuple[np.ndarray, int]:
    ticks = np.rint(record.steps * _ticks_per_step(record)).astype(int)
    return ticks, min(2 ** int(PADDING * refinement * np.ptp(ticks)).bit_length(), LARGEST_GRID)
