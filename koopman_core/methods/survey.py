"""What a record itself shows, whatever method is fitted to it: tones, resonances, decays and a density."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import gammainccinv

from koopman_core.methods.states import States
from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.kernels import as_real
from koopman_core.numerics.line_fit import Lines
from koopman_core.numerics.line_search import find_lines, noise_along
from koopman_core.numerics.periodogram import independent_channels, running_median, total_power
from koopman_core.numerics.red_noise import is_white
from koopman_core.numerics.resonances import find_resonances
from koopman_core.numerics.subspace import Pole, find_poles
from koopman_core.numerics.windows import run_edges

FEWEST_SNAPSHOTS = 12
MOST_RUNS, MOST_ENTRIES, FEWEST_CHANNELS = 24, 2**19, 16
SPARSEST = 50  # steps for each snapshot, beyond which a run is cut at its longest gap
NEARLY_ALL = 1e-4  # lines that leave less of the variance describe a clean record
FEWEST_RELAXATIONS = 20  # in the record, for a decay to be told from a drift


@dataclass(frozen=True)
class Component:
    """A term exp(exponent n) mode. In a real record it is the real part, so a tone has its full amplitude."""

    exponent: complex
    deviation: complex  # of its real and imaginary part
    mode: np.ndarray  # (coordinate,) at step 0; if noise drives it, of its usual size
    variance: float
    driven: bool = False
    significant: bool = True
    noise: float = 0.02  # the share of its variance that the noise at its frequency would give


@dataclass(frozen=True, eq=False)
class Survey:
    """Everything is computed when it is first asked for."""

    states: States

    def __getstate__(self) -> dict[str, States]:
        return {"states": self.states}

    @cached_property
    def _runs(self) -> list[slice]:
        """The longest first. Far shorter ones would blur its frequencies."""
        steps, edges = self.states.steps, run_edges(self.states.run)
        longest = np.argsort(-np.diff(edges), kind="stable")[:MOST_RUNS]
        waiting, runs = [slice(edges[index], edges[index + 1]) for index in longest], []
        while waiting:
            rows = waiting.pop(0)
            if rows.stop - rows.start >= FEWEST_SNAPSHOTS:
                if np.ptp(steps[rows]) <= SPARSEST * (rows.stop - rows.start):
                    runs.append(rows)
                else:
                    cut = rows.start + 1 + int(np.diff(steps[rows]).argmax())
                    waiting += [slice(rows.start, cut), slice(cut, rows.stop)]
        runs.sort(key=lambda rows: rows.start - rows.stop)
        return [rows for rows in runs if 2 * np.ptp(steps[rows]) >= np.ptp(steps[runs[0]])][:MOST_RUNS]

    @cached_property
    def is_possible(self) -> bool:
        """Whether some run is long enough, and varies."""
        if not self._runs:
            return False
        values = self.states.values[self._runs[0]]
        return bool(np.linalg.norm(values - values[0]) > self.states.resolution)

    @cached_property
    def _channels(self) -> tuple[list[np.ndarray], np.ndarray | None, float]:
        """Each run as real channels of unit total variance; the axes that they lie along; and their unit."""
        values = as_real(self.states.values)
        runs = [values[rows] - values[rows].mean(axis=0) for rows in self._runs]
        count, axes = sum(map(len, runs)), None
        if values.shape[1] > (most := max(MOST_ENTRIES // count, FEWEST_CHANNELS)):
            axes = principal_axes(np.vstack(runs))[:, :most]
            runs = [run @ axes for run in runs]
        unit = float(np.sqrt(sum(np.sum(run**2) for run in runs) / count))
        return [run / unit for run in runs], axes, unit

    @cached_property
    def _found(self) -> tuple[Lines, list[Pole]]:
        values, _, unit = self._channels
        times = [self.states.steps[rows] - self.states.steps[rows.start] for rows in self._runs]
        floor = max((self.states.resolution / unit) ** 2, 1e-16 * len(times[0]))
        return find_resonances(find_lines(list(zip(times, values, strict=True)), floor))

    @property
    def span(self) -> int:
        return self._found[0].sampling.span

    @cached_property
    def unexplained(self) -> float:
        """The share of the variance that the lines leave."""
        return float(np.mean(total_power(np.vstack(self._found[0].remainders))))

    @property
    def may_hide_a_transient(self) -> bool:
        """Whether the lines leave something that changes slowly beside the record, or next to nothing."""
        lines = self._found[0]
        remainder, noise = np.vstack(lines.remainders), lines.sampling.noise
        bends = ((lines.exponents.imag == 0) & (lines.exponents.real != 0)).any()
        is_slow = not is_white(remainder) and noise.memory > self.span / 100
        return bool(self.unexplained < NEARLY_ALL or bends or is_slow)

    @property
    def has_noise_floor(self) -> bool:
        """A smooth simulation has none: its power falls away towards high frequencies."""
        lines = self._found[0]
        return bool(np.quantile(lines.power * lines.sampling.shape, 0.25) > 1e-5)

    @cached_property
    def components(self) -> list[Component]:
        if not self.is_possible:
            return []
        found = [*self._lines(), *self._driven()]
        if np.iscomplexobj(self.states.values):
            return [part for each in found for part in _rotating_parts(each)]
        return found

    def _in_coordinates(self, mode: np.ndarray) -> np.ndarray:
        _, axes, unit = self._channels
        return unit * (mode if axes is None else axes @ mode)

    def _lines(self) -> list[Component]:
        lines, unit, found = self._found[0], self._channels[2], []
        deviations = np.sqrt(lines.variances * noise_along(lines)[:, None])
        times, origin = lines.sampling.times[0], self.states.steps[self._runs[0].start]
        each = zip(lines.exponents, lines.amplitudes, lines.ordinates, deviations, strict=True)
        for exponent, amplitudes, ordinate, deviation in each:
            if exponent != 0:
                by_run, wave = amplitudes.reshape(len(self._runs), -1), np.exp(exponent * times)
                is_real = exponent.imag in (0, np.pi)
                variance = total_power(by_run).mean() * wave.var() / (2 - is_real) * unit**2
                mode = self._in_coordinates(by_run[0]) * np.exp(-1j * exponent.imag * origin)
                level = lines.power[np.concatenate(lines.sampling.flanks(exponent.imag))].mean()
                noise = level / max(total_power(ordinate), 1e-300)
                found.append(Component(complex(exponent), complex(*deviation), mode, variance, noise=noise))
        return found

    def _driven(self) -> list[Component]:
        """The periodogram says which resonances are real. A state-space fit often places them better."""
        (lines, peaks), unit = self._found, self._channels[2]
        poles = []
        if self.states.on_grid and self.unexplained > 1e-8:
            stretch = self.states.stretch_ids()
            poles = find_poles(np.vstack(lines.remainders), np.concatenate([stretch[r] for r in self._runs]))
        found = []
        for peak in peaks:
            mode = principal_axes(peak.mode.reshape(len(self._runs), -1))[:, 0].conj()
            peak = replace(peak, mode=mode)
            reach = -2 * peak.exponent.real + 3 * peak.deviation.imag
            near = [pole for pole in poles if abs(pole.exponent.imag - peak.exponent.imag) < reach]
            poles = [pole for pole in poles if all(pole is not other for other in near)]
            if len(near) == 1 and _confirms(near[0], peak):
                # The one misses a mode's skirts, and the other its part in weak channels.
                fuller = max(peak, near[0], key=lambda pole: pole.variance)
                peak = replace(fuller, exponent=near[0].exponent, deviation=near[0].deviation)
            found.append((peak, True))
        for pole in poles:
            decay, angle = -pole.exponent.real, pole.exponent.imag
            beside_line = np.abs(lines.exponents.imag[lines.exponents.imag > 0] - angle) < decay
            is_placed = angle == 0 or abs(pole.deviation) < decay / 2
            if is_placed and not beside_line.any() and pole.variance < 1.5 * self.unexplained:
                is_clear = decay > max(3 * pole.deviation.real, FEWEST_RELAXATIONS / self.span)
                # Under oscillations, decays are only the model of their background.
                is_background = peaks or lines.exponents.imag.any()
                found.append((pole, bool(angle == 0 and is_clear and not is_background)))
        components = []
        for pole, significant in found:
            variance = min(pole.variance, self.unexplained)
            mode = self._in_coordinates(pole.mode) * np.sqrt(
                variance * (1 + (0 < pole.exponent.imag < np.pi))
            )
            components.append(
                Component(pole.exponent, pole.deviation, mode, variance * unit**2, True, significant)
            )
        return components

    def density(self) -> dict[str, np.ndarray]:
        """Variance for each cycle per step, summed over coordinates, from zero to half a cycle."""
        (lines, peaks), unit = self._found, self._channels[2]
        sampling = lines.sampling
        count = sampling.span // 2 + 1
        scale = 2 * unit**2 / len(self._runs)
        noise = (scale * lines.power * sampling.shape)[1:count]
        sharp = np.zeros(len(noise))
        for line in self._lines():
            if 0 < line.exponent.imag < count * sampling.bin:
                offsets = sampling.angles[1:count] - line.exponent.imag
                profile = 1 / (offsets**2 + line.exponent.real**2 + (0.05 * sampling.bin) ** 2)
                profile *= np.abs(offsets) < sampling.bin - 30 * line.exponent.real
                sharp += line.variance * sampling.span * profile / max(profile.sum(), 1e-300)
        reach = max(round(np.sqrt(len(noise)) / 5), 2)
        window = np.hanning(2 * reach + 3)[1:-1] / (reach + 1)
        noise_part, line_part = (convolve1d(each, window, mode="reflect") for each in (noise, sharp))
        channels = independent_channels(
            lines.transform[1:count] / np.sqrt(lines.power[1:count, None] + 1e-300)
        )
        kept = np.arange(0, len(noise), max(reach // 2, 1))
        # Coherence differs along the spectrum, and with it the number of independent channels.
        local = np.array(
            [independent_channels(lines.transform[max(k - 2 * reach, 1) : k + 2 * reach + 2]) for k in kept]
        )
        shape = np.maximum(np.minimum(local, 2 * channels) / np.sum(window**2) / sampling.stride, 1)
        power = (noise_part + line_part)[kept]
        # A line's own power is known far better than the noise's, apart from their cross term.
        shape *= np.minimum(
            power**2 / (power**2 - line_part[kept] ** 2 + 1e-12 * power**2 + 1e-300), 1e8
        ).clip(min=1)
        bins, whitened = np.arange(len(noise)), lines.power[1:count]
        clear = np.ones(len(noise), bool)
        for peak in peaks:
            clear &= np.abs(sampling.angles[1:count] - peak.exponent.imag) > -3 * peak.exponent.real
        clear |= clear.sum() < 6
        level = running_median(np.append(0, (whitened * sampling.shape[1:count])[clear]), 8 * reach)[1:]
        logs = convolve1d(np.interp(bins, bins[clear], np.log(level)), window, mode="nearest")
        return {
            "frequency": (kept + 1) / sampling.span,
            "power": power,
            "lower": power * shape / gammainccinv(shape, 0.025),
            "upper": power * shape / gammainccinv(shape, 0.975),
            "background": scale * np.exp(logs[kept]) * channels / gammainccinv(channels, 0.5),
        }


def _confirms(pole: Pole, peak: Pole) -> bool:
    shift = pole.exponent - peak.exponent
    agrees = abs(shift.real) < 3 * peak.deviation.real - pole.exponent.real / 2
    return agrees and abs(pole.deviation) < 1.5 * abs(peak.deviation)


def _rotating_parts(component: Component) -> list[Component]:
    """An oscillation of a complex record's two parts, as the turns each way that it holds."""
    real, imaginary = np.split(component.mode, 2)
    if component.exponent.imag in (0, np.pi):
        return [replace(component, mode=real.real + 1j * imaginary.real)]
    forward, backward = (real + 1j * imaginary) / 2, (real.conj() + 1j * imaginary.conj()) / 2
    shares = total_power(np.array([forward, backward]))
    shares /= shares.sum()
    least = np.clip(5 * component.noise, 1e-10, 0.4)
    turns = zip(
        (component.exponent, component.exponent.conjugate()), (forward, backward), shares, strict=True
    )
    return [
        replace(component, exponent=exponent, mode=mode, variance=share * component.variance)
        for exponent, mode, share in turns
        if share > least
    ]
