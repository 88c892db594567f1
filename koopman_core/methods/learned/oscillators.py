"""A network on oscillators, x(t) ≈ f(cos θ, sin θ) with θ = ωt + phase, and the fit of ω."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.methods.learned.network import features, least_squares, mean_square, outputs


def on_circle(angles: np.ndarray) -> np.ndarray:
    """(row, 2 * oscillator): the cosine and sine of each angle, side by side."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(angles), 2 * angles.shape[1])


def lattice(side: int, count: int) -> np.ndarray:
    """Every row of `count` whole numbers below `side`, in C order."""
    return np.indices((side,) * count).reshape(count, -1).T


@dataclass(frozen=True)
class Record:
    signal: np.ndarray  # (row, channel)
    steps: np.ndarray  # (row,) from the middle of the row's run
    run: np.ndarray  # (row,)

    def subset(self, rows: np.ndarray) -> "Record":
        return Record(self.signal[rows], self.steps[rows], self.run[rows])


@dataclass(frozen=True)
class Oscillators:
    frequencies: np.ndarray  # (oscillator,) radians per step
    phases: np.ndarray  # (run, oscillator) at the middle of each run
    layer: np.ndarray  # (1 + 2 * oscillator, unit)
    readout: np.ndarray  # (feature, channel)
    ridge: float = 1e-6

    def angles(self, record: Record) -> np.ndarray:
        return record.steps[:, None] * self.frequencies + self.phases[record.run]

    def output(self, angles: np.ndarray) -> np.ndarray:
        return outputs(on_circle(angles), self.layer, self.readout)

    def error(self, record: Record) -> float:
        return float(np.sqrt(mean_square(record.signal - self.output(self.angles(record)))))

    def is_redundant(self, record: Record) -> bool:
        """Whether one frequency is a sum of multiples of the others, to within what the record resolves."""
        count = len(self.frequencies)
        order = (0, 40, 10, 4)[count - 1]
        multiples = lattice(2 * order + 1, count) - order
        beats = multiples[(np.abs(multiples) == 1).any(axis=1)] @ self.frequencies
        return bool((np.abs(np.angle(np.exp(1j * beats))) * np.ptp(record.steps) < 0.3).any())

    def solved(self, record: Record) -> "Oscillators":
        """With the best readout for the rest."""
        design = features(on_circle(self.angles(record)), self.layer)
        return replace(self, readout=least_squares(design, record.signal, self.ridge))

    def refined(self, record: Record, iterations: int) -> "Oscillators":
        """Gauss-Newton on the frequencies and the runs' phases, with the readout eliminated."""
        current = self.solved(record)
        error = current.error(record)
        for _ in range(iterations):
            turn, shift = current._gauss_newton_step(record)
            for size in (1, 0.3):
                moved = replace(
                    current,
                    frequencies=current.frequencies + size * turn,
                    phases=current.phases + size * shift,
                )
                moved = moved.solved(record)
                if (new_error := moved.error(record)) < error:
                    break
            else:
                break
            current, error, previous = moved, new_error, error
            if error > 0.999 * previous:
                break
        return current

    def _gauss_newton_step(self, record: Record) -> tuple[np.ndarray, np.ndarray]:
        angles = self.angles(record)
        design = features(on_circle(angles), self.layer)
        fitted = design @ self.readout
        count, span = len(self.frequencies), np.abs(record.steps).max()
        slopes = np.stack(
            [(self.output(angles + nudge) - fitted) / 1e-6 for nudge in 1e-6 * np.eye(count)], axis=1
        )
        # The network absorbs a shift of every run at once, so the first run's phases stay.
        levers = np.column_stack([record.steps / span, record.run[:, None] == np.arange(1, len(self.phases))])
        normal, gradient = 0.0, 0.0
        inverse = np.linalg.inv(
            np.linalg.cholesky(design.T @ design + len(design) * self.ridge * np.eye(design.shape[1]))
        )
        basis = design @ inverse.T
        for slope, misfit in zip(slopes.transpose(2, 0, 1), (record.signal - fitted).T, strict=True):
            jacobian = (levers[:, :, None] * slope[:, None, :]).reshape(len(slope), -1)
            jacobian -= basis @ (basis.T @ jacobian)
            normal, gradient = normal + jacobian.T @ jacobian, gradient + jacobian.T @ misfit
        step = np.linalg.lstsq(normal, gradient, rcond=1e-10)[0].reshape(-1, count)
        return step[0] / span, np.vstack([np.zeros(count), step[1:]])
