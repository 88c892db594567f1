"""Between sensors and the few coordinates in which models are fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from koopman_core.numerics.gram import adjoint
from koopman_core.series.snapshots import Snapshots

Combiner = Callable[[np.ndarray, slice], np.ndarray]


def from_first(block: np.ndarray) -> np.ndarray:
    """The first snapshot, then the others' differences from it: an offset then costs no digits."""
    shifted = block - block[0]
    shifted[0] = block[0]
    return shifted


def weighted(block: np.ndarray, factors: np.ndarray | None, columns: slice) -> np.ndarray:
    """A block in double precision, times its factors, with zeros for sensors that are always missing."""
    block = block.astype(np.result_type(block, np.float64), copy=False)
    if factors is not None:
        block = block * factors[columns]
    missing = np.isnan(block[0])
    return np.where(missing, 0, block) if missing.any() else block


@dataclass(frozen=True)
class SensorBasis:
    """Narrow data: the coordinates are the sensors that were ever observed, times their factors."""

    live: np.ndarray
    factors: np.ndarray | None

    def lift(self, coordinates: np.ndarray) -> Snapshots:
        values = coordinates if self.factors is None else coordinates / self.factors[self.live]
        if self.live.all():
            return Snapshots.of(values)
        full = np.full((len(values), len(self.live)), np.nan, values.dtype)
        full[:, self.live] = values
        return Snapshots.of(full)

    def combiner(self, coordinates: np.ndarray) -> Combiner:
        lifted = self.lift(coordinates)
        return lambda _, columns: lifted.read(columns)

    def spreader(self, std: np.ndarray) -> Combiner:
        return self.combiner(std)

    def project(self, snapshots: np.ndarray) -> np.ndarray:
        return (snapshots if self.factors is None else snapshots * self.factors)[:, self.live]


@dataclass(frozen=True)
class SnapshotBasis:
    """Wide data: direction k is `weights[k] @ from_first(snapshots)`, formed only when it is needed.

    Without weights, `snapshots` are the directions themselves, as in a model file.
    """

    snapshots: Snapshots
    weights: np.ndarray | None
    factors: np.ndarray | None

    def combiner(self, coordinates: np.ndarray) -> Combiner:
        """`lift` for a caller that has read a block of the snapshots already."""
        stages = [coordinates]
        if self.weights is not None:
            (rows, rank), times = coordinates.shape, self.weights.shape[1]
            together = rows * times <= rank * (rows + times)
            stages = [coordinates @ self.weights] if together else [self.weights.copy(), coordinates]
            # `from_first`, folded into the weights: only squaring, not combining, needs it done to the data.
            stages[0][:, 0] -= stages[0][:, 1:].sum(axis=1)

        def combine(block: np.ndarray, _: slice) -> np.ndarray:
            for stage in stages:
                block = _product(stage, block)
            return block

        return combine

    def spreader(self, std: np.ndarray) -> Combiner:
        """Like `combiner`, for the standard deviations of coordinates whose errors are independent."""
        # The weakest errors, together a hundredth of the variance, are not worth forming their directions.
        sizes = np.mean((std / np.maximum(std.max(axis=1, keepdims=True), 1e-300)) ** 2, axis=0)
        order = np.argsort(sizes)
        kept = order[np.cumsum(sizes[order]) >= 0.01 * sizes.sum()]
        directions, unit = self.combiner(np.eye(std.shape[1])[kept]), max(std.max(), 1e-300)
        variances = ((std[:, kept] / unit) ** 2).astype(np.float32)

        shares = sizes[kept] / sizes[kept].sum()

        def squares(block: np.ndarray, columns: slice) -> np.ndarray:
            return np.abs(directions(block, columns)) ** 2

        # Directions of noise are large at one sensor and small at the next by chance, which is evened out.
        sensors = self.snapshots.shape[1]
        starts = np.linspace(0, max(sensors - 64, 0), 8).astype(int)
        sample = np.hstack([self.snapshots.read(slice(start, start + 64)) for start in starts])
        levels = shares @ squares(sample, slice(None))
        logs = np.log(levels[levels > 0]) if (levels > 0).any() else np.zeros(1)
        chance, typical = min(2 * float(shares @ shares) / (logs.var() + 1e-9), 1), np.exp(logs.mean())
        chance *= shares @ shares < 0.1

        def spread(block: np.ndarray, columns: slice) -> np.ndarray:
            own = squares(block, columns) / typical
            if chance:
                own /= (shares @ own + 1e-30) ** chance
            return float(unit * np.sqrt(typical)) * np.sqrt(
                variances @ own.astype(np.float32), dtype=block.real.dtype
            )

        return spread

    def lift(self, coordinates: np.ndarray) -> Snapshots:
        """The (row, sensor) matrix that `coordinates` stand for."""
        stored, combine = self.snapshots, self.combiner(coordinates)

        def read(columns: slice) -> np.ndarray:
            return combine(stored.read(columns), columns)

        dtype = np.result_type(stored.dtype, np.complex64 if np.iscomplexobj(coordinates) else np.float32)
        return stored.derived(len(coordinates), dtype, read)

    def project(self, snapshots: np.ndarray) -> np.ndarray:
        """Least-squares coordinates: the weakest directions are orthogonal to the others only roughly."""
        rank = self.snapshots.shape[0] if self.weights is None else len(self.weights)

        def products(directions: np.ndarray, columns: slice) -> np.ndarray:
            given = np.where(np.isnan(directions[0]), 0, snapshots[:, columns])
            both = [weighted(block, self.factors, columns) for block in (directions, given)]
            return np.concatenate(both) @ adjoint(both[0])

        total = np.sum(list(self.lift(np.eye(rank)).map(products, "Projecting")), axis=0)
        return total[rank:] @ np.linalg.pinv(total[:rank], 1e-6, hermitian=True)


def _product(matrix: np.ndarray, block: np.ndarray) -> np.ndarray:
    if not np.iscomplexobj(matrix) or np.iscomplexobj(block):
        return matrix @ block
    # One real product, in place of a complex one on a copy of the block, and one row for a conjugate pair.
    mismatch = np.abs(matrix[1:] - matrix[:-1].conj()).max(axis=1)
    mirrored = np.concatenate([[False], mismatch <= 1e-14 * np.abs(matrix[1:]).max(axis=1)])
    own = matrix[~mirrored]
    parts = np.concatenate([own.real, own.imag]) @ block
    result = np.empty((len(matrix), block.shape[1]), complex)
    for row, source in enumerate(np.cumsum(~mirrored) - 1):
        if mirrored[row]:
            np.conjugate(result[row - 1], out=result[row])
        else:
            result[row].real, result[row].imag = parts[source], parts[len(own) + source]
    return result


Basis = SensorBasis | SnapshotBasis
