"""First guesses at the paths through outages. Each comes with its miss: how far from the data it ends."""

from dataclasses import dataclass

import numpy as np

from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.pieces import Pieces
from koopman_core.methods.flow.settings import FlowSettings
from koopman_core.numerics.kernels import squared_distances
from koopman_core.numerics.windows import evenly, windows

LIBRARY_ROWS = 2000
NEIGHBOURS = 4


def _in_turns(rows: np.ndarray, turn: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(turn, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(turn[order])) + 1) if len(rows) else []


@dataclass(frozen=True, eq=False)
class Starts:
    """Its methods take the pieces and a (row, coordinate) path, and return a new path and (piece,) misses."""

    settings: FlowSettings
    flow: KernelMap
    library: Grid  # the record, with its short gaps filled; what is missing here is an outage
    bounds: np.ndarray

    def forward(self, pieces: Pieces, path: np.ndarray, jostle: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Run the map, lifting again at each stride, with kicks of `jostle` times its own error."""
        form, path = self.flow.form, path.copy()
        rng = np.random.default_rng(form.seed)
        outage, has_history = ~self.library.seen[pieces.rows], pieces.position >= form.reach
        lost = np.flatnonzero(outage & has_history)
        for rows in _in_turns(lost, pieces.position[lost] // form.stride):
            kicks = jostle * self.settings.errors.model * rng.standard_normal((len(pieces), path.shape[1]))
            following = self.flow(windows(path, rows, form.lags)) + kicks[pieces.piece[rows]]
            path[rows] = np.where(pieces.observed[rows], path[rows], following.clip(*self.bounds))
        ends = np.flatnonzero(np.roll(outage, form.stride) & ~outage & has_history)
        misses = np.zeros(len(pieces))
        apart = (self.flow(windows(path, ends, form.lags)) - path[ends]) * form.metric
        np.maximum.at(misses, pieces.piece[ends], np.linalg.norm(apart, axis=1))
        return path, misses

    def analogues(self, pieces: Pieces, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Chain stretches of the record that followed similar histories.

        Rough, but it cannot leave the attractor, which a map that is accurate only there often does.
        """
        form, path, values = self.flow.form, path.copy(), self.library.values
        length = 2 * self.settings.pace
        ahead = np.arange(length + form.reach)
        whole = self.library.complete_rows(np.arange(1, form.reach + len(ahead))) - ahead[-1]
        if len(whole) <= NEIGHBOURS:
            return self.forward(pieces, path, jostle=10)
        sources = evenly(whole, LIBRARY_ROWS)
        known = windows(values, sources, form.lags) * form.input_metric
        lost = ~self.library.seen[pieces.rows] & (pieces.position >= form.reach)
        index = np.arange(len(path))
        firsts = np.flatnonzero(lost & ((index - np.maximum.accumulate(index * ~lost) - 1) % length == 0))
        rng, misses = np.random.default_rng(form.seed), np.zeros(len(pieces))
        for rows in _in_turns(firsts, pieces.position[firsts] // length):
            squares = squared_distances(windows(path, rows, form.lags) * form.input_metric, known)
            for _ in range(NEIGHBOURS - 1):  # at random, pass over the nearest for the next
                squares[np.arange(len(rows)), squares.argmin(axis=1)] += 1e6 * (rng.random(len(rows)) < 0.6)
            copied = values[sources[squares.argmin(axis=1), None] + ahead]
            inside = ahead < (pieces.stops[pieces.piece[rows]] - pieces.rows[rows])[:, None]
            targets, copied = (rows[:, None] + ahead)[inside], copied[inside]
            apart = np.linalg.norm((copied - path[targets]) * form.metric, axis=1) * pieces.seen[targets]
            np.maximum.at(misses, pieces.piece[targets], apart)
            path[targets[lost[targets]]] = copied[lost[targets]]
        return path, misses
