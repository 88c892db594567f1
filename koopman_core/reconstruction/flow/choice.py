"""Choose a flow's settings by hiding windows as long as the real gaps, and filling them."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.numerics.kernels import KERNELS, check_kernel, median_bandwidth
from koopman_core.reconstruction.flow import diagnosis
from koopman_core.reconstruction.flow.diagnosis import FEWEST_EXAMPLES, rms
from koopman_core.reconstruction.flow.kernel_map import Examples, KernelMap, Regression
from koopman_core.reconstruction.flow.paths import NOISY, PathFinder, interpolated
from koopman_core.reconstruction.flow.record import Record, evenly, histories, joined_ranges
from koopman_core.reconstruction.flow.settings import Errors, FlowSettings, MapForm
from koopman_core.reconstruction.flow.thinning import thinned

FINEST_PACE = 12
WIDEST_HISTORY = 40
WIDEST_BAND = 160
HIDDEN_ROWS = 1000
SEARCHED_ROWS = 20_000
LEAST_ERROR = 1e-11
GOOD_ENOUGH = 1e-8


def choose_flow(
    values: np.ndarray,
    run: np.ndarray,
    *,
    seed: int = 0,
    kernel: str | None = None,
    bandwidth: float | None = None,
    delays: int | None = None,
) -> FlowSettings | None:
    """The best settings found, keeping any that are given. `bandwidth` is in the units of `values`.

    None if there are too few complete examples or, unless a kernel is named, no sign of a nonlinear law.
    """
    check_kernel(kernel or "gaussian", bandwidth)
    seen = values[np.isfinite(values).all(axis=1)]
    if len(seen) < (12 if kernel else 2 * FEWEST_EXAMPLES) or not np.ptp(seen, axis=0).any():
        return None
    mean, spread = seen.mean(axis=0), seen.std(axis=0)
    varies = spread > 1e-13 * abs(mean)
    if not varies.any():
        return None
    scale = np.where(varies, spread, spread[varies].min())
    record = Record((values - mean) / scale, run)
    # Coordinates may be in different units, or be principal components whose small ones are noise.
    natural = scale / scale.max()
    metrics = [natural] if bandwidth else [np.ones_like(scale), natural][: 1 + (natural.min() < 0.3)]
    pace = diagnosis.pace(record, natural)
    thinning = (pace // FINEST_PACE - 1) | 1 if pace >= 3 * FINEST_PACE else 1
    if _gap_length(record) < 2 * thinning:
        thinning = 1
    averaged = thinning > 1 and diagnosis.noise_ceiling(record).max() > NOISY
    record, pace = thinned(record, thinning, averaged), max(pace // thinning, 1)

    forms = [MapForm(kernel or "gaussian", 1, delays or 1, metric, seed=seed) for metric in metrics]
    if kernel is None:
        probes = dict.fromkeys((1, -(-5 // len(scale)), -(-3 // len(scale))))
        if not any(
            diagnosis.looks_deterministic(record, replace(form, stride=pace, delays=count))
            for form in forms
            for count in probes
        ):
            return None
    fixed = bandwidth / scale.max() ** KERNELS[forms[0].kernel] if bandwidth else None
    search = Search(record, pace, natural, fixed, 6 if kernel else FEWEST_EXAMPLES)
    best = search.run(forms, free_kernel=kernel is None and bandwidth is None, free_delays=delays is None)
    return best and replace(best, thinning=thinning, averaged=bool(averaged), scale=scale)


def _gap_length(record: Record) -> int:
    """That of the gap in which the median missing row lies."""
    starts, stops = record.stretches(~record.seen)
    return int(np.median(np.repeat(stops - starts, stops - starts))) if len(starts) else 1


def _windows(record: Record) -> np.ndarray:
    """(time,) flags of observed windows, as long as the real gaps where the observed stretches allow."""
    starts, stops = record.stretches(record.seen)
    lengths = stops - starts
    usual = int(np.median(np.repeat(lengths, lengths)))
    length = max(min(_gap_length(record), usual // 2, lengths.sum() // 10), 1)
    slots = lengths // min(max(2 * length, length + 20), usual)
    stretch = np.repeat(np.arange(len(starts)), slots)
    place = (joined_ranges(0 * slots, slots) + 0.5) / slots[stretch]
    firsts = (starts[stretch] + place * lengths[stretch] - length / 2).astype(int)
    count = min(max(HIDDEN_ROWS // length, 4), lengths.sum() // (5 * length), 60)
    firsts = evenly(firsts, max(count, 1))
    hidden = np.zeros(len(record.run), bool)
    hidden[joined_ranges(firsts, firsts + length)] = True
    return hidden


@dataclass(frozen=True, eq=False)
class Candidate:
    settings: FlowSettings
    flow: KernelMap
    error: float


class Search:
    """Bandwidth and ridge by the error of one application in the windows; the rest by that of their fill."""

    def __init__(
        self, record: Record, pace: int, weights: np.ndarray, bandwidth: float | None, fewest: int
    ) -> None:
        self.pace, self.weights, self.bandwidth, self.fewest = pace, weights, bandwidth, fewest
        self.record, self.hidden = record, _windows(record)
        self.training = record.without(self.hidden)
        self.guess = interpolated(self.training)
        self.noise, self.roughness = diagnosis.noise_ceiling(record), diagnosis.roughness(record, pace)
        self.width = 2.0  # the last good bandwidth over the median rule's, where the next search starts
        self.best: Candidate | None = None

    def run(self, forms: list[MapForm], *, free_kernel: bool, free_delays: bool) -> FlowSettings | None:
        size = len(self.weights)
        strides = sorted({max(round(share * self.pace), 1) for share in (0.1, 0.3, 0.6)})
        middle = strides[len(strides) // 2]
        counts = [n for n in (1, 2, 3, 4, 6, 8, 12) if n == 1 or n * size <= WIDEST_HISTORY]
        for form in forms:
            self.consider(replace(form, stride=middle, delays=-(-3 // size) if free_delays else form.delays))
        if self.best is None:
            self.consider(forms[0])
        if self.best is None:
            return None
        if free_delays:
            self.walk("delays", counts)
        self.walk("stride", sorted({*strides, 1, self.pace}))
        if free_delays:
            self.walk("delays", counts)
        for centers in (250, 500):
            if not self.consider(replace(self.best.flow.form, centers=centers, examples=8 * centers)):
                break
        if free_kernel:
            self.consider(replace(self.best.flow.form, kernel="matern"))
        self.weigh_noise()
        return self.best.settings

    def walk(self, name: str, options: list[int]) -> None:
        """Try the neighbouring options of one setting, in each direction for as long as that helps."""
        assert self.best
        form = self.best.flow.form
        now = getattr(form, name)
        for way in ([n for n in options if n > now], [n for n in options[::-1] if n < now]):
            for option in way:
                if not self.consider(replace(form, **{name: option})):
                    break
            if getattr(self.best.flow.form, name) != now:
                return

    def consider(self, form: MapForm) -> bool:
        """Whether this form, at its best bandwidth and ridge, is the best so far."""
        rows = self.training.complete_rows(form.lags)
        tested = self.record.complete_rows(form.lags)
        tested = evenly(np.setdiff1d(tested, rows), 600)
        too_wide = form.stride > 1 and form.reach * len(self.weights) > WIDEST_BAND
        if too_wide or len(rows) < self.fewest or not len(tested):
            return False
        if self.best and self.best.error < GOOD_ENOUGH:
            return False
        flow, residuals = self._tuned(form, rows, tested)
        miss = np.maximum(1.5 * np.median(abs(residuals), axis=0), LEAST_ERROR)
        slopes = flow.jacobians(histories(self.record.values, tested[:100], form.lags))
        gain = np.sqrt(1 + np.median(np.sum(slopes**2, axis=2), axis=0))
        noise = np.maximum(np.minimum(self.noise, miss / np.minimum(gain, 2)), LEAST_ERROR)
        errors = Errors(miss * (0.3 if noise.max() > NOISY else 1), noise, self.roughness)
        return self.score(FlowSettings(flow.form, errors, short_gap=self.pace // 2), flow)

    def _tuned(self, form: MapForm, rows: np.ndarray, tested: np.ndarray) -> tuple[KernelMap, np.ndarray]:
        examples = Examples(form, self.training, rows)
        pairs = histories(self.record.values, tested, form.lags), self.record.values[tested]
        median, power = median_bandwidth(form.kernel, examples.centers), KERNELS[form.kernel]
        fits = {}

        def error(width: float) -> float:
            if width not in fits:
                bandwidth = self.bandwidth or median * width**power
                fits[width] = Regression(replace(form, bandwidth=bandwidth), examples).best_on(*pairs)
            return float(np.linalg.norm(fits[width][1] * form.metric))

        width = self.width
        error(width)
        for factor in () if self.bandwidth else (0.5, 2):
            while 1 / 16 <= width * factor <= 16 and error(width * factor) < 0.98 * error(width):
                width *= factor
            if width != self.width:
                break
        self.width = width
        return fits[width]

    def weigh_noise(self) -> None:
        """Under noise, smooth and refit, and trust the map more for as long as that helps."""
        assert self.best
        settings, flow = self.best.settings, self.best.flow
        if settings.errors.noise.max() <= NOISY:
            return
        for share in (1, 0.3, 0.1):
            errors = replace(settings.errors, model=share * settings.errors.model)
            if not self.score(replace(settings, errors=errors, refits=3), flow, 1.0) and share < 1:
                break

    def score(self, settings: FlowSettings, flow: KernelMap, gain: float = 0.95) -> bool:
        finder = PathFinder(settings, flow, self.training, self.guess).refitted()
        filled, _ = finder.fill(self.hidden, tries=0, with_std=False)
        misses = (filled - self.record.values)[self.hidden] * self.weights
        # A mean of roots, so that one window on the wrong branch does not decide alone.
        error = float(np.mean(np.sqrt(rms(misses.T))) ** 2)
        if self.best and not error < gain * self.best.error:
            return False
        self.best = Candidate(settings, flow, error)
        return True
