"""A greedy search over forms of map, judged by hiding windows as long as the real gaps and filling them."""

from dataclasses import dataclass, replace
from math import comb
from typing import Any

import numpy as np

from koopman_core.methods.flow import diagnosis
from koopman_core.methods.flow.diagnosis import rms
from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.paths import PathFinder, bounds_of, interpolated
from koopman_core.methods.flow.regression import Cases, Examples, Regression, tuned
from koopman_core.methods.flow.settings import LEAST_ERROR, NOISY, Errors, FlowSettings, MapForm
from koopman_core.numerics.windows import evenly
from koopman_core.selection.folds import hidden_windows

WIDEST_HISTORY = 40
WIDEST_BAND = 160
WINDOW_PACES = 30
HIDDEN_ROWS, MOST_WINDOWS = 1000, 60
STIFF_RIDGE = 1e-6
MOST_TERMS = 250
GOOD_ENOUGH = 2e-8
ROUGH = 1e-4  # a rougher kernel never does better than about this


def _hidden_rows(record: Grid, longest: int, forecasts: bool) -> np.ndarray:
    """(time,) flags of whole rows in windows, as long as the real gaps where the stretches between allow."""
    rows, (starts, stops) = np.flatnonzero(record.seen), record.stretches(record.seen)
    usual = int(np.median(np.repeat(stops - starts, stops - starts)))
    length = min(longest if forecasts else diagnosis.gap_length(record), longest, usual // 2, len(rows) // 10)
    hidden = np.zeros(len(record), bool)
    found = hidden_windows(record.subset(rows), max(length, 1), HIDDEN_ROWS, np.random.default_rng(1))
    apart = found[np.diff(found[:, 0], prepend=-np.inf) > 1.25 * found.shape[1]]
    hidden[rows[evenly(apart, int(np.clip(len(rows) // (5 * found.shape[1]), 1, MOST_WINDOWS)))]] = True
    return hidden


@dataclass(frozen=True, eq=False)
class Trial:
    settings: FlowSettings
    flow: KernelMap
    error: float


class Search:
    """Bandwidth and ridge by the error of one application in the windows; the rest by that of their fill."""

    def __init__(
        self,
        record: Grid,
        pace: int,
        weights: np.ndarray,
        bandwidth: float | None,
        fewest: int,
        forecasts: bool,
    ) -> None:
        self.pace, self.weights, self.bandwidth, self.fewest = pace, weights, bandwidth, fewest
        self.forecasts = forecasts
        self.record, self.hidden = record, _hidden_rows(record, WINDOW_PACES * pace, forecasts)
        self.training = record.without(self.hidden)
        self.guess = interpolated(self.training)
        self.noise, self.roughness = diagnosis.noise_ceiling(record), diagnosis.roughness(record, pace)
        self.strides = sorted({max(round(share * pace), 1) for share in (0.1, 0.3, 0.6)})
        self.width = 2.0  # the last good bandwidth over the median rule's, where the next search starts
        self.tried: set[tuple] = set()
        self.best: Trial | None = None

    def run(self, forms: list[MapForm], *, free_kernel: bool, free_delays: bool) -> FlowSettings | None:
        quadratic = self.try_quadratic(forms[0], free_delays) if free_kernel else None
        if not (quadratic and quadratic.error < GOOD_ENOUGH):
            self.best = None
            self.try_shapes(forms, free_delays)
            self.try_sizes(free_kernel)
            self.weigh_noise()
        found = [candidate for candidate in (self.best, quadratic) if candidate]
        if not found:
            return None
        best = min(found, key=lambda candidate: candidate.error).settings
        plain = self.plain(replace(forms[0], metric=best.form.metric), free_delays)
        return (
            best
            if best.errors.noisy or self.forecasts
            else replace(best, fallbacks=self.fallbacks(best.form, plain))
        )

    def plain(self, form: MapForm, free_delays: bool) -> MapForm:
        """With the fewest delays that can hold a chaotic state, and a middling stride."""
        delays = -(-3 // len(self.weights)) if free_delays else form.delays
        return replace(form, stride=self.strides[len(self.strides) // 2], delays=delays)

    def fallbacks(self, best: MapForm, plain: MapForm) -> tuple[FlowSettings, ...]:
        """The most accurate map is often wild off the attractor. One of fewer delays or more ridge is not."""
        stiff = replace(plain, stride=best.stride, delays=best.delays)
        if plain.delays == 1:  # then a single observed row is enough to start from
            plain = replace(plain, stride=1, centers=250, examples=2000)
        fits = (self.fit(plain), self.fit(stiff, least_ridge=STIFF_RIDGE))
        return tuple(fit[0] for fit in fits if fit)

    def try_quadratic(self, form: MapForm, free_delays: bool) -> Trial | None:
        """With a few delays, a quadratic map is a multistep integrator for quadratic equations of motion.

        Those are common in fluids and kinetics, and it is then both the cheapest map and the most accurate.
        """
        size = len(self.weights)
        for delays in (1, 2, 4, 6) if free_delays else (form.delays,):
            terms = comb(size * delays + 2, 2)
            if (self.noise.max() > 10 * NOISY and delays > 1) or terms > MOST_TERMS:
                break
            self.consider(replace(form, kernel="polynomial", delays=delays, centers=terms + 10))
        return self.best

    def try_shapes(self, forms: list[MapForm], free_delays: bool) -> None:
        """Metric, stride and delays, with few centres."""
        size = len(self.weights)
        counts = [n for n in (1, 2, 3, 4, 6, 8, 12) if free_delays and (n == 1 or n * size <= WIDEST_HISTORY)]
        for form in forms:
            self.consider(self.plain(form, free_delays))
        if self.best or self.consider(forms[0]):
            self.walk("delays", counts)
            self.walk("stride", sorted({*self.strides, 1, self.pace}))
            self.walk("delays", counts)

    def try_sizes(self, free_kernel: bool) -> None:
        if self.best is None:
            return
        form = self.best.flow.form
        for centers in (250, 500):
            larger = replace(form, centers=centers, examples=8 * centers)
            if not self.consider(larger) and self.best.settings.errors.noisy:
                break
        if free_kernel and self.best.error > ROUGH:
            self.consider(replace(self.best.flow.form, kernel="matern"))

    def walk(self, name: str, options: list[int]) -> None:
        """Try the neighbouring options of one setting, in each direction for as long as that helps."""
        assert self.best
        form = self.best.flow.form
        now = getattr(form, name)
        for way in ([n for n in options if n > now], [n for n in options[::-1] if n < now]):
            for option in way:
                change: dict[str, Any] = {name: option}
                if not self.consider(replace(form, **change)):
                    break
            if getattr(self.best.flow.form, name) != now:
                return

    def consider(self, form: MapForm) -> bool:
        """Whether this form, at its best bandwidth and ridge, is the best so far."""
        key = (form.kernel, form.stride, form.delays, form.centers, form.metric.tobytes())
        if key in self.tried or (self.best and self.best.error < GOOD_ENOUGH):
            return False
        self.tried.add(key)
        fit = self.fit(form)
        if fit is None:
            return False
        # Where the state may be whole already, more delays flatter a small map and leave it less stable.
        whole = len(self.weights) >= 3 and not fit[0].errors.noisy
        longer = whole and self.best and form.delays > self.best.flow.form.delays
        return self.score(*fit, 0.6 if longer else 0.95)

    def fit(self, form: MapForm, least_ridge: float = 0) -> tuple[FlowSettings, KernelMap] | None:
        """A tuned map and its errors; None if the form is too wide or has too few examples."""
        rows = self.training.complete_rows(form.lags)
        tested = self.record.complete_rows(form.lags)
        tested = evenly(np.setdiff1d(tested, rows), 600)
        too_wide = form.stride > 1 and form.reach * len(self.weights) > WIDEST_BAND
        if too_wide or len(rows) < self.fewest or not len(tested):
            return None
        examples = Examples.of_changes(form, self.training, rows)
        held_out = Cases.of_changes(form, self.record, tested)
        flow, residuals = self._tuned(form, examples, held_out)
        if flow.form.ridge < least_ridge:
            flow = Regression(flow.form, examples).at(least_ridge)
            residuals = held_out.outputs - flow.outputs(held_out.inputs)
        miss = diagnosis.typical(residuals)
        slopes = flow.jacobians(held_out.inputs[:: 1 + len(tested) // 100])
        gain = np.sqrt(1 + np.median(np.sum(slopes**2, axis=2), axis=0))
        noise = np.maximum(np.minimum(self.noise, miss / np.minimum(gain, 2)), LEAST_ERROR)
        errors = Errors(miss * (0.3 if noise.max() > NOISY else 1), noise, self.roughness)
        return FlowSettings(flow.form, errors, self.pace, forecasts=self.forecasts), flow

    def _tuned(self, form: MapForm, examples: Examples, held_out: Cases) -> tuple[KernelMap, np.ndarray]:
        if self.bandwidth or form.kernel == "polynomial":  # whose span does not depend on the bandwidth
            form = replace(form, bandwidth=self.bandwidth or examples.points.shape[1])
            return Regression(form, examples).best_on(held_out, form.metric)
        flow, residuals, self.width = tuned(form, examples, held_out, form.metric, self.width)
        return flow, residuals

    def weigh_noise(self) -> None:
        """Under noise, smooth and refit, and trust the map more for as long as that helps."""
        if self.best is None or not self.best.settings.errors.noisy:
            return
        settings, flow = self.best.settings, self.best.flow
        for share in (1, 0.3, 0.1):
            errors = replace(settings.errors, model=share * settings.errors.model)
            if not self.score(replace(settings, errors=errors, refits=3), flow, 1.0) and share < 1:
                break

    def score(self, settings: FlowSettings, flow: KernelMap, gain: float = 0.95) -> bool:
        finder = PathFinder(settings, flow, self.training, self.guess, bounds_of(self.record)).refitted()
        filled, _ = finder.fill(self.hidden, tries=1, with_std=False)
        misses = (filled - self.record.values)[self.hidden] * self.weights
        # A mean of roots, so that one window on the wrong branch does not decide alone.
        error = float(np.mean(np.sqrt(rms(misses.T))) ** 2)
        if self.best and not error < gain * self.best.error:
            return False
        self.best = Trial(settings, flow, error)
        return True
