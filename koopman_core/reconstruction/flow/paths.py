"""Find the path through each gap: run the map forward, bend it to the far end, and retry where it missed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from koopman_core.reconstruction.flow.kernel_map import KernelMap, fit_map
from koopman_core.reconstruction.flow.pieces import Pieces
from koopman_core.reconstruction.flow.record import Record, histories
from koopman_core.reconstruction.flow.settings import FlowSettings
from koopman_core.reconstruction.flow.smoother import Smoother

BAND_ENTRIES = 4_000_000
NEAR_MISS = 0.25
RETRIED_ROWS = 12_000
NOISY = 1e-3


def interpolated(record: Record) -> np.ndarray:
    """The record with its gaps bridged without overshoot, and its ends held."""
    values = np.where(record.seen[:, None], record.values, 0)
    for run in record.runs():
        known, lost = np.flatnonzero(record.seen[run]), np.flatnonzero(~record.seen[run])
        if len(known) > 1 and len(lost):
            values[run][lost] = PchipInterpolator(known, values[run][known])(lost.clip(known[0], known[-1]))
    return values


def bounds_of(record: Record) -> np.ndarray:
    """(2, coordinate) limits for any path: the observed range, widened by half at each end."""
    low, high = record.values[record.seen].min(axis=0), record.values[record.seen].max(axis=0)
    return np.array([low - (high - low) / 2, high + (high - low) / 2])


@dataclass(frozen=True, eq=False)
class PathFinder:
    settings: FlowSettings
    flow: KernelMap
    record: Record
    guess: np.ndarray  # (time, coordinate), finite

    @cached_property
    def outage(self) -> np.ndarray:
        return self.record.in_gaps_over(self.settings.short_gap)

    @cached_property
    def bounds(self) -> np.ndarray:
        return bounds_of(self.record)

    def refitted(self) -> "PathFinder":
        """Noise in its inputs biases a regression, so fit again to the record as the map smooths it."""
        finder = self
        breaks = np.r_[0, (np.diff(self.outage) | (np.diff(self.record.run) != 0)).cumsum()]
        stretches = Record(self.record.values, breaks)
        for _ in range(self.settings.refits):
            guess = finder.guess.copy()
            for smoother in finder._smoothers(stretches, ~self.outage):
                pieces = smoother.pieces
                path, _ = smoother.solve(finder.guess[pieces.rows], 2)
                guess[pieces.rows[pieces.owned]] = path[pieces.owned]
            flow = fit_map(self.flow.form, Record(guess, self.record.run).without(self.outage))
            finder = replace(finder, flow=flow or finder.flow, guess=guess)
        return finder

    def fill(self, wanted: np.ndarray, tries: int, with_std: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """(time, coordinate) values and standard deviations, which hold for the wanted rows."""
        filled, std = self.guess.copy(), np.ones_like(self.guess)
        for smoother in self._smoothers(self.record, wanted):
            pieces = smoother.pieces
            start = self._run_forward(pieces, jostled=False)
            missed = self._missed(smoother, start)
            path, costs = smoother.solve(start, 10)
            spread, doubted = np.zeros_like(path), missed[pieces.piece]
            mean = path.copy()
            count = min(tries, max(RETRIED_ROWS * len(pieces.rows) // (1 + doubted.sum()) // wanted.sum(), 3))
            if missed.any() and count:
                found = self._retry(smoother.take(missed), path[doubted], costs[missed], count)
                path[doubted], mean[doubted], spread[doubted] = found
            careful = smoother.doubting_novel_states(path)
            polished, costs = careful.solve(path, 2)
            rows = pieces.rows[pieces.owned]
            filled[rows] = (mean + polished - path).clip(*self.bounds)[pieces.owned]
            if with_std:
                surprise = np.sqrt(self._surprise(pieces, costs))[pieces.piece, None]
                std[rows] = np.hypot(careful.std(polished) * surprise, spread)[pieces.owned]
        return filled, std

    def _smoothers(self, record: Record, wanted: np.ndarray) -> list[Smoother]:
        form, errors = self.flow.form, self.settings.errors
        noisy = errors.noise.max() > NOISY
        margin = form.reach + (max(4 * form.stride, 4 * self.settings.short_gap, 4) if noisy else 3)
        rows = max(BAND_ENTRIES // (record.values.shape[1] ** 2 * (form.reach + 4)), 1)
        return [
            Smoother(self.flow, errors, pieces, self.bounds, np.ones(len(pieces.rows)))
            for pieces in Pieces.around(record, wanted, margin).batches(rows)
        ]

    def _run_forward(self, pieces: Pieces, *, jostled: bool) -> np.ndarray:
        """All pieces at once, a stride at a time, lifting the state again at each."""
        form, errors = self.flow.form, self.settings.errors
        path = self.guess[pieces.rows]
        lost = np.flatnonzero(self.outage[pieces.rows] & (pieces.position >= form.reach))
        turn = pieces.position[lost] // form.stride
        order = np.argsort(turn, kind="stable")
        rng = np.random.default_rng(form.seed)
        if jostled:
            path += (
                2
                * (errors.noise + errors.model)
                * rng.standard_normal((len(pieces), path.shape[1]))[pieces.piece]
            )
        for rows in np.split(lost[order], np.flatnonzero(np.diff(turn[order])) + 1):
            following = self.flow(histories(path, rows, form.lags))
            if jostled:
                following += (
                    3 * errors.model * rng.standard_normal((len(pieces), path.shape[1]))[pieces.piece[rows]]
                )
            path[rows] = following.clip(*self.bounds)
        return path

    def _missed(self, smoother: Smoother, start: np.ndarray) -> np.ndarray:
        """(piece,) flags where a forward run ends far from the data, or has no data to end at."""
        pieces = smoother.pieces
        after_outage = np.roll(self.outage[pieces.rows], self.flow.form.stride) & pieces.seen
        rows = np.flatnonzero(after_outage & (pieces.position >= self.flow.form.reach))
        misses = (
            self.flow(histories(start, rows, self.flow.form.lags)) - start[rows]
        ) * self.flow.form.metric
        far = pieces.piece[rows[np.linalg.norm(misses, axis=1) > NEAR_MISS]]
        open_ended = self.outage[pieces.stops - 1] & (pieces.cores[:, 1] == pieces.stops)
        return np.isin(np.arange(len(pieces)), far) | open_ended

    def _retry(
        self, smoother: Smoother, first: np.ndarray, first_costs: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From further starts: the best path, and the mean and spread of all those that fit about as well."""
        pieces = smoother.pieces
        copies = pieces.take(np.tile(np.arange(len(pieces)), count))
        starts = self._run_forward(copies, jostled=True).reshape(count, *first.shape)
        solved = [(first, first_costs), *(smoother.solve(start, 10) for start in starts)]
        paths, costs = (np.array(part) for part in zip(*solved, strict=True))
        # Where even the best path fits badly, its lead over the others means little.
        sharpness = 20 / (1 + np.log(self._surprise(pieces, costs.min(axis=0))))
        weights = ((1 + costs.min(axis=0)) / (1 + costs)) ** sharpness
        weights = (weights / weights.sum(axis=0))[:, pieces.piece, None]
        mean = (weights * paths).sum(axis=0)
        best = paths[costs.argmin(axis=0)[pieces.piece], np.arange(len(first))]
        return best, mean, np.sqrt((weights * (paths - mean) ** 2).sum(axis=0))

    def _surprise(self, pieces: Pieces, costs: np.ndarray) -> np.ndarray:
        """(piece,) cost for each observed value, which is about one if the stated errors are right."""
        return np.maximum(costs / (1 + pieces.total(pieces.seen) * self.guess.shape[1]), 1)
