"""HAVOK's linear system in a closed loop with a network that predicts its forcing: the fit and its test."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from koopman_core.methods.free_runs import run_errors
from koopman_core.methods.learned.network import at_most, features, least_squares, random_layer
from koopman_core.numerics.hankel import Hankel, HankelSVD, oriented
from koopman_core.numerics.windows import windows

UNITS, MOST_PAIRS = 160, 3000
RIDGE = 1e-13
VALID_ERROR = 0.4  # of the fluctuation
LINEAR = 1e6  # a penalty that switches the units off
REACH = 3  # how far a coordinate may go, in multiples of its largest value in training


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """Delay coordinates c = (v, u) advance as u⁺ = network(c) and v⁺ = A v + B₀ u + B₁ u⁺."""

    filters: np.ndarray  # (delay * channel, rank): a window to c, each of unit mean square
    newest: np.ndarray  # (rank, channel): c to the window's newest snapshot
    driven_step: np.ndarray  # (rank + forcing, rank - forcing): v⁺ = [v, u, u⁺] @ driven_step
    layer: np.ndarray  # (1 + rank, unit)
    readout: np.ndarray  # (1 + rank + unit, forcing)
    limits: np.ndarray  # (rank,) bounds on |c|, beyond which the network knows nothing

    def step(self, coordinates: np.ndarray) -> np.ndarray:
        """The next coordinates of each row."""
        forcing = features(coordinates, self.layer) @ self.readout
        linear = np.concatenate([coordinates, forcing], axis=1) @ self.driven_step
        return np.concatenate([linear, forcing], axis=1).clip(-self.limits, self.limits)

    def snapshots_after(self, coordinates: np.ndarray) -> Iterator[np.ndarray]:
        """The snapshots that follow each row, one step after another."""
        while True:
            coordinates = self.step(coordinates)
            yield coordinates @ self.newest


@dataclass(frozen=True)
class Design:
    """What validation chooses."""

    delays: int
    rank: int
    forcings: int
    jitter: float = 3e-5  # noise on the inputs, as a share of the leading coordinate
    penalty: float = 1e-10  # on the readout of the units


@dataclass(frozen=True)
class Regression:
    """The one-step problem of a design. Jitter teaches the loop to return to the attractor when it strays."""

    design: Design
    filters: np.ndarray
    newest: np.ndarray
    before: np.ndarray  # (pair, rank), with jitter
    after: np.ndarray
    scales: np.ndarray  # (rank,) of each coordinate in the window, relative to the first

    @classmethod
    def of(cls, svd: HankelSVD, design: Design, seed: int) -> "Regression":
        hankel, sizes = svd.hankel, svd.singular_values[: design.rank]
        filters = oriented(svd.basis[:, : design.rank], hankel.delays) / sizes * np.sqrt(hankel.shape[0])
        rng = np.random.default_rng(seed)
        rows = at_most(np.flatnonzero(np.diff(hankel.starts) == 1), MOST_PAIRS, rng)
        later = hankel.rows(rows + 1)
        before, after = hankel.rows(rows) @ filters, later @ filters
        newest = least_squares(after, later[:, -hankel.values.shape[1] :], RIDGE)
        scales = sizes / sizes[0]
        return cls(
            design,
            filters,
            newest,
            before + design.jitter / scales * rng.standard_normal(before.shape),
            after,
            scales,
        )

    def random_layer(self, seed: int) -> np.ndarray:
        """Units on the coordinates at their true sizes, so that the weak and rough ones count for little."""
        return random_layer(
            np.random.default_rng(seed), self.before * self.scales, UNITS, np.geomspace(0.5, 2, UNITS)
        )

    def training_data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs, the forcing that follows them, and a ridge for each feature."""
        ridge = np.repeat([RIDGE, self.design.penalty], [1 + self.design.rank, UNITS])
        return self.before * self.scales, self.after[:, -self.design.forcings :], ridge

    def solve(self, layer: np.ndarray) -> ClosedLoop:
        _, forcing, ridge = self.training_data()
        layer = layer * np.append(1, self.scales)[:, None]
        driven_step = least_squares(
            np.hstack([self.before, forcing]), self.after[:, : -self.design.forcings], RIDGE
        )
        limits = REACH * np.abs(np.vstack([self.before, self.after])).max(axis=0)
        return ClosedLoop(
            self.filters,
            self.newest,
            driven_step,
            layer,
            least_squares(features(self.before, layer), forcing, ridge),
            limits * (1e6 if self.design.penalty == LINEAR else 1),  # a linear law holds at any size
        )


@dataclass(frozen=True)
class Trials:
    """Free runs into held-out snapshots."""

    signal: np.ndarray  # (time, channel)
    firsts: np.ndarray  # the first row that each run predicts
    horizon: int

    def worst_errors(self, loop: ClosedLoop) -> np.ndarray:
        """(step, run): the largest error so far, at most 1."""
        delays = len(loop.filters) // self.signal.shape[1]
        coordinates = Hankel(self.signal, delays, self.firsts - delays).times(loop.filters)
        truth = windows(self.signal, self.firsts, -np.arange(self.horizon)).reshape(
            len(self.firsts), self.horizon, -1
        )
        return np.maximum.accumulate(
            run_errors(loop.snapshots_after(coordinates), truth, lost=1), axis=0
        ).clip(max=1)

    def error(self, loop: ClosedLoop) -> float:
        """Odds, so that a gain counts in proportion both for a chaotic record and for a predictable one."""
        mean = self.worst_errors(loop).mean()
        return float(mean / (1 + 1e-12 - mean))

    def valid_steps(self, loop: ClosedLoop) -> int:
        """The median number of steps before the error exceeds `VALID_ERROR`."""
        return int(np.median((self.worst_errors(loop) <= VALID_ERROR).sum(axis=0)))
