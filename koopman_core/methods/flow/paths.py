"""Find the path through each gap: run the map forward, bend it to the far end, and retry where it missed."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.pieces import Pieces
from koopman_core.methods.flow.regression import fit_map
from koopman_core.methods.flow.settings import FlowSettings
from koopman_core.methods.flow.smoother import Smoother
from koopman_core.methods.flow.starts import Starts
from koopman_core.methods.interpolation import Spline
from koopman_core.series.observations import Query

BATCH_ENTRIES = 6_000_000
NEAR_MISS = 0.25
RETRIED_ROWS = 12_000
ITERATIONS = 10
PROPOSALS = 6
MEMBERS = 24
LEAST_WEIGHT = 0.02
JOSTLE = 3.0


def interpolated(record: Grid) -> np.ndarray:
    """The record with its gaps bridged without overshoot, and its ends held."""
    values, missing = record.zeroed.copy(), Query.where(record.missing)
    values[missing] = Spline("pchip").predict(record, missing).mean
    return values


def bounds_of(record: Grid) -> np.ndarray:
    """(2, coordinate) limits for any path: the observed range, widened by half at each end."""
    low, high = np.fmin.reduce(record.values, axis=0), np.fmax.reduce(record.values, axis=0)
    room = np.maximum((high - low) / 2, 1e-3)
    return np.array([low - room, high + room])


@dataclass(frozen=True, eq=False)
class PathFinder:
    settings: FlowSettings
    flow: KernelMap
    record: Grid
    guess: np.ndarray  # (time, coordinate), finite
    bounds: np.ndarray

    @cached_property
    def outage(self) -> np.ndarray:
        flags, seen = self.record.in_gaps_over(self.settings.short_gap), np.flatnonzero(self.record.coverage)
        flags[seen.max(initial=-1) + 1 :] = (
            True  # however few rows follow the last, they cannot be interpolated
        )
        return flags

    @cached_property
    def bridged(self) -> Grid:
        """The best guess at the record, outside its outages."""
        return Grid.of(self.guess, self.record.run).without(self.outage)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.settings, self.flow, self.bridged, self.bounds)

    def smoothed(self) -> "PathFinder":
        """With the noise outside the outages taken out, as far as the map can tell it."""
        guess = self.guess.copy()
        for smoother in self._smoothers(self.record.cut_around(self.outage), ~self.outage):
            pieces = smoother.pieces
            path, _ = smoother.solve(self.guess[pieces.rows], 2)
            guess[pieces.rows[pieces.owned]] = path[pieces.owned]
        return replace(self, guess=guess)

    def refitted(self) -> "PathFinder":
        """Noise in its inputs biases a regression, so fit again to the record as the map smooths it."""
        finder = self
        for _ in range(self.settings.refits):
            finder = finder.smoothed()
            finder = replace(finder, flow=fit_map(self.flow.form, finder.bridged) or finder.flow)
        return finder

    def fill(self, wanted: np.ndarray, tries: int, with_std: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """(time, coordinate) values and standard deviations, which hold for the wanted rows."""
        filled, std = self.guess.copy(), np.ones_like(self.guess)
        for smoother in self._smoothers(self.record, wanted):
            pieces = smoother.pieces
            start, misses = self.starts.forward(pieces, self.guess[pieces.rows])
            if self.settings.forecasts:
                spread = np.zeros_like(start)
                if with_std:
                    self._widen_open_ends(pieces, start, spread)
                filled[pieces.rows[pieces.owned]], std[pieces.rows[pieces.owned]] = (
                    start[pieces.owned],
                    spread[pieces.owned],
                )
                continue
            astray = (misses > NEAR_MISS) | (
                pieces.total((start == self.bounds[:, None]).any(axis=(0, 2))) > 0
            )
            path, costs = smoother.solve(start, ITERATIONS)
            shift, spread = np.zeros_like(path), np.zeros_like(path)
            if astray.any():
                rows = astray[pieces.piece]
                affordable = RETRIED_ROWS * pieces.owned.sum() // (rows.sum() * wanted.sum())
                count = min(tries, max(affordable, 2))
                found = self._retry(smoother.take(astray), path[rows], costs[astray], count)
                path[rows], shift[rows], spread[rows] = found
            careful = smoother.weighted_by_leverage(path)
            path, costs = careful.solve(path, 2)
            if with_std:
                surprise = np.sqrt(self._surprise(pieces, costs))[pieces.piece, None]
                spread = np.hypot(careful.std(path) * surprise, spread)
            path += shift
            self._widen_open_ends(pieces, path, spread)
            rows = pieces.rows[pieces.owned]
            filled[rows], std[rows] = path[pieces.owned].clip(*self.bounds), spread[pieces.owned]
        return filled, std

    def _smoothers(self, record: Grid, wanted: np.ndarray) -> list[Smoother]:
        form, errors = self.flow.form, self.settings.errors
        margin = form.reach + (max(4 * form.stride, 2 * self.settings.pace) if errors.noisy else 3)
        entries = record.values.shape[1] ** 2 * (form.reach + 4 + (form.delays + 1) ** 2)
        return [
            Smoother(self.flow, errors, pieces, self.bounds, np.ones(len(pieces.rows)))
            for pieces in Pieces.around(record, wanted, margin).batches(1 + BATCH_ENTRIES // entries)
        ]

    def _retry(
        self, smoother: Smoother, first: np.ndarray, first_costs: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Solve from the `count` most promising of many further starts.

        Returns the best path, the offset from it of the mean of all that fit about as well, and their spread.
        """
        pieces, rows = smoother.pieces, np.arange(len(first))
        solved = [(first, first_costs)]
        jostled = partial(self.starts.forward, jostle=JOSTLE)
        for propose, share in ((self.starts.analogues, count - count // 2), (jostled, count // 2)):
            if share:
                copies = pieces.repeated(PROPOSALS * share)
                paths, misses = propose(copies, self.guess[copies.rows])
                paths = paths.reshape(-1, *first.shape)
                for chosen in misses.reshape(len(paths), -1).argsort(axis=0)[:share]:
                    solved.append(smoother.solve(paths[chosen[pieces.piece], rows], ITERATIONS))
        paths, costs = (np.array(part) for part in zip(*solved, strict=True))
        # Where even the best path fits badly, its lead over the others means little.
        sharpness = 20 / (1 + np.log(self._surprise(pieces, costs.min(axis=0))))
        weights = ((1 + costs.min(axis=0)) / (1 + costs)) ** sharpness
        weights[weights < LEAST_WEIGHT] = 0  # or a trace of a wrong path would swamp a tiny error
        weights = (weights / weights.sum(axis=0))[:, pieces.piece, None]
        mean = (weights * paths).sum(axis=0)
        best = paths[costs.argmin(axis=0)[pieces.piece], rows]
        return best, mean - best, np.sqrt((weights * (paths - mean) ** 2).sum(axis=0))

    def _widen_open_ends(self, pieces: Pieces, path: np.ndarray, spread: np.ndarray) -> None:
        """With no far end to meet, an ensemble takes over once its members part, and relaxes to the mean."""
        open_ended = self.outage[pieces.stops - 1] & (pieces.cores[:, 1] == pieces.stops)
        if not open_ended.any():
            return
        ends, rows = pieces.take(open_ended), np.flatnonzero(open_ended[pieces.piece])
        members, _ = self.starts.forward(ends.repeated(MEMBERS), np.tile(path[rows], (MEMBERS, 1)), JOSTLE)
        members = members.reshape(MEMBERS, len(rows), -1)
        last_seen = np.zeros(len(ends), int)
        np.maximum.at(last_seen, ends.piece, ends.position * ends.observed.any(axis=1))
        beyond = ends.position > last_seen[ends.piece]
        rows, mean, scatter = rows[beyond], members.mean(axis=0)[beyond], members.std(axis=0)[beyond]
        path[rows] += (mean - path[rows]) * scatter**2 / (scatter**2 + NEAR_MISS**2 / 4)
        spread[rows] = np.maximum(spread[rows], scatter)

    def _surprise(self, pieces: Pieces, costs: np.ndarray) -> np.ndarray:
        """(piece,) cost for each observed value, which is about one if the stated errors are right."""
        return np.maximum(costs / (1 + pieces.total(pieces.observed.sum(axis=1))), 1)
