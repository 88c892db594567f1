"""Complete snapshots as a few coordinates that keep their inner products."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from koopman_core.numerics.gram import GRAM_BLUR, GRAM_NOISE, adjoint, factor_gram, leading_span
from koopman_core.series.basis import Basis, SensorBasis, SnapshotBasis, from_first, weighted
from koopman_core.series.snapshots import IN_MEMORY_ENTRIES, Snapshots

ALWAYS_NARROW, WIDEST_UNREDUCED = 64, 1000
LONGEST_GRAM = 1500
SKETCH_RANK = 128

Pass = Callable[[Callable[[np.ndarray], np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class Reduction:
    coordinates: np.ndarray  # (time, coordinate)
    basis: Basis
    resolution: float  # singular values of the coordinates below this are rounding


def is_narrow(snapshots: Snapshots) -> bool:
    """Whether principal coordinates would be hardly fewer than the sensors."""
    times, sensors = snapshots.shape
    is_small = sensors <= min(times, WIDEST_UNREDUCED) and times * sensors <= IN_MEMORY_ENTRIES
    return is_small or sensors <= ALWAYS_NARROW


def reduce_snapshots(
    snapshots: Snapshots,
    live: np.ndarray,
    factors: np.ndarray | None,
    resolved_rank: int | None = None,
    keep_sensors: bool = False,
) -> Reduction:
    """Narrow data keeps its sensors, wide data gets its principal coordinates, uncentred.

    Data that is both long and wide keeps only its leading `SKETCH_RANK` directions. The first
    `resolved_rank` directions (None: all) are exact to rounding, at the cost of a second pass if need be.
    """
    times, sensors = snapshots.shape
    precision = 2 * float(np.finfo(snapshots.dtype).eps)
    if keep_sensors or is_narrow(snapshots):
        basis = SensorBasis(live, factors)
        values = basis.project(snapshots.load())
        values = np.ascontiguousarray(values, np.result_type(values, np.float64))
        return Reduction(values, basis, max(precision, 2e-15) * float(np.linalg.norm(values)))
    snapshots = snapshots.guarded()

    def summed(work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        def on_block(block: np.ndarray, columns: slice) -> np.ndarray:
            return work(weighted(block, factors, columns))

        return reduce(np.add, snapshots.map(on_block, "Comparing snapshots"))

    if times <= LONGEST_GRAM:
        shifted, weights, noise = _by_gram(summed, resolved_rank, precision)
    else:
        shifted, weights, noise = _by_sketch(summed, times)
    shifted[1:] += shifted[0]
    vectors, values, rotation = np.linalg.svd(shifted, full_matrices=False)
    resolution = max(noise, precision * values[0])
    keep = len(values) if resolved_rank == 0 else max(int((values > noise).sum()), 1)
    return Reduction(
        (vectors * values)[:, :keep],
        SnapshotBasis(snapshots, (rotation @ weights)[:keep], factors),
        resolution,
    )


def _by_gram(
    summed: Pass, resolved_rank: int | None, precision: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Coordinates of the shifted snapshots, the weights of their directions, and the level of rounding."""
    gram = summed(_shifted_gram)
    sizes = np.sqrt(np.abs(gram.diagonal()))
    balance = np.ones(len(gram))
    if sizes[0] > sizes[1:].max(initial=0) > 0:
        balance[0] = sizes[1:].max() / sizes[0]
    vectors, values = factor_gram(gram * np.outer(balance, balance))
    coordinates, weights = vectors * values / balance[:, None], adjoint(vectors / values) * balance
    needed = values[:resolved_rank] / values[0]
    # Adding the first snapshot back multiplies its rounding, which could then pass for a constant direction.
    kept = slice(None) if resolved_rank == 0 else slice(max(int((values > GRAM_NOISE * values[0]).sum()), 1))
    if precision > GRAM_NOISE or not ((needed > GRAM_NOISE) & (needed < GRAM_BLUR)).any():
        return coordinates[:, kept], weights[kept], GRAM_NOISE * values[0]
    noise = 2e-15 * np.sqrt(len(gram)) * max(values[0], sizes[0])
    return *_orthonormalised(summed, coordinates, weights), noise


def _shifted_gram(block: np.ndarray) -> np.ndarray:
    """The Gram matrix of `from_first(block)`. Without a large offset, shifting the product is as accurate."""
    change = np.linalg.norm(block[:: max(len(block) // 4, 1)] - block[0], axis=1).max()
    if np.linalg.norm(block[0]) > 2 * change:
        block = from_first(block)
        return block @ adjoint(block)
    return from_first(from_first(block @ adjoint(block)).T).T


def _gram_times(span: np.ndarray, block: np.ndarray) -> np.ndarray:
    block = from_first(block)
    return block @ (adjoint(block) @ span)


def _by_sketch(summed: Pass, times: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Subspace iteration on the Gram matrix, which is never formed."""
    rank = int(np.clip(IN_MEMORY_ENTRIES // 4 // times, 16, SKETCH_RANK))

    def times_gram(span: np.ndarray) -> np.ndarray:
        # The offset would swamp the fluctuation, so it gets a direction of its own below.
        return summed(partial(_gram_times, span * later)) * later

    later = (np.arange(times) > 0)[:, None]
    span = leading_span(times_gram, np.random.default_rng(0).standard_normal((times, rank)))
    span = np.linalg.qr(np.column_stack([np.eye(times, 1), span]))[0]
    coordinates, weights = _orthonormalised(summed, span, adjoint(span))
    return coordinates, weights, GRAM_NOISE * float(np.linalg.norm(coordinates))


def _orthonormalised(
    summed: Pass, coordinates: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def gram_of_directions(block: np.ndarray) -> np.ndarray:
        directions = weights @ from_first(block)
        return directions @ adjoint(directions)

    vectors, values = factor_gram(summed(gram_of_directions))
    return coordinates @ (vectors * values), adjoint(vectors / values) @ weights
