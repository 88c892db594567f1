"""Choosing the exponents of a sum of exponentials: greedy from the periodogram, and harmonic series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from koopman_core.numerics.exponentials import FASTEST_DECAY, Exponents, Fit, Run, refine
from koopman_core.numerics.gram import adjoint, factor_gram

MOST_EXPONENTS = 41
MOST_HARMONICS = 40
LONGEST_TRANSFORM = 2**21


def _sizes(fit: Fit) -> np.ndarray:
    """The norm of each term over the record."""
    each = [np.linalg.norm(run.waves, axis=0) * np.linalg.norm(run.amplitudes, axis=1) for run in fit.runs]
    return np.linalg.norm(each, axis=0)


@dataclass(frozen=True)
class Search:
    """Times are in steps. Terms are added while they beat what a search of pure noise would find."""

    runs: list[Run]
    damped: bool = True
    most: int | None = None  # exponents besides the constant
    floor: float = 0.0  # a misfit that is only rounding

    @cached_property
    def _count(self) -> int:
        return sum(len(times) for times, _ in self.runs)

    @cached_property
    def _real(self) -> bool:
        return not np.iscomplexobj(self.runs[0][1])

    @cached_property
    def _on_grid(self) -> bool:
        return all(
            np.abs(times - times[0] - np.rint(times - times[0])).max() < 1e-6 for times, _ in self.runs
        )

    @cached_property
    def _longest(self) -> float:
        return max(times[-1] - times[0] for times, _ in self.runs)

    @cached_property
    def _constant(self) -> Fit:
        return Fit.of(Exponents.constant(), self.runs)

    def best(self) -> Fit:
        """The fit with the least generalised cross-validation error."""
        first = self._grown(self._constant, terms=1)
        series = self._harmonic(first) if self.most is None else None
        if series is not None and self._explains_nearly_all(series):
            return self._polished(self._grown(series, least_share=0.2))
        free = self._grown(first)
        if self.most is None and len(free.exponents) > len(first.exponents):
            series = min(filter(None, (series, self._harmonic(free))), key=self._score, default=None)
        simpler = series is not None and len(series.exponents) <= len(free.exponents)
        if series is not None and (
            not self._beats(free, series) if simpler else self._beats(series, free, 1.5)
        ):
            free = self._grown(series, terms=6)
        return self._polished(free)

    def _cancels(self, fit: Fit) -> bool:
        """Whether an inexact fit rests on oscillations far larger than the data, which only cancel."""
        largest = _sizes(fit)[fit.exponents.values.imag != 0].max(initial=0)
        return largest**2 > 25 * self._constant.misfit and fit.misfit > 1e-5 * self._constant.misfit

    def _explains_nearly_all(self, fit: Fit) -> bool:
        return self._score(fit) < 1e-5 * self._score(self._constant)

    def _polished(self, fit: Fit) -> Fit:
        """Refined fully, without terms that later ones made needless, and undamped if that fits as well."""
        refined = refine(fit.exponents, self.runs, 40, 1e-6)
        fit = fit if self._cancels(refined) else refined
        needless = _sizes(fit) ** 2 < max(self.floor, 0.01 * fit.misfit / self._count)
        exponents = fit.exponents
        if needless.any() and not needless.all():
            exponents = exponents.without(needless)
            fit = refine(exponents, self.runs)
            exponents = fit.exponents
        steady = Exponents(1j * exponents.ties.imag, exponents.parameters).without(
            np.zeros(len(exponents), bool)
        )
        if len(steady.parameters) < len(exponents.parameters) and fit.misfit > self.floor:
            undamped = refine(steady, self.runs)
            freed = len(exponents.parameters) - len(steady.parameters)
            if self._evidence(undamped.misfit, fit.misfit, fit) < freed * np.log(self._count) + 2:
                return undamped
        return fit

    def _score(self, fit: Fit) -> float:
        used = sum(run.span.shape[1] for run in fit.runs) + len(fit.exponents.parameters) / self._width(fit)
        free = 1 - used / self._count
        return max(fit.misfit, self.floor, np.finfo(float).tiny) / free**2 if free > 0.1 else np.inf

    def _width(self, fit: Fit) -> float:
        """The number of independent real series in the remainder."""
        remainder = np.concatenate([run.remainder for run in fit.runs])
        remainder = remainder / max(np.abs(remainder).max(), np.finfo(float).tiny)
        gram = adjoint(remainder) @ remainder
        width = np.trace(gram).real ** 2 / max(np.vdot(gram, gram).real, np.finfo(float).tiny)
        return max(width, 1.0) * (1 if self._real else 2)

    def _evidence(self, before: float, after: float, fit: Fit) -> float:
        """Twice the log-likelihood gained when a misfit falls from `before` to `after`."""
        return -np.inf if not 0 < after < np.inf else self._count * self._width(fit) * np.log(before / after)

    def _beats(self, fit: Fit, other: Fit, searches: float = 1) -> bool:
        by_chance = searches * (2 * np.log(self._count) + 7)
        return self._evidence(self._score(other), self._score(fit), fit) > by_chance

    def _grown(self, fit: Fit, terms: int = MOST_EXPONENTS, least_share: float = 0) -> Fit:
        """With more terms, each of which promises to remove `least_share` of the misfit."""
        most = (self.most or min(MOST_EXPONENTS, 0.7 * self._count / len(self.runs))) + 1
        best, failures = fit, 0
        for _ in range(terms):
            if fit.misfit <= self.floor:
                break
            larger = [
                fit.exponents.plus_free(start, self._real, self.damped)
                for start in self._starts(fit, least_share)
            ]
            trials = [refine(exponents, self.runs, 10) for exponents in larger if len(exponents) <= most]
            if not trials:
                break
            fit = min(trials, key=self._score)
            if self.most is not None or (self._beats(fit, best, failures + 1) and not self._cancels(fit)):
                best, failures = fit, 0
            elif (failures := failures + 1) == 3:
                break
        return best

    def _starts(self, fit: Fit, least_share: float) -> list[complex]:
        """The oscillation, and for real data the pure decay or growth, that explain most of the remainder."""
        finer = 1 if self._on_grid else 8
        size = int(min(2 ** np.ceil(np.log2(4 * finer * (self._longest + 1))), LONGEST_TRANSFORM))
        angles = 2 * np.pi * np.fft.fftfreq(size, 1 / finer)
        allowed = (np.abs(angles) <= np.pi * (1 if self._on_grid else 1.5)) & (
            (angles > 0) | (not self._real)
        )
        decays = [0.0] + [-rate / self._longest for rate in (4, 16) if self.damped]
        decays = [decay for decay in decays if decay > -FASTEST_DECAY / 2]
        gains = np.array([self._periodogram(fit, decay, finer, size) for decay in decays]) * allowed
        row, column = np.unravel_index(gains.argmax(), gains.shape)
        starts = [complex(decays[row], angles[column])] if gains.max() >= least_share * fit.misfit else []
        if self._real and self.damped:
            rates = np.array([3, 0.5, -0.5, -2, -6, -20, -60]) / self._longest
            rates = rates[rates > -FASTEST_DECAY / 2]
            explained = np.zeros(len(rates))
            for run in fit.runs:
                curves = np.exp(np.outer(run.times, rates))
                fresh = np.linalg.norm(curves - run.span @ (adjoint(run.span) @ curves), axis=0) ** 2
                explained += ((curves.T @ run.remainder) ** 2).sum(axis=1) / (fresh + 1e-12)
            if explained.max() > max(0.5 * gains.max(), least_share * fit.misfit):
                starts.append(complex(rates[explained.argmax()]))
        return starts

    def _periodogram(self, fit: Fit, decay: float, finer: int, size: int) -> np.ndarray:
        """The misfit that a wave of each frequency would remove."""
        gain = np.zeros(size)
        for run in fit.runs:
            envelope = np.exp(decay * run.times)
            cells = np.rint(run.times * finer).astype(int) % size
            remainder = run.remainder
            if remainder.shape[1] > 6:
                remainder = remainder @ factor_gram(adjoint(remainder) @ remainder)[0][:, :6]
            # With few samples a new wave overlaps those already fitted, and only its fresh part counts.
            columns = np.column_stack([remainder, run.span]) if size <= 4096 else remainder
            binned = np.zeros((columns.shape[1], size), complex)
            np.add.at(binned.T, cells, columns * envelope[:, None])
            power = np.abs(np.fft.fft(binned)) ** 2
            whole = envelope @ envelope
            fresh = np.maximum(whole - power[remainder.shape[1] :].sum(axis=0), 0.05 * whole)
            gain += power[: remainder.shape[1]].sum(axis=0) / fresh
        return gain

    def _harmonic(self, fit: Fit) -> Fit | None:
        """The best series on a base that is the strongest frequency of `fit`, or a half or third of it."""
        angles = np.abs(fit.exponents.values.imag)
        sizes = sum(np.linalg.norm(run.amplitudes, axis=1) for run in fit.runs) * (
            angles * self._longest > 2 * np.pi
        )
        if not np.any(sizes):
            return None
        strongest = angles[np.argmax(sizes)]
        best = None
        for divisor in (1, 2, 3):
            if strongest / divisor * self._longest > 2.2 * np.pi:
                series = self._series(strongest / divisor, divisor)
                if best is None or self._beats(series, best):
                    best = series
                if self._explains_nearly_all(best):
                    break
        return best if best is not None and len(best.exponents) > 3 else None

    def _series(self, base: float, count: int) -> Fit:
        most = min(MOST_HARMONICS, int(0.45 * self._count / len(self.runs) - 0.5))
        best, best_score, failures = None, np.inf, 0
        while best is None or (count <= most and failures < 3 and best.misfit > self.floor):
            ties = [[sign * order] for order in range(1, count + 1) for sign in (1j, -1j)]
            fit = refine(Exponents.constant().plus(ties, [base]), self.runs, 4)
            base = fit.exponents.parameters[0]
            if (score := self._score(fit)) < best_score or best is None:
                best, best_score, failures = fit, score, 0
            else:
                failures += 1
            count += 1 + count // 8
        return best
