"""Sinusoids that may decay, fitted to real runs by generalised least squares."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import pinvh

from koopman_core.numerics.periodogram import Sampling, total_power

MOST_DESIGN_ENTRIES = 2**21
MOST_GROWTH = 8.0  # e-foldings over the record
TREND_GROWTH = 0.1  # the same; an exponential this slow stands in for a straight line


def _columns(exponents: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each wave's real and imaginary part, side by side."""
    return np.exp(np.outer(times, exponents)).view(float)


def _pair_sums(matrix: np.ndarray) -> np.ndarray:
    return matrix.reshape(len(matrix) // 2, 2, -1, 2).sum(axis=(1, 3))


@dataclass(frozen=True, eq=False)
class LineFit:
    """Each run is Re Σ exp(exponent t) amplitude. The mean is the exponent 0, and a trend a real one."""

    sampling: Sampling
    exponents: np.ndarray
    designs: list[np.ndarray]  # whitened
    inverses: list[np.ndarray]  # of their Gram matrices
    coefficients: list[np.ndarray]  # (2 * line, channel)
    remainders: list[np.ndarray]  # whitened

    @classmethod
    def of(cls, exponents: np.ndarray, sampling: Sampling, whitened: list[np.ndarray]) -> "LineFit":
        parts = []
        for times, whiten, values in zip(sampling.times, sampling.whiteners, whitened, strict=True):
            design = whiten(_columns(exponents, times))
            inverse = pinvh(design.T @ design, rtol=1e-13)
            coefficients = inverse @ (design.T @ values)
            parts.append((design, inverse, coefficients, values - design @ coefficients))
        return cls(sampling, exponents, *map(list, zip(*parts, strict=True)))

    @cached_property
    def misfit(self) -> float:
        return float(sum(np.sum(remainder**2) for remainder in self.remainders))

    @property
    def amplitudes(self) -> np.ndarray:
        """(line, run * channel)"""
        return np.hstack([each[::2] - 1j * each[1::2] for each in self.coefficients])

    @property
    def ordinates(self) -> np.ndarray:
        """The amplitudes on the scale of `Sampling.transform`: each over its deviation in whitened noise."""
        variances = [inverse.diagonal().reshape(-1, 2).sum(axis=1) for inverse in self.inverses]
        width = self.coefficients[0].shape[1]
        return self.amplitudes / np.sqrt(np.repeat(np.transpose(variances), width, axis=1) + 1e-300)

    @cached_property
    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton curvature and descent in the growth rates and then the angles."""
        curvature, descent = 0.0, 0.0
        for run, times in enumerate(self.sampling.times):
            slopes = self.sampling.whiteners[run](times[:, None] * _columns(self.exponents, times))
            shared = self.designs[run].T @ slopes
            fresh = slopes.T @ slopes - shared.T @ self.inverses[run] @ shared
            own = self.coefficients[run]
            factors = own, np.stack([own[1::2], -own[::2]], axis=1).reshape(own.shape)
            pull = slopes.T @ self.remainders[run]
            curvature += np.block([[_pair_sums(fresh * (a @ b.T)) for b in factors] for a in factors])
            descent += np.concatenate([(pull * a).reshape(len(self.exponents), -1).sum(1) for a in factors])
        return np.asarray(curvature), np.asarray(descent)

    def covariance(self, damped: np.ndarray) -> np.ndarray:
        """Of growth rates and angles, for unit whitened noise. Only `damped` lines may grow or decay."""
        angles = self.exponents.imag
        oscillates = (angles > 0) & (angles != np.pi)
        curvature = self.normal_equations[0]
        free = np.concatenate([damped & (angles > 0), oscillates]) & (curvature.diagonal() > 0)
        scale = free / np.sqrt(np.where(free, curvature.diagonal(), 1))
        return pinvh(curvature * np.outer(scale, scale), rtol=1e-10) * np.outer(scale, scale)

    def refined(self, damped: np.ndarray, whitened: list[np.ndarray], iterations: int) -> "LineFit":
        fit, sampling, size = self, self.sampling, sum(each.size for each in whitened)
        for _ in range(iterations):
            descent = fit.normal_equations[1]
            step = fit.covariance(damped) @ descent
            if np.abs(step).max() < 1e-9 * sampling.bin or step @ descent <= 0.01 * fit.misfit / size:
                break
            growth, turn = np.split(step, 2)
            reach = 0.4 * sampling.bin + np.abs(fit.exponents.real)
            move = (growth + 1j * turn) / np.maximum(np.hypot(growth, turn) / reach, 1)
            for shrink in (1, 0.3, 0.05):
                moved = fit.exponents + shrink * move
                moved.real = moved.real.clip(max=MOST_GROWTH / sampling.span)
                if (trial := LineFit.of(moved, sampling, whitened)).misfit < fit.misfit:
                    break
            else:
                break
            fit = trial
        return fit


@dataclass(frozen=True, eq=False)
class Lines:
    """Fitted lines, any number of them, and what they leave of the runs."""

    sampling: Sampling
    exponents: np.ndarray
    amplitudes: np.ndarray  # (line, run * channel)
    ordinates: np.ndarray  # the same shape
    variances: np.ndarray  # (line, 2) of growth rate and angle, for unit whitened noise
    remainders: list[np.ndarray]  # not whitened

    @classmethod
    def none(cls, sampling: Sampling, runs: list[np.ndarray]) -> "Lines":
        empty = np.zeros((0, sum(values.shape[1] for values in runs)), complex)
        return cls(sampling, np.zeros(0, complex), empty, empty, np.zeros((0, 2)), runs)

    @cached_property
    def whitened(self) -> list[np.ndarray]:
        return [whiten(each) for whiten, each in zip(self.sampling.whiteners, self.remainders, strict=True)]

    @cached_property
    def transform(self) -> np.ndarray:
        return self.sampling.transform(self.whitened)

    @cached_property
    def power(self) -> np.ndarray:
        return total_power(self.transform)

    @property
    def mean_squares(self) -> np.ndarray:
        """Of each oscillation over a run."""
        decay = 2 * self.exponents.real * self.sampling.span - 1e-12
        return total_power(self.amplitudes) / 2 / len(self.remainders) * np.expm1(decay) / decay

    def _plus(self, exponents: np.ndarray, amplitudes: np.ndarray) -> list[np.ndarray]:
        parts = np.hsplit(amplitudes, len(self.remainders))
        return [
            remainder + (np.exp(np.outer(times, exponents)) @ part).real
            for remainder, times, part in zip(self.remainders, self.sampling.times, parts, strict=True)
        ]

    def without(self, dropped: np.ndarray) -> "Lines":
        kept = (each[~dropped] for each in (self.exponents, self.amplitudes, self.ordinates, self.variances))
        return Lines(self.sampling, *kept, self._plus(self.exponents[dropped], self.amplitudes[dropped]))  # type: ignore[call-arg]

    def plus(self, exponents: np.ndarray, damped: np.ndarray, iterations: int = 0) -> "Lines":
        """With more lines, fitted to the remainders."""
        fit = LineFit.of(exponents, self.sampling, self.whitened).refined(damped, self.whitened, iterations)
        # A steady line is given the variance that its growth rate would have if that were free.
        growth = fit.covariance(np.ones(len(exponents), bool)).diagonal()[: len(exponents)]
        variances = np.column_stack([growth, fit.covariance(damped).diagonal()[len(exponents) :]])
        return replace(
            self,
            exponents=np.append(self.exponents, fit.exponents),
            amplitudes=np.vstack([self.amplitudes, fit.amplitudes]),
            ordinates=np.vstack([self.ordinates, fit.ordinates]),
            variances=np.vstack([self.variances, variances]),
            remainders=self._plus(fit.exponents, -fit.amplitudes),
        )

    def refitted(self, exponents: np.ndarray | None = None, iterations: int = 4) -> "Lines":
        """All together; on a long record in groups of neighbours, to bound memory. Steady lines stay so."""
        exponents = self.exponents if exponents is None else exponents
        size = max(MOST_DESIGN_ENTRIES // sum(map(len, self.remainders)), 4)
        lines, waiting = self, np.arange(len(exponents))
        for group in np.array_split(np.argsort(exponents.imag), -(-len(exponents) // size)):
            chosen = np.isin(waiting, group)
            lines = lines.without(np.pad(chosen, (0, len(lines.exponents) - len(chosen))))
            lines = lines.plus(exponents[group], exponents[group].real != 0, iterations)
            waiting = waiting[~chosen]
        return lines
