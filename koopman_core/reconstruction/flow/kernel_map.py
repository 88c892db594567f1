"""Kernel EDMD's state readout: the next value as an affine part plus a sum of kernels on centres."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.kernels import kernel_matrix, squared_distances
from koopman_core.reconstruction.flow.record import Record, evenly, histories
from koopman_core.reconstruction.flow.settings import MapForm

RIDGES = 10.0 ** np.arange(-15, 0.1, 0.5)
BLOCK_ROWS = 512


def _features(form: MapForm, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [np.ones(len(points)), points, kernel_matrix(form.kernel, points, centers, form.bandwidth)]
    )


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Takes histories (n, delay * coordinate), oldest first, to next values (n, coordinate)."""

    form: MapForm
    centers: np.ndarray
    weights: np.ndarray  # (feature, coordinate), for the change since the newest value
    whitener: np.ndarray  # (feature, mode): the training features times this have unit norm

    @cached_property
    def metric(self) -> np.ndarray:
        return np.tile(self.form.metric, self.form.delays)

    def __call__(self, history: np.ndarray) -> np.ndarray:
        changes = [
            _features(self.form, points, self.centers) @ self.weights for points in self._blocks(history)
        ]
        return history[:, -self.weights.shape[1] :] + np.concatenate(changes)

    def jacobians(self, history: np.ndarray) -> np.ndarray:
        """(n, coordinate, delay * coordinate) derivatives."""
        size, width = self.weights.shape[1], history.shape[1]
        linear, weights = self.weights[1 : 1 + width], self.weights[1 + width :]
        moments = (weights[:, :, None] * self.centers[:, None, :]).reshape(len(weights), -1)
        blocks = []
        for points in self._blocks(history):
            slopes = self._slopes(points)
            block = (slopes @ moments).reshape(-1, size, width)
            if self.form.kernel != "polynomial":
                block -= (slopes @ weights)[:, :, None] * points[:, None, :]
            blocks.append(block)
        return (np.concatenate(blocks) + linear.T) * self.metric + np.eye(size, width, width - size)

    def novelty(self, history: np.ndarray) -> np.ndarray:
        """(n,) leverages over that of a mean training example: large where the map has seen little."""
        whitened = (
            _features(self.form, points, self.centers) @ self.whitener for points in self._blocks(history)
        )
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in whitened])

    def _blocks(self, history: np.ndarray) -> list[np.ndarray]:
        return [
            history[at : at + BLOCK_ROWS] * self.metric for at in range(0, max(len(history), 1), BLOCK_ROWS)
        ]

    def _slopes(self, points: np.ndarray) -> np.ndarray:
        """g, where a kernel's gradient is g (centre - point), or g centre for the polynomial kernel."""
        kernel, bandwidth = self.form.kernel, self.form.bandwidth
        if kernel == "polynomial":
            return 2 / bandwidth * (1 + points @ self.centers.T / bandwidth)
        if kernel == "matern":
            return 3 / bandwidth**2 * kernel_matrix("laplacian", points, self.centers, bandwidth / np.sqrt(3))
        values = kernel_matrix(kernel, points, self.centers, bandwidth)
        if kernel == "laplacian":  # its cusp at a centre is rounded off
            return values / (bandwidth * np.sqrt(squared_distances(points, self.centers) + 1e-6))
        return np.multiply(values, 2 / bandwidth, out=values)


class Examples:
    """The training pairs and centres of a form, which serve all its bandwidths and ridges."""

    def __init__(self, form: MapForm, record: Record, rows: np.ndarray) -> None:
        metric = np.tile(form.metric, form.delays)
        pool = evenly(rows, 4 * form.examples)
        points = histories(record.values, pool, form.lags) * metric
        # Farthest points bring in the rare excursions, which an even sample would miss.
        spread = farthest_points(points, min(2 * form.centers, len(pool)), form.seed)
        self.centers = points[spread[: min(form.centers, max(len(pool) // 2, 1))]]
        chosen = np.union1d(spread, evenly(np.arange(len(pool)), form.examples))
        self.points = points[chosen]
        self.changes = record.values[pool[chosen]] - record.values[pool[chosen] - form.stride]


class Regression:
    """Least squares, factored once for all ridges. By QR: the normal equations would lose half the digits."""

    def __init__(self, form: MapForm, examples: Examples) -> None:
        self.form, self.centers = form, examples.centers
        features = _features(form, examples.points, examples.centers)
        count, size = features.shape
        # Only the kernel weights are penalised in earnest, so that a large ridge leaves the affine part.
        self.boost = np.where(np.arange(size) <= examples.points.shape[1], 100.0, 1.0)
        triangle = np.linalg.qr(np.column_stack([features * self.boost, examples.changes]), mode="r")
        left, self.singular, right = np.linalg.svd(triangle[:size, :size], full_matrices=False)
        self.right, self.projected = right.T * self.boost[:, None], left.T @ triangle[:size, size:]
        self.count = count

    def at(self, ridge: float) -> KernelMap:
        damped = self.singular**2 + self.count * ridge**2
        weights = self.right @ ((self.singular / damped)[:, None] * self.projected)
        mean_leverage = np.sum(self.singular**2 / damped) / self.count
        whitener = self.right / np.sqrt(damped * mean_leverage)
        return KernelMap(replace(self.form, ridge=ridge), self.centers, weights, whitener)

    def best_on(self, history: np.ndarray, following: np.ndarray) -> tuple[KernelMap, np.ndarray]:
        """The map at the ridge that predicts these held-out pairs best, and its residuals on them."""
        points = history * np.tile(self.form.metric, self.form.delays)
        rotated = _features(self.form, points, self.centers) @ self.right
        changes = following - history[:, -following.shape[1] :]
        gains = self.singular / (self.singular**2 + self.count * RIDGES[:, None] ** 2)
        residuals = changes - rotated @ (gains[:, :, None] * self.projected)
        best = np.mean((residuals * self.form.metric) ** 2, axis=(1, 2)).argmin()
        return self.at(RIDGES[best]), residuals[best]


def fit_map(form: MapForm, record: Record) -> KernelMap | None:
    """None if the record has too few complete examples."""
    rows = record.complete_rows(form.lags)
    return Regression(form, Examples(form, record, rows)).at(form.ridge) if len(rows) >= 4 else None
