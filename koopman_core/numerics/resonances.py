"""Peaks of finite width in a spectrum, fitted as Lorentzians by Whittle's likelihood."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares
from scipy.special import fdtrc

from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.line_fit import Lines
from koopman_core.numerics.line_search import LEAST_CONTRAST, reweighted
from koopman_core.numerics.periodogram import NEIGHBOURS, independent_channels, total_power
from koopman_core.numerics.subspace import Pole

FALSE_ALARMS = 0.01  # for each record
MOST_ORDINATES = 300
MOST_PEAKS = 24
CLOSE = 4  # bins between the lines of a cluster
NARROW = 6  # bins of half width
SATELLITE = 40  # times the bins beside it
SHARPEST = 300  # a line this far above the bins beside it is no part of a resonance


def find_resonances(lines: Lines) -> tuple[Lines, list[Pole]]:
    """The lines that are not merely the highest ordinates of a resonance, and the resonances."""
    clusters, absorbed = _wavering_clusters(lines)
    lines = lines.without(absorbed) if absorbed.any() else lines
    starts, absorbed = _among_lines(lines)
    starts += clusters
    for _ in range(3):
        if absorbed.any():
            lines = reweighted(lines.without(absorbed))
        found, absorbed = _fitted_peaks(lines, starts)
        if not absorbed.any():
            break
        starts = [each.exponent for each in found]
    return lines, found


def _fitted_peaks(lines: Lines, starts: list[complex]) -> tuple[list[Pole], np.ndarray]:
    """The resonances, and flags of the lines that are only the tips of narrow ones."""
    power, unit = lines.power * lines.sampling.shape, lines.sampling.bin
    peaks: list[complex] = []
    bands = _band_peaks(lines)
    for start in [*bands, *starts]:
        apart = all(abs(start.imag - other.imag) > -2 * (start.real + other.real) for other in peaks)
        if apart and not _is_sidelobe(power, round(start.imag / unit), max(round(-2 * start.real / unit), 3)):
            peaks.append(start)
    found: list[Pole] = []
    variances, tips = lines.mean_squares, np.zeros(len(lines.exponents), bool)
    for start in peaks[:MOST_PEAKS]:
        each = _Window(lines, start, [other.imag for other in peaks if other != start]).resonance()
        angle, width = each.exponent.imag, -each.exponent.real
        under = (np.abs(lines.exponents.imag - angle) < 2 * width + 3 * unit) & (lines.exponents.imag > 0)
        is_narrow = width < NARROW * unit
        # A line that wavers stands on a pedestal. The two are one oscillation, of the stronger kind.
        if variances[under].max(initial=0) > (3 if is_narrow else 0.3) * each.variance:
            continue
        if _is_sidelobe(power, round(angle / unit), max(round(2 * width / unit), 3)):
            continue
        if start not in bands and _is_shoulder(lines, each):
            continue
        if max(width, 4 * unit) < angle and all(abs(angle - other.exponent.imag) > width for other in found):
            found.append(each)
            tips |= under & is_narrow
    return found, tips


def _band_peaks(lines: Lines) -> list[complex]:
    """Bands whose power exceeds that on each side, which no spectrum that only falls or rises can give."""
    sampling = lines.sampling
    transform = lines.transform * np.sqrt(sampling.shape)[:, None]
    power = total_power(transform)
    # Summed from the weak end, so that a steep spectrum keeps its digits.
    sums, last, found = np.append(np.cumsum(power[::-1])[::-1], 0), len(power), []
    widths = np.unique((3 * 1.5 ** np.arange(40)).astype(int))
    for width in widths[4 * widths < last]:
        first = np.arange(2 + width, last - 2 * width, max(width // 4, 1))
        if not len(first):
            continue
        gap, reach = width // 2, max(3 * width, 16)
        edges = np.array(
            [
                [first, first + width],
                [np.maximum(first - gap - reach, 1), first - gap],
                [first + width + gap, np.minimum(first + width + gap + reach, last)],
            ]
        )
        counts = (edges[:, 1] - edges[:, 0]) / sampling.stride
        means = (sums[edges[:, 0]] - sums[edges[:, 1]]) / (edges[:, 1] - edges[:, 0]) + 1e-14 * sums[1] / last
        ratios = means[0] / np.maximum(means[1:], 1e-300)
        contrast = ratios.min(axis=0)
        for _ in range(MOST_PEAKS):
            best = contrast.argmax()
            if contrast[best] < LEAST_CONTRAST:
                break
            freedom = (
                2 * counts[:, best] * [independent_channels(transform[a:b]) for a, b in edges[..., best]]
            )
            chance = fdtrc(freedom[0], freedom[1:], ratios[:, best]).max()
            # Each width gets a share of the false alarms, spread over its positions.
            if chance * len(first) * np.log(last) / 2 < FALSE_ALARMS:
                found.append(
                    (-contrast[best], complex(-width / 2, first[best] + (width - 1) / 2) * sampling.bin)
                )
            contrast[np.abs(first - first[best]) < 2 * width] = 0
    return [start for _, start in sorted(found, key=lambda peak: peak[0])]


def _is_shoulder(lines: Lines, peak: Pole) -> bool:
    """Whitening makes a hump of the edge of a pass band, but the spectrum itself is level below it."""
    sampling, width = lines.sampling, max(-peak.exponent.real, lines.sampling.bin)
    power = np.abs(lines.transform @ peak.mode.conj()) ** 2 * sampling.shape
    offsets = peak.exponent.imag - sampling.angles
    below = (offsets > 2 * width) & (offsets < 2 * width + 20 * sampling.bin) & (sampling.angles > 0)
    inside = np.abs(offsets) <= width
    return bool(below.any() and inside.any() and power[inside].mean() < 4 * power[below].mean())


def _is_sidelobe(power: np.ndarray, centre: int, width: int) -> bool:
    """A filter's sidelobe is one of a row: a few half widths to each side lie a null and another lobe."""
    smooth, centre = uniform_filter1d(power, width), min(centre, len(power) - 1)
    downward, upward = smooth[centre : centre // 5 : -1] / smooth[centre], smooth[centre:] / smooth[centre]
    reach = 10 * max(int(np.argmax(downward < 0.5)), (width + 1) // 2)

    def rises_again(side: np.ndarray, height: float) -> bool:
        return bool(np.any((side > height) & (side > 2 * np.minimum.accumulate(side))))

    return rises_again(downward[:reach], 0.6) and (
        len(upward) < reach / 2 or rises_again(upward[:reach], 0.12)
    )


def _wavering_clusters(lines: Lines) -> tuple[list[complex], np.ndarray]:
    """Narrow Lorentzians that are likelier than the close lines under them, and flags of those lines."""
    sampling, angles = lines.sampling, lines.exponents.imag
    order = np.argsort(angles)[np.sum(angles == 0) :]
    starts, absorbed = [], np.zeros(len(angles), bool)
    for members in np.split(order, np.flatnonzero(np.diff(angles[order]) > CLOSE * sampling.bin) + 1):
        if len(members) < 2:
            continue
        chosen = np.isin(np.arange(len(angles)), members)
        start = complex(-sampling.bin, np.average(angles[members], weights=lines.mean_squares[members]))
        whole = _Window(lines.without(chosen), start, [])
        rest = _Window(lines, start, [], whole.mode)
        (parameters, as_peak), (background, as_lines) = whole.cost(peak=True), rest.cost(peak=False)
        levels = rest.spectrum(background, angles[members]) / np.interp(
            start.imag, sampling.angles, sampling.shape
        )
        along = np.abs(lines.ordinates[members] @ whole.mode.conj()) ** 2
        # Occam's factors: a line pays for its amplitude, and half as much for its frequency and any growth.
        as_lines += np.log1p(along / levels) @ (1.5 + 0.5 * (lines.exponents[members].real != 0))
        if as_peak + 2 < as_lines + (len(members) - 1) * np.log(len(sampling.angles)):
            absorbed[members[along > 0.5 * total_power(lines.ordinates[members])]] = True
            starts.append(whole.exponent(parameters))
    return starts, absorbed


def _among_lines(lines: Lines) -> tuple[list[complex], np.ndarray]:
    """Lorentzians that explain some lines better than those lines do, and flags of the lines."""
    sampling, strengths = lines.sampling, total_power(lines.ordinates)
    absorbed, starts = np.zeros(len(strengths), bool), []
    for index in np.argsort(-strengths):
        angle, mode = lines.exponents[index].imag, lines.ordinates[index].conj()
        if absorbed[index] or angle == 0:
            continue
        near, far = (
            np.abs(lines.transform[np.concatenate(sampling.flanks(angle, reach))] @ mode) ** 2
            for reach in (6, 2 * NEIGHBOURS)
        )
        is_alone = np.sum(np.abs(lines.exponents.imag - angle) < 2 * NARROW * sampling.bin) == 1
        if near.mean() < 2 * np.median(far) or (is_alone and strengths[index] ** 2 > SHARPEST * near.mean()):
            continue
        windows = [_Window(lines, complex(-width * sampling.bin, angle), []) for width in (1, 6)]
        gain, exponent, explained = max((each.absorbing() for each in windows), key=lambda trial: trial[0])
        beside = np.abs(lines.exponents.imag - exponent.imag) < 2 * NARROW * sampling.bin
        if (beside & ~explained & (lines.exponents.imag > 0)).any():
            # A pedestal has no row of its own, so it must not swallow a line that stands well above it.
            explained &= strengths * strengths[index] < SATELLITE * near.mean()
        if gain > 0 and explained.any():
            absorbed |= explained
            starts.append(exponent)
    return starts, absorbed


class _Window:
    """The periodogram around a peak, along the peak's own mode, and no further than half way to `others`."""

    def __init__(
        self, lines: Lines, start: complex, others: list[float], mode: np.ndarray | None = None
    ) -> None:
        sampling, angles = lines.sampling, lines.sampling.angles
        self.lines, self.start = lines, start
        reach = max(-12 * start.real, NEIGHBOURS * sampling.bin)
        self.low = max(
            [start.imag - reach, start.imag / 4, *((a + start.imag) / 2 for a in others if a < start.imag)]
        )
        self.high = min(
            [start.imag + reach, angles[-1], *((a + start.imag) / 2 for a in others if a > start.imag)]
        )
        bins = np.flatnonzero((angles >= self.low) & (angles <= self.high))
        core = np.abs(angles - start.imag) <= sampling.bin - start.real
        central = np.abs(lines.exponents.imag - start.imag) <= sampling.bin - start.real
        self.mode = principal_axes(np.vstack([lines.transform[core], lines.ordinates[central]]))[:, 0].conj()
        self.mode = self.mode if mode is None else mode
        power = np.abs(lines.transform[bins] @ self.mode.conj()) ** 2 * sampling.shape[bins]
        groups = np.arange(len(bins)) // -(-len(bins) // MOST_ORDINATES)
        counts = np.bincount(groups)
        self.angles, self.power = (np.bincount(groups, each) / counts for each in (angles[bins], power))
        self.weights = counts / sampling.stride
        self.unit = power.mean() + 1e-300

    def spectrum(self, parameters: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """A power law, plus a Lorentzian and its mirror image if there are five parameters."""
        level, slope, *peak = parameters
        total = np.exp(level) * (angles / self.start.imag) ** slope
        if peak:
            centre, width = self.start.imag + peak[1] * self.start.real, -self.start.real * np.exp(peak[2])
            for offset in (angles - centre, angles + centre):
                total = total + np.exp(peak[0]) / (1 + (np.sin(offset / 2) / np.sinh(width / 2)) ** 2)
        return self.unit * total

    def exponent(self, parameters: np.ndarray) -> complex:
        return complex(
            self.start.real * np.exp(parameters[4]), self.start.imag + parameters[3] * self.start.real
        )

    def _fit(
        self, angles: np.ndarray, power: np.ndarray, weights: np.ndarray, caps: np.ndarray, peak: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Parameters, and each ordinate's half deviance. One that would exceed its cap counts as a line."""

        def residuals(parameters: np.ndarray) -> np.ndarray:
            ratio = power / self.spectrum(parameters, angles) + 1e-12
            halves = weights * (ratio - 1 - np.log(ratio)).clip(min=0)
            return np.sign(ratio - 1) * np.sqrt(2 * np.minimum(halves, caps))

        width = -self.start.real
        floor = np.log(np.quantile(power, 0.3) / self.unit + 1e-12)
        top = np.log(power[np.abs(angles - self.start.imag) <= 2 * width].mean() / self.unit + 1e-12)
        low = [
            -40,
            -12,
            -40,
            (self.start.imag - self.high) / width - 1e-9,
            np.log(0.25 * self.lines.sampling.bin / width),
        ]
        high = [20, 4, 30, (self.start.imag - self.low) / width + 1e-9, np.log(2 / width)]
        size = 5 if peak else 2
        first = np.clip([floor, 0, top, 0, 0], low, high)[:size]
        result = least_squares(residuals, first, bounds=(low[:size], high[:size]), ftol=1e-4, max_nfev=40)
        return result.x, result.fun**2 / 2

    def absorbing(self) -> tuple[float, complex, np.ndarray]:
        """The log-likelihood that a Lorentzian gains, less its cost; its exponent; the lines it explains."""
        lines, sampling = self.lines, self.lines.sampling
        own, along = lines.exponents.imag, np.abs(lines.ordinates @ self.mode.conj()) ** 2
        inside = np.flatnonzero((own >= self.low) & (own <= self.high))
        kept = np.abs(self.angles[:, None] - own[inside]).min(axis=1, initial=np.inf) > 0.7 * sampling.bin
        cost = np.log(len(sampling.angles)) + 1  # of naming a frequency
        data = (
            np.append(self.angles[kept], own[inside]),
            np.append(
                self.power[kept], along[inside] * np.interp(own[inside], sampling.angles, sampling.shape)
            ),
            np.append(self.weights[kept], np.ones(len(inside))),
            np.append(np.full(kept.sum(), np.inf), np.full(len(inside), cost)),
        )
        parameters, halves = self._fit(*data, peak=True)
        exponent, explained = self.exponent(parameters), np.zeros(len(own), bool)
        explained[inside] = halves[kept.sum() :] < 0.999 * cost
        explained &= (along > 0.3 * total_power(lines.ordinates)) & (
            np.abs(own - exponent.imag) < 2 * NARROW * sampling.bin - 8 * exponent.real
        )
        return self._fit(*data, peak=False)[1].sum() - halves.sum() - cost - 2, exponent, explained

    def cost(self, peak: bool) -> tuple[np.ndarray, float]:
        """The best parameters, and Whittle's negative log-likelihood at them."""
        parameters = self._fit(self.angles, self.power, self.weights, np.full(len(self.power), np.inf), peak)[
            0
        ]
        spectrum = self.spectrum(parameters, self.angles)
        return parameters, float(self.weights @ (np.log(spectrum) + self.power / spectrum))

    def resonance(self) -> Pole:
        parameters = self.cost(peak=True)[0]
        logs = np.log([self.spectrum(parameters + step, self.angles) for step in 1e-5 * np.eye(6, 5)])
        slopes = (logs[:5] - logs[5]) / 1e-5
        deviations = np.sqrt(np.linalg.inv((slopes * self.weights) @ slopes.T + 1e-2 * np.eye(5)).diagonal())
        exponent = self.exponent(parameters)
        # The area under a narrow Lorentzian is poorly known, so the variance is summed from the ordinates.
        whole, below = self.spectrum(parameters, self.angles), self.spectrum(parameters[:2], self.angles)
        sampling = self.lines.sampling
        area = np.sum(self.weights * sampling.stride * self.power * (1 - below / whole))
        inside = (
            np.diff(np.arctan((np.array([self.low, self.high]) - exponent.imag) / -exponent.real))[0] / np.pi
        )
        variance = 2 * area / sampling.span / max(inside, 0.5) / len(self.lines.remainders)
        deviation = complex(-exponent.real * deviations[4], -self.start.real * deviations[3])
        return Pole(exponent, deviation, self.mode, float(variance))
