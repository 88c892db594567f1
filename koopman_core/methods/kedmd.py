"""Kernel extended DMD (Williams, Rowley and Kevrekidis 2015), on all pairs or on streamed centres."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.heldout import heldout_residuals
from koopman_core.methods.kernel_choice import best_forecaster
from koopman_core.methods.kernel_dynamics import CenterDynamics, GramDynamics, KernelDynamics
from koopman_core.methods.pairs import Pairs, check_counts
from koopman_core.methods.states import States
from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.kernels import (
    KERNELS,
    check_kernel,
    kernel_matrix,
    median_bandwidth,
    squared_distances,
    with_state,
)

GRAM_CUTOFF = 1e-12  # Gram eigenvalues below this share of the largest are dropped
FEW_PAIRS = 1000  # up to here, every pair is a centre by default
DEFAULT_CENTERS = 500
MOST_CENTERS = 5000
PAIRS_PER_CENTER = 40
BLOCK = 1024
SMALLER_SIZES = (1, 3, 5, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class KernelEDMD(Method):
    """EDMD on the functions k(·, centre), with kernels as in `numerics.kernels`.

    `bandwidth` defaults to the median rule. Up to 1,000 pairs, or when `centers` is at least their number,
    every pair is a centre; otherwise `centers` (500) farthest points are. `rank` cuts the Gram matrix.
    With none of the three given, a smaller model is taken if it forecasts held-out pairs clearly better.
    """

    name: ClassVar[str] = "kedmd"
    kernel: str = "laplacian"
    bandwidth: float | None = None
    centers: int | None = None
    rank: int | None = None
    seed: int = 0
    delays: int | None = None
    lag: int = 1

    def __post_init__(self) -> None:
        check_kernel(self.kernel, self.bandwidth)
        check_counts(centers=self.centers, rank=self.rank, delays=self.delays, lag=self.lag)

    def resolved_rank(self) -> int | None:
        return 0  # distances need no more than the one Gram product

    def learn(self, states: States) -> KernelDynamics:
        pairs = Pairs.of(states, self.delays)
        if not self._chooses_size(states):
            return self._fit(pairs)
        sized = (self, *self._smaller(pairs))
        return best_forecaster([method._fit for method in sized], pairs)

    def residuals(self, dynamics: Any, states: States) -> np.ndarray:
        method = self
        if self._chooses_size(states):  # the second fit must be of the size that was chosen
            method = replace(self, centers=len(dynamics.centers), rank=len(dynamics.operator))
        return heldout_residuals(lambda part: method._fit(Pairs.of(part, self.delays)), dynamics, states)

    def _chooses_size(self, states: States) -> bool:
        """The Laplacian kernel interpolates an unbroken record without overshoot, and so keeps its replay."""
        if self.bandwidth or self.centers or self.rank:
            return False
        return self.kernel != "laplacian" or (len(states.stretches()) > 1 and len(states) <= 2 * FEW_PAIRS)

    def _smaller(self, pairs: Pairs) -> list["KernelEDMD"]:
        """Fewer centres beside the state; lower ranks where the state alone would interpolate the pairs."""
        sizes = [size for size in SMALLER_SIZES if 3 * size <= len(pairs)]
        width = pairs.delays * pairs.states.values.shape[1]
        half = len(pairs) // 2
        if width >= half:  # many sensors may still span few directions
            width = int(np.linalg.matrix_rank(pairs.sample(half, self.seed).before, rtol=1e-6))
        fewer = [replace(self, centers=size) for size in sizes if size + width <= half]
        lower = [replace(self, rank=size) for size in sizes[1:] if 10 * width > len(pairs)]
        return fewer + lower

    def _fit(self, pairs: Pairs) -> KernelDynamics:
        count = min(self.centers or (len(pairs) if len(pairs) <= FEW_PAIRS else DEFAULT_CENTERS), len(pairs))
        if count > MOST_CENTERS:
            raise KoopmanError(
                f"a kernel on {count:,} centres is past the limit of {MOST_CENTERS:,}; "
                f"leave out centers to stream all pairs through {DEFAULT_CENTERS} of them"
            )
        sample = pairs.sample(max(PAIRS_PER_CENTER * count, 10_000), self.seed)
        points = sample.before
        bandwidth = float(self.bandwidth or median_bandwidth(self.kernel, points, self.seed))
        if count == len(pairs):
            return self._on_all_pairs(pairs, bandwidth)
        centers = points[farthest_points(points, count, self.seed)]
        dynamics = self._on_centers(sample, pairs, centers, bandwidth)
        if len(sample) < len(pairs) and _is_noisy(dynamics, pairs.sample(BLOCK, self.seed + 1)):
            return self._on_centers(pairs, pairs, centers, bandwidth)
        return dynamics

    def _on_all_pairs(self, pairs: Pairs, bandwidth: float) -> GramDynamics:
        # Rounding must not tell repeated snapshots apart, or their successors give huge eigenvalues.
        radius = _same_point(self.kernel, bandwidth, pairs)
        before = _snapped(pairs.before, pairs.before, radius)
        after = _snapped(pairs.after, before, radius)
        roots = pairs.weighted(np.ones((len(pairs), 1)))
        gram = kernel_matrix(self.kernel, before, before, bandwidth)
        basis, condition = self._whiten(roots * gram * roots.T)
        basis *= roots
        # A kernel fades to zero away from its centres, which must mean the record's mean, however large.
        # Given `centers` ask for the regression as published, with no such term.
        level = np.zeros_like(pairs.newest[0]) if self.centers else pairs.newest.mean(axis=0)
        targets = pairs.newest - level
        readout = basis @ (basis.conj().T @ targets)
        # One refinement wins back the digits that the Gram matrix's condition costs the replay.
        readout += basis @ (basis.conj().T @ (targets - gram @ readout))
        return GramDynamics(
            operator=basis.conj().T @ kernel_matrix(self.kernel, after, before, bandwidth) @ basis,
            decoder=basis.conj().T @ pairs.oldest,
            start=gram[0] @ basis,
            start_step=pairs.first_step,
            delays=pairs.delays,
            remarks=self._remarks(pairs, bandwidth, basis, f"all {len(pairs):,} pairs as centres"),
            kernel=self.kernel,
            bandwidth=bandwidth,
            centers=before,
            basis=basis,
            readout=readout,
            relift=True,
            gram_condition=condition,
            same_point=radius,
            successors=after,
            level=level,
        )

    def _on_centers(self, used: Pairs, pairs: Pairs, centers: np.ndarray, bandwidth: float) -> CenterDynamics:
        middle = centers.mean(axis=0)
        spread = np.abs(centers - middle).max() or 1.0

        def lift(windows: np.ndarray) -> np.ndarray:
            return with_state(
                (windows - middle) / spread, kernel_matrix(self.kernel, windows, centers, bandwidth)
            )

        size, width = 1 + centers.shape[1] + len(centers), pairs.states.values.shape[1]
        gram, change = np.zeros((2, size, size), centers.dtype)
        for block in used.blocks(BLOCK):
            before = block.weighted(lift(block.before))
            # Regressing the change keeps the identity exact, however short the step.
            difference = block.weighted(lift(block.after))
            difference -= before
            adjoint = before.conj().T
            gram += adjoint @ before
            change += adjoint @ difference
        basis, condition = self._whiten(gram)
        projected = basis.conj().T @ change
        oldest, newest = slice(1, 1 + width), slice(1 + centers.shape[1] - width, 1 + centers.shape[1])
        # The fit saw a centred, scaled state; this matrix carries that to the features of the raw one.
        rescale = np.eye(size, dtype=centers.dtype)
        rescale[1 : newest.stop] /= spread
        rescale[0, 1 : newest.stop] = -middle / spread
        readout = rescale @ (basis @ projected[:, newest]) * spread
        readout[newest] += np.eye(width)
        source = f"{len(centers):,} farthest-point centres and {len(used):,} of {len(pairs):,} pairs"
        return CenterDynamics(
            operator=np.eye(basis.shape[1]) + projected @ basis,
            decoder=basis.conj().T @ (gram[:, oldest] * spread + gram[:, :1] * middle[:width]),
            start=lift(pairs.take(slice(1)).before)[0] @ basis,
            start_step=pairs.first_step,
            delays=pairs.delays,
            remarks=self._remarks(pairs, bandwidth, basis, source),
            kernel=self.kernel,
            bandwidth=bandwidth,
            centers=centers,
            basis=rescale @ basis,
            readout=readout,
            relift=True,
            gram_condition=condition,
            same_point=0.0,
        )

    def _whiten(self, gram: np.ndarray) -> tuple[np.ndarray, float]:
        """Z with Z*GZ = I on the directions kept, and the condition number of all of G."""
        values, vectors = np.linalg.eigh(gram)
        kept = np.flatnonzero(values > GRAM_CUTOFF * values[-1])[::-1][: self.rank]
        smallest = np.abs(values).min()
        return vectors[:, kept] / np.sqrt(values[kept]), float(values[-1] / smallest) if smallest else np.inf

    def _remarks(self, pairs: Pairs, bandwidth: float, basis: np.ndarray, source: str) -> str:
        rule = "" if self.bandwidth else " (the median rule)"
        reason = (
            "as asked" if basis.shape[1] == self.rank else "every direction of the Gram matrix above rounding"
        )
        kernel = f"Used the {self.kernel} kernel with bandwidth {bandwidth:.4g}{rule}, on {source}."
        return "\n".join([*pairs.notes(), kernel, f"Used rank {basis.shape[1]}: {reason}."])


def _same_point(kernel: str, bandwidth: float, pairs: Pairs) -> float:
    """The distance below which two windows differ by rounding alone."""
    spread = np.abs(pairs.oldest - pairs.oldest[0]).max()
    length = min(bandwidth ** (1 / KERNELS[kernel]), spread)
    return float(max(1e-10 * length, 0.5 * pairs.states.resolution * np.sqrt(pairs.delays)))


def _snapped(points: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """Each point, or the first centre within `radius` of it."""
    near = squared_distances(points, centers) <= radius**2
    return np.where(near.any(axis=1, keepdims=True), centers[near.argmax(axis=1)], points)


def _is_noisy(dynamics: CenterDynamics, pairs: Pairs) -> bool:
    """Whether a tenth of each step is left unexplained. More pairs average noise out, but mend no bias."""
    windows, newest = pairs.before, pairs.newest
    error = dynamics.next_snapshots(windows) - newest
    return bool(np.linalg.norm(error) > 0.1 * np.linalg.norm(newest - windows[:, -newest.shape[1] :]))
