"""Sums of exponentials, y(t) = sum_k exp(a_k t) b_k, fitted at any times by variable projection."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from koopman_core.numerics.gram import adjoint

Run = tuple[np.ndarray, np.ndarray]  # times (n,) and values (n, d)

MOST_GROWTH = 12.0  # e-foldings over the record
FASTEST_DECAY = 4.0  # e-foldings per unit of time, which callers make one step


@dataclass(frozen=True)
class Exponents:
    """`ties @ parameters`. The ties keep conjugates together, harmonics in ratio and the constant at 0."""

    ties: np.ndarray  # (exponent, parameter), complex
    parameters: np.ndarray  # real

    @classmethod
    def constant(cls) -> "Exponents":
        return cls(np.zeros((1, 0), complex), np.zeros(0))

    @cached_property
    def values(self) -> np.ndarray:
        return self.ties @ self.parameters

    def __len__(self) -> int:
        return len(self.ties)

    def plus(self, ties: np.ndarray | list[list[complex]], parameters: list[float]) -> "Exponents":
        """With more exponents, which have parameters of their own."""
        ties = np.asarray(ties, complex)
        joined = np.zeros(np.add(self.ties.shape, ties.shape), complex)
        joined[: len(self), : self.ties.shape[1]], joined[len(self) :, self.ties.shape[1] :] = self.ties, ties
        return Exponents(joined, np.concatenate([self.parameters, parameters]))

    def plus_free(self, exponent: complex, real_data: bool, damped: bool) -> "Exponents":
        """With one more exponent, and its conjugate if the data are real."""
        if real_data and exponent.imag == 0:
            return self.plus([[1]], [exponent.real])
        signs = (1j, -1j) if real_data else (1j,)
        if damped:
            return self.plus([[1, sign] for sign in signs], [exponent.real, exponent.imag])
        return self.plus([[sign] for sign in signs], [exponent.imag])

    def without(self, dropped: np.ndarray) -> "Exponents":
        ties = self.ties[~dropped]
        used = (ties != 0).any(axis=0)
        return Exponents(ties[:, used], self.parameters[used])


def waves(exponents: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(time, exponent) values of exp(a t)."""
    return np.exp(np.outer(times, exponents))


@dataclass(frozen=True)
class RunFit:
    """Least-squares amplitudes of one run, whose times count from its first."""

    times: np.ndarray
    waves: np.ndarray
    span: np.ndarray  # orthonormal columns that span the waves
    from_span: np.ndarray  # waves @ from_span = span
    amplitudes: np.ndarray  # (exponent, d)
    remainder: np.ndarray  # (n, d)


def fit_amplitudes(exponents: np.ndarray, run: Run) -> RunFit:
    times, values = run[0] - run[0][0], run[1]
    columns = waves(exponents, times)
    sizes = np.linalg.norm(columns, axis=0)
    left, singular, right = np.linalg.svd(columns / sizes, full_matrices=False)
    keep = singular > 1e-11 * singular[0]
    span = left[:, keep]
    along = adjoint(span) @ values
    from_span = adjoint(right[keep]) / singular[keep] / sizes[:, None]
    remainder = values - span @ along
    return RunFit(
        times,
        columns,
        span,
        from_span,
        from_span @ along,
        remainder if np.iscomplexobj(values) else remainder.real,
    )


@dataclass(frozen=True)
class Fit:
    exponents: Exponents
    runs: list[RunFit]

    @classmethod
    def of(cls, exponents: Exponents, runs: list[Run]) -> "Fit":
        return cls(exponents, [fit_amplitudes(exponents.values, run) for run in runs])

    @cached_property
    def misfit(self) -> float:
        """The sum of squared remainders."""
        return float(sum(np.vdot(run.remainder, run.remainder).real for run in self.runs))

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton curvature and descent in the parameters, with Kaufman's Jacobian."""
        curvature, descent = (
            np.zeros((len(self.exponents),) * 2, complex),
            np.zeros(len(self.exponents), complex),
        )
        for run in self.runs:
            slopes = run.times[:, None] * run.waves
            slopes -= run.span @ (adjoint(run.span) @ slopes)
            curvature += (adjoint(slopes) @ slopes) * (run.amplitudes.conj() @ run.amplitudes.T)
            descent += (run.amplitudes.conj() * (adjoint(slopes) @ run.remainder)).sum(axis=1)
        ties = self.exponents.ties
        return (adjoint(ties) @ curvature @ ties).real, (adjoint(ties) @ descent).real


def refine(exponents: Exponents, runs: list[Run], iterations: int = 20, tolerance: float = 1e-3) -> Fit:
    """Levenberg-Marquardt on the exponents, until a step gains less than `tolerance` of the misfit."""
    fit, damping = Fit.of(exponents, runs), 1e-6
    most_growth = MOST_GROWTH / max(times[-1] - times[0] for times, _ in runs)
    for _ in range(iterations if len(exponents.parameters) else 0):
        curvature, descent = fit.normal_equations()
        scale = np.sqrt(np.maximum(curvature.diagonal(), np.finfo(float).tiny))
        curvature, descent = curvature / scale / scale[:, None], descent / scale
        for _ in range(6):
            step = np.linalg.solve(curvature + damping * np.eye(len(scale)), descent)
            if step @ descent <= tolerance * fit.misfit:
                return fit
            moved = replace(fit.exponents, parameters=fit.exponents.parameters + step / scale)
            growth = moved.values.real
            if growth.max() <= most_growth and growth.min() >= -FASTEST_DECAY:
                trial = Fit.of(moved, runs)
                if trial.misfit < fit.misfit:
                    fit, damping = trial, max(damping / 30, 1e-12)
                    break
            damping = max(damping * 20, 1e-4)
        else:
            break
    return fit
