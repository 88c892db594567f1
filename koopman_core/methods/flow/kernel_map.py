"""Kernel EDMD's state readout: the next value as an affine part plus a sum of kernels on centres."""

from dataclasses import dataclass

import numpy as np

from koopman_core.methods.flow.settings import MapForm
from koopman_core.numerics.kernels import kernel_matrix, squared_distances, with_state

BLOCK_ROWS = 512


def features(form: MapForm, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return with_state(points, kernel_matrix(form.kernel, points, centers, form.bandwidth))


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Takes histories (n, delay * coordinate), oldest first, to next values (n, coordinate)."""

    form: MapForm
    centers: np.ndarray
    weights: np.ndarray  # (feature, output)
    whitener: np.ndarray  # (feature, mode): the training features times this have unit norm

    def __call__(self, history: np.ndarray) -> np.ndarray:
        return history[:, -self.weights.shape[1] :] + self.outputs(history)

    def jacobians(self, history: np.ndarray) -> np.ndarray:
        """(n, coordinate, delay * coordinate) derivatives of the next value."""
        size, width = self.weights.shape[1], history.shape[1]
        return self.output_slopes(history) + np.eye(size, width, width - size)

    def outputs(self, history: np.ndarray) -> np.ndarray:
        """What the regression was fitted to. For a flow, that is the change since the newest value."""
        blocks = self._blocks(history)
        return np.concatenate([features(self.form, points, self.centers) @ self.weights for points in blocks])

    def output_slopes(self, history: np.ndarray) -> np.ndarray:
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
        return (np.concatenate(blocks) + linear.T) * self.form.input_metric

    def novelty(self, history: np.ndarray) -> np.ndarray:
        """(n,) leverages over that of a mean training example: large where the map has seen little."""
        whitened = (
            features(self.form, points, self.centers) @ self.whitener for points in self._blocks(history)
        )
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in whitened])

    def _blocks(self, history: np.ndarray) -> list[np.ndarray]:
        return [
            history[at : at + BLOCK_ROWS] * self.form.input_metric
            for at in range(0, max(len(history), 1), BLOCK_ROWS)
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
