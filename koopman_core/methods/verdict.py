"""Which of a method's eigenvalues the record supports, what each one is, and how well it is known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.states import States
from koopman_core.methods.survey import FEWEST_RELAXATIONS, Component, Survey
from koopman_core.numerics.exponentials import Exponents, Fit
from koopman_core.numerics.periodogram import total_power
from koopman_core.numerics.red_noise import is_white
from koopman_core.numerics.windows import evenly, run_edges

EXACT = 0.01  # a held-out residual this small, beside the eigenvalue's own change in a step, is no noise
ROUNDING = 1e-6  # an eigenvalue with a smaller one is known better than any survey could place it
FAINT = 1e-5  # of the variance
MOST_ROWS, MOST_ENTRIES = 200_000, 2**22
UNKNOWN = complex(np.nan, np.nan)


@dataclass(frozen=True)
class Verdict:
    index: int  # of the eigenvalue
    kind: str
    verified: bool
    share: float
    deviation: complex  # of the exponent's real and imaginary part, per step
    mode: np.ndarray  # (coordinate,) with the amplitude of a whole conjugate pair
    has_phase: bool = True  # what noise drives forgets its phase


@dataclass(frozen=True, eq=False)
class Evidence:
    """A model's exponents per step, modes and held-out residuals, in one order, beside its record."""

    dynamics: Dynamics
    order: np.ndarray  # from that of `dynamics.spectrum()`
    exponents: np.ndarray
    modes: np.ndarray
    residuals: np.ndarray
    states: States
    survey: Survey | None  # a model file of version 1 has none, and only the ends of the record

    @property
    def has_record(self) -> bool:
        return self.survey is not None

    @property
    def components(self) -> list[Component]:
        lag, found = self.states.lag, self.survey.components if self.survey else []
        return [replace(each, exponent=lag * each.exponent, deviation=lag * each.deviation) for each in found]

    def verdicts(self) -> list[Verdict]:
        """One for each conjugate pair of a real record. Verified ones come first, by their share."""
        rows = {index: self._alone(index) for index in self._members}
        claimed: set[int] = set()
        for component in sorted(self.components, key=lambda each: -each.variance):
            free = np.array([i for i in rows if i not in claimed and rows[i].kind != "mean"], int)
            if (index := self._match(component, free)) is not None:
                claimed.add(index)
                if not (rows[index].verified and self.residuals[index] < ROUNDING):
                    rows[index] = self._matched(rows[index], component)
        verdicts = sorted(
            rows.values(), key=lambda row: (row.index not in claimed, self.residuals[row.index])
        )
        for position, row in enumerate(verdicts):
            # A second eigenvalue that the record cannot tell from a verified one is the same tone.
            if row.verified and row.index not in claimed and self._repeats(row, verdicts[:position]):
                verdicts[position] = replace(row, verified=False)
        return sorted(verdicts, key=lambda row: (not row.verified, -round(row.share, 9), row.index))

    @cached_property
    def _span(self) -> float:
        edges, steps = run_edges(self.states.run), self.states.steps
        return float(np.max(steps[edges[1:] - 1] - steps[edges[:-1]])) + 1

    @cached_property
    def _duration(self) -> float:
        """Many short runs tell a decay from a drift as well as one long run does."""
        return max(self._span, len(self.states) - len(np.unique(self.states.run)))

    @cached_property
    def _oscillates(self) -> np.ndarray:
        return np.abs(self.exponents.imag) > 1e-8

    @cached_property
    def _partners(self) -> np.ndarray:
        """Each eigenvalue's conjugate in a real record, or itself."""
        own = np.arange(len(self.exponents))
        if np.iscomplexobj(self.states.values) or not len(own):
            return own
        distances = np.abs(self.exponents[:, None] - self.exponents.conj())
        return np.where(self._oscillates & (distances.min(axis=1) < 1e-6), distances.argmin(axis=1), own)

    @cached_property
    def _members(self) -> list[int]:
        alone = self._partners == np.arange(len(self.exponents))
        return np.flatnonzero(alone | (self.exponents.imag > 0)).tolist()

    @cached_property
    def _variance(self) -> float:
        return max(float(self.states.values.var(axis=0).sum()), 1e-300)

    @cached_property
    def _mean_index(self) -> int | None:
        nearest = int(np.abs(self.exponents).argmin())
        return nearest if abs(self.exponents[nearest]) * self._duration < 0.05 else None

    @property
    def _is_sum_of_modes(self) -> bool:
        return hasattr(self.dynamics, "exponents")

    def _alone(self, index: int) -> Verdict:
        """By the eigenvalue's own residual and eigenfunction."""
        exponent, residual = self.exponents[index], self.residuals[index]
        if index == self._mean_index:
            return self._mean(index)
        shares, deviations, holds = self._measured
        exact = residual < EXACT * min(abs(np.expm1(exponent)), 1) and shares[index] > 1e-20
        mode = self.modes[index] * (2 if self._partners[index] != index else 1)
        share = shares[index]
        if exact:
            share = min(share, self._term_variances[index] / self._variance) if self.has_record else share
        elif self.has_record and not self._is_sum_of_modes:
            # Noise keeps such a mode alive, so its size at the first snapshot says little.
            variance = share * self._variance * (1 + (self._partners[index] != index))
            mode = mode * np.sqrt(variance / max(total_power(mode), 1e-300))
        kind = self._kind(exponent, bool(exact or self._is_sum_of_modes))
        return Verdict(index, kind, bool(exact or holds[index]), share, deviations[index], mode)

    def _mean(self, index: int) -> Verdict:
        if not self.has_record:
            return Verdict(index, "mean", bool(self.residuals[index] < 0.3), 0.0, 0j, self.modes[index])
        values = self.states.values
        parts = np.array([part.mean(axis=0) for part in np.array_split(values, min(8, len(values)))])
        clear = total_power(parts.mean(axis=0)) > 2 * parts.var(axis=0).sum()
        return Verdict(
            index,
            "mean",
            bool(clear),
            0.0,
            0j,
            np.pad(values.mean(axis=0), (0, self.modes.shape[1] - values.shape[1])),
        )

    def _kind(self, exponent: complex, resolved: bool) -> str:
        """`resolved` says that even a slow change is known to be exponential."""
        decays = -exponent.real * self._duration
        if abs(exponent.imag) * self._duration > (1e-3 if resolved else np.pi):
            return "resonance" if decays > 0.5 else "tone"
        return "decay" if decays > (0.5 if resolved else 3) else "trend"

    @cached_property
    def _measured(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each eigenvalue its share, its deviation, and whether it holds as a decay."""
        count = len(self.exponents)
        if self.has_record and hasattr(self.dynamics, "shares"):
            return self.dynamics.shares[self.order], np.full(count, UNKNOWN), np.zeros(count, bool)
        if self.has_record and self._is_sum_of_modes:
            return self._of_waves()
        if self.has_record:
            try:
                return self._of_eigenfunctions()
            except KoopmanError:
                pass
        decay = np.minimum(2 * self.exponents.real * self._span, -1e-9)
        sizes = total_power(self.modes) * np.expm1(decay) / decay * (1 + (self._partners != np.arange(count)))
        sizes *= np.arange(count) != self._mean_index
        return sizes / max(sizes[self._members].sum(), 1e-300), np.full(count, UNKNOWN), np.zeros(count, bool)

    @cached_property
    def _term_variances(self) -> np.ndarray:
        """Over the first run, of each eigenvalue's term and its conjugate. With more runs it is unknown."""
        if self.states.run.any():
            return np.full(len(self.exponents), np.inf)
        times = self.states.steps[evenly(np.arange(len(self.states)), 2000)] - self.states.steps[0]
        pairs = 1 + (self._partners != np.arange(len(self.exponents)))
        with np.errstate(all="ignore"):
            return pairs * np.exp(np.outer(times, self.exponents)).var(axis=0) * total_power(self.modes)

    def _explained(self, signals: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The share of the variance that each column explains alone, so cancelling terms gain nothing."""
        signals, values = signals - signals.mean(axis=0), values - values.mean(axis=0)
        signals /= np.maximum(np.linalg.norm(signals, axis=0), 1e-150)
        explained = total_power(signals.conj().T @ values) / max(total_power(values).sum(), 1e-300)
        paired = self._partners != np.arange(len(explained))
        return np.minimum(explained * np.where(paired, 2 / (1 + np.abs(np.sum(signals**2, axis=0))), 1), 1)

    def _rows(self, rows: np.ndarray) -> np.ndarray:
        width = max(len(self.exponents), self.dynamics.memory * self.states.values.shape[1])
        return evenly(rows, int(np.clip(MOST_ENTRIES // width, 500, MOST_ROWS)))

    def _of_waves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        states, count = self.states, len(self.exponents)
        rows = self._rows(np.flatnonzero(states.run == states.run[0]))
        times, values = states.steps[rows] - states.steps[0], states.values[rows]
        free = Exponents(
            np.hstack([np.eye(count), 1j * np.eye(count)]),
            np.append(self.exponents.real, self.exponents.imag),
        )
        fit = Fit.of(free, [(times, values)])
        waves, remainder = fit.runs[0].waves, fit.runs[0].remainder
        pairs = 1 + (self._partners != np.arange(count))
        own = pairs * waves.var(axis=0) * total_power(self.modes) / self._variance
        shares = np.minimum(own, self._explained(waves, values))
        if not is_white(remainder) and fit.misfit > 1e-8 * self._variance * len(rows):
            return shares, np.full(count, UNKNOWN), np.zeros(count, bool)
        # White remainders make least squares' own deviations valid.
        units = self.modes / np.maximum(np.linalg.norm(self.modes, axis=1, keepdims=True), 1e-150)
        noise = total_power(units.conj() @ remainder.T) / max(len(rows) - 2 * count, 1)
        varying = np.tile(self.exponents != 0, 2)
        curvature = fit.normal_equations()[0]
        scale = varying / np.sqrt(np.maximum(curvature.diagonal(), 1e-300))
        inverse = np.linalg.pinv(curvature * np.outer(scale, scale), 1e-14).diagonal() * scale**2
        is_real = (pairs == 1) & np.isrealobj(values)
        spread = np.sqrt(np.abs(inverse[:count]) * noise / np.where(is_real, 1, 2))
        holds = ~self._oscillates & (self.residuals < 0.5) & (own < 25)
        holds &= (3 * spread < np.abs(self.exponents)) | (np.abs(self.exponents) * self._span < 0.5)
        return shares, spread * (1 + 1j * ~is_real), holds

    def _of_eigenfunctions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        states, memory, multipliers = self.states, self.dynamics.memory, np.exp(self.exponents)
        every = states.window_starts(memory + 1)
        starts = self._rows(every)
        if len(starts) < 2:
            raise KoopmanError("there are no pairs of windows")
        before, after = self._eigenfunctions(starts), self._eigenfunctions(starts + 1)
        shares = self._explained(before, states.values[starts + memory - 1])
        energy = np.maximum(np.abs(before) ** 2, 1e-300)
        # The sandwich estimate: the error of a step is large just where a rare transition happens.
        misfit = np.sum(energy * np.abs(after - multipliers * before) ** 2, axis=0)
        spread = np.sqrt(misfit * len(starts) * self.states.lag / len(every)) / energy.sum(axis=0)
        spread /= np.maximum(np.abs(multipliers), 1e-3) * np.where(self._oscillates, np.sqrt(2), 1)
        decay = -self.exponents.real
        holds = ~self._oscillates & (decay * self._duration > FEWEST_RELAXATIONS * self.states.lag)
        holds &= (3 * spread < np.minimum(decay, 1)) & (
            self.residuals**2 < 2.5 * (1 - np.abs(multipliers) ** 2)
        )
        # A model that interpolates its pairs has no in-sample error to test with.
        holds &= (self.residuals < 0.99) & (spread**2 * len(every) > 0.05 * (1 - np.abs(multipliers) ** 2))
        for index in np.flatnonzero(holds).tolist():
            holds[index] = self._relaxes(index, spread[index])
        return shares, spread * (1 + 1j * self._oscillates), holds

    def _eigenfunctions(self, starts: np.ndarray) -> np.ndarray:
        memory = self.dynamics.memory
        parts = np.array_split(starts, -(-len(starts) // 4096))
        values = [self.dynamics.eigenfunctions(self.states.windows(part, memory)) for part in parts]
        return np.concatenate(values)[:, self.order]

    def _relaxes(self, index: int, spread: float) -> bool:
        """Chapman and Kolmogorov's test: the correlation must still follow the eigenvalue many steps on."""
        memory, decay = self.dynamics.memory, -self.exponents[index].real
        lag = max(round(0.7 / decay), 2 * memory)
        every = self.states.window_starts(memory + lag)
        if len(every) < 20:
            return self._span == 2  # snapshot pairs have nothing more to show
        starts = evenly(self._rows(every), 20_000)
        before, after = (self._eigenfunctions(starts + shift)[:, index] for shift in (0, lag))
        before, after = before - before.mean(), after - after.mean()
        found = (np.vdot(before, after) / max(np.vdot(before, before).real, 1e-300)).real
        expected, chance = np.exp(-decay * lag), 1 / np.sqrt(len(starts))
        return bool(
            found > 3 * chance and abs(found - expected) < 0.05 + 3 * (lag * spread * expected + chance)
        )

    def _match(self, component: Component, free: np.ndarray) -> int | None:
        """The nearest eigenvalue, if it is near enough to mean the same thing."""
        angle, deviation = abs(component.exponent.imag), component.deviation
        free = free[self._oscillates[free] == (angle > 0)]
        if not len(free):
            return None
        shifts = self.exponents[free] - component.exponent
        if not angle:  # a decay has no peak to match, so it counts only in the model that was built from it
            return int(free[np.abs(shifts).argmin()]) if np.abs(shifts).min() < 1e-12 else None
        if self.states.on_grid:
            shifts.imag = np.angle(np.exp(1j * shifts.imag))
        nearest = np.abs(shifts).argmin()
        growth, turn = abs(shifts[nearest].real), abs(shifts[nearest].imag)
        width = abs(component.exponent.real)
        # Noise on the sensors makes least squares damp a tone, and then shift it a little.
        reach = max(2 * np.pi / self._span, 3 * deviation.imag, width, min(growth / 2, 0.05 * angle))
        reach = max(reach, getattr(self.dynamics, "resolution", 0))
        limit = 3 * deviation.real + 0.25 * angle + width
        if component.variance < FAINT * self._variance:  # among many eigenvalues, one is always roughly near
            reach = limit = max(np.pi / self._span / 2, 3 * abs(deviation))
        return int(free[nearest]) if turn <= reach and growth <= limit + 1e-9 else None

    def _matched(self, row: Verdict, component: Component) -> Verdict:
        """The deviation includes the method's distance from the record's own estimate."""
        shift, own = self.exponents[row.index] - component.exponent, component.deviation
        deviation = complex(
            np.hypot(own.real, shift.real), np.hypot(own.imag, np.angle(np.exp(1j * shift.imag)))
        )
        kind = self._kind(component.exponent, not component.driven)
        if component.driven and kind == "tone":
            kind = "resonance"
        mode = component.mode
        if kind == "tone":
            mode = mode * np.exp(component.exponent.real * self._span / 2)
        elif kind == "trend":
            mode = mode * np.sqrt(component.variance / total_power(mode))
        mode = np.pad(mode, (0, self.modes.shape[1] - len(mode)))
        share = min(component.variance / self._variance, 1)
        return Verdict(
            row.index,
            kind,
            row.verified or component.significant,
            share,
            deviation,
            mode,
            not component.driven,
        )

    def _repeats(self, row: Verdict, earlier: list[Verdict]) -> bool:
        others = self.exponents[[each.index for each in earlier if each.verified]]
        reach = min(np.pi / self._span, 10 * self.residuals[row.index])
        return bool(
            self._oscillates[row.index] and (np.abs(others - self.exponents[row.index]) < reach).any()
        )
