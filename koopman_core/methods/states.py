"""What every method is fitted on: states in a few coordinates, and which of them are one step apart."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.numerics.windows import run_edges, window_ends, windows


@dataclass(frozen=True)
class States:
    """Finite snapshots, in time order within each run.

    Narrow data keeps its sensors as coordinates. Wide data is rotated onto at most one coordinate per
    time, which keeps all inner products and distances. Nothing is centred.
    """

    values: np.ndarray  # (time, coordinate), float64 or complex128
    steps: np.ndarray  # (time,) in steps from the first snapshot; whole numbers if `on_grid`
    run: np.ndarray  # (time,) the run of each row, ascending from 0
    dt: float = 1.0  # the length of a step in the record's time unit
    on_grid: bool = True
    resolution: float = 0.0  # singular values of `values` below this are rounding
    weights: np.ndarray | None = None  # (time,) quadrature weight of the pair that starts at each row
    lag: int = 1  # the record's own steps in one of these

    @classmethod
    def of(cls, values: np.ndarray, dt: float = 1.0) -> "States":
        """One unbroken, evenly sampled run."""
        return cls(values, np.arange(len(values), dtype=float), np.zeros(len(values), int), dt)

    def __len__(self) -> int:
        return len(self.values)

    def stretch_ids(self) -> np.ndarray:
        """For each row, the number of its stretch: a maximal sequence of rows that are one step apart."""
        linked = (np.abs(np.diff(self.steps) - 1) < 1e-6) & (np.diff(self.run) == 0)
        return np.concatenate([[0], np.cumsum(~linked)])

    def stretches(self, shortest: int = 1) -> list[slice]:
        edges = run_edges(self.stretch_ids())
        return [slice(a, b) for a, b in zip(edges[:-1], edges[1:], strict=True) if b - a >= shortest]

    def window_starts(self, length: int) -> np.ndarray:
        """Rows that begin `length` consecutive snapshots. No window spans a gap or two runs."""
        return window_ends(self.stretch_ids(), np.arange(length)) - (length - 1)

    def pair_starts(self) -> np.ndarray:
        """Rows i such that (i, i + 1) is a pair; an error if there are too few to fit anything."""
        starts = self.window_starts(2)
        if len(starts) < 2:
            raise KoopmanError(
                f"this method needs at least 2 pairs of snapshots one step apart, and has {len(starts)}; "
                "the methods auto, optdmd and fourier take uneven times"
            )
        return starts

    def windows(self, starts: np.ndarray, length: int) -> np.ndarray:
        """(window, length, coordinate), oldest first."""
        return windows(self.values, starts, -np.arange(length)).reshape(
            len(starts), length, self.values.shape[1]
        )

    def subset(self, rows: np.ndarray | slice) -> "States":
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, values=self.values[rows], steps=self.steps[rows], run=self.run[rows], weights=weights
        )

    def lagged(self, lag: int) -> "States":
        """With steps `lag` times as long. Each run becomes `lag` interleaved ones, so no pair is lost."""
        if not self.on_grid:
            raise KoopmanError("a lag needs snapshots on a regular grid of times; leave it out")
        whole = np.rint(self.steps - self.steps[np.searchsorted(self.run, self.run)]).astype(int)
        run = self.run * lag + whole % lag
        # Forecasts go on from the last run, and `predict` follows the first, so the record's ends stay there.
        last = np.flatnonzero(run == run[-1])
        run[last[len(last) // 2 * (run[-1] == 0) :]] = run.max() + 1
        order, run = np.argsort(run, kind="stable"), np.unique(run, return_inverse=True)[1]
        return replace(self, steps=self.steps / lag, run=run, dt=self.dt * lag, lag=lag).subset(order)

    def reliable(self, variance: np.ndarray | None) -> "States":
        """Without the rows that filling left so uncertain that they would blur a step of the dynamics.

        `variance` is each row's mean. The better half of the rows always stays, and so do the ends.
        """
        if variance is None or len(self) < 8:
            return self
        change = np.mean(np.abs(np.diff(self.values, axis=0)) ** 2)
        kept = variance <= max(0.25 * change, np.median(variance))
        kept[[0, -1]] = True
        return self.subset(kept)
