"""The path that best obeys both the map and the observations, by Gauss-Newton on a banded system.

The cost of a path v is the sum over times of three squares, each over its variance:
v[t] - F(history), v[t] - observation, and the third difference of v. The last is a weak prior that ties
together the interleaved sequences of a map of several steps.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs

from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.pieces import Pieces
from koopman_core.methods.flow.settings import Errors
from koopman_core.numerics.windows import windows

THIRD_DIFFERENCE = (1.0, -3.0, 3.0, -1.0)
LONGEST_STEP = 1.0
LEAST_DAMPING = 1e-13
SAMPLES = 48


def _factor(band: np.ndarray) -> np.ndarray:
    """Lower banded Cholesky. Rounding can make the matrix indefinite, which a heavier diagonal mends."""
    for boost in (1e-10, 1e-7, 1e-4, 1e-1):
        try:
            return cholesky_banded(band, lower=True, check_finite=False)
        except np.linalg.LinAlgError:
            band[0] *= 1 + boost
    return cholesky_banded(band, lower=True, check_finite=False)


@dataclass(frozen=True, eq=False)
class Smoother:
    flow: KernelMap
    errors: Errors
    pieces: Pieces
    bounds: np.ndarray  # (2, coordinate)
    trust: np.ndarray  # (row,) factors on the map's residuals

    def take(self, which: np.ndarray) -> "Smoother":
        """The problem of the flagged pieces."""
        return replace(self, pieces=self.pieces.take(which), trust=self.trust[which[self.pieces.piece]])

    def _histories(self, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(self.pieces.position >= self.flow.form.reach)
        return rows, windows(path, rows, self.flow.form.lags)

    def defects(self, path: np.ndarray) -> np.ndarray:
        """v[t] - F(history); zero where a piece has no history yet."""
        rows, history = self._histories(path)
        defects = np.zeros_like(path)
        defects[rows] = path[rows] - self.flow(history)
        return defects

    def weighted_by_leverage(self, path: np.ndarray) -> "Smoother":
        rows, history = self._histories(path)
        trust = np.ones(len(path))
        trust[rows] = (0.5 + 0.5 * self.flow.novelty(history)) ** -0.5
        return replace(self, trust=np.maximum(trust, min(self.errors.model.max(), 1)))

    def _residuals(self, path: np.ndarray, defects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rough = np.zeros_like(path)
        rough[3:] = np.diff(path, 3, axis=0)
        return (
            defects * self.trust[:, None] / self.errors.model,
            (path - self.pieces.values) * self.pieces.observed / self.errors.noise,
            rough * (self.pieces.position >= 3)[:, None] / self.errors.roughness,
        )

    def costs(self, path: np.ndarray, defects: np.ndarray) -> np.ndarray:
        """(piece,)"""
        return self.pieces.total(np.square(self._residuals(path, defects)).sum(axis=(0, 2)))

    def _linearised(
        self, path: np.ndarray, defects: np.ndarray, damping: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower banded Cholesky factor of the normal matrix, and the gradient."""
        count, size = path.shape
        form, pieces, errors = self.flow.form, self.pieces, self.errors
        model, misfit, rough = self._residuals(path, defects)
        band = np.zeros((count, size, (max(form.reach, 3) + 1) * size))
        band[:, :, 0] = pieces.observed / errors.noise**2
        gradient = misfit / errors.noise

        smooth = (pieces.position >= 3)[3:, None] / errors.roughness**2
        for offset, sign in enumerate(THIRD_DIFFERENCE):
            there = slice(offset, offset + len(smooth))
            gradient[there] -= sign * rough[3:] / errors.roughness
            for apart, other in enumerate(THIRD_DIFFERENCE[offset:]):
                band[there, :, apart * size] += sign * other * smooth

        rows, history = self._histories(path)
        slopes = np.zeros((size * (form.delays + 1), count, size))  # unknown, equation's row, equation
        slopes[:-size, rows] = -self.flow.jacobians(history).transpose(2, 0, 1)
        slopes[-size:, rows] = np.eye(size)[:, None]
        slopes = (slopes * (self.trust[:, None] / errors.model))[:, form.reach :]
        places = (form.stride * size * np.arange(form.delays + 1)[:, None] + np.arange(size)).ravel()
        by_row = np.ascontiguousarray(slopes.transpose(1, 0, 2))
        products = by_row @ by_row.transpose(0, 2, 1)
        pulls = np.einsum("tue,te->tu", by_row, model[form.reach :])
        for unknown, place in enumerate(places):
            offset, coordinate = divmod(place, size)
            there = slice(offset, offset + len(by_row))
            gradient[there, coordinate] += pulls[:, unknown]
            band[there, coordinate, places[unknown:] - place] += products[:, unknown, unknown:]

        # The constant keeps a row that nothing determines within the spread of the record.
        band[:, :, 0] = band[:, :, 0] * (1 + damping[pieces.piece, None]) + 0.1
        return _factor(band.reshape(count * size, -1).T), gradient

    def solve(self, start: np.ndarray, iterations: int) -> tuple[np.ndarray, np.ndarray]:
        """The improved path and each piece's cost. Pieces take their own steps, and leave when settled."""
        path, defects = start.copy(), self.defects(start)
        costs = self.costs(path, defects)
        active, damping = np.ones(len(costs), bool), np.full(len(costs), LEAST_DAMPING)
        for _ in range(iterations):
            if not active.any():
                break
            part, rows = self.take(active), active[self.pieces.piece]
            factor, gradient = part._linearised(path[rows], defects[rows], damping[active])
            step = np.zeros_like(path)
            step[rows] = cho_solve_banded((factor, True), -gradient.ravel(), check_finite=False).reshape(
                gradient.shape
            )
            longest = np.maximum.reduceat(abs(step).max(axis=1), np.flatnonzero(self.pieces.position == 0))
            step /= np.maximum(longest / LONGEST_STEP, 1)[self.pieces.piece, None]
            before, waiting = costs.copy(), active.copy()
            for share in (1, 0.3, 0.08):
                part, rows = self.take(waiting), waiting[self.pieces.piece]
                moved = (path[rows] + share * step[rows]).clip(*self.bounds)
                moved_defects = part.defects(moved)
                moved_costs = part.costs(moved, moved_defects)
                better = moved_costs < costs[waiting]
                kept = better[part.pieces.piece]
                changed = np.flatnonzero(rows)[kept]
                path[changed], defects[changed] = moved[kept], moved_defects[kept]
                costs[waiting] = np.where(better, moved_costs, costs[waiting])
                waiting[waiting] = ~better
                if not waiting.any():
                    break
            damping = np.where(
                waiting, np.maximum(damping * 100, 1e-5), np.maximum(damping / 10, LEAST_DAMPING)
            )
            tiny = longest < 1e-4
            active &= ~tiny & np.where(waiting, damping < 1, costs < 0.98 * before)
        return path, costs

    def std(self, path: np.ndarray) -> np.ndarray:
        """The spread of the linearised posterior, from samples, since its covariance is not banded."""
        factor, _ = self._linearised(path, np.zeros_like(path), np.full(len(self.pieces), LEAST_DAMPING))
        draws = np.random.default_rng(self.flow.form.seed).standard_normal((SAMPLES, path.size)).T
        samples, _ = dtbtrs(factor, draws, uplo="L", trans="T", overwrite_b=True)
        return np.sqrt(np.mean(samples**2, axis=1)).reshape(path.shape)
