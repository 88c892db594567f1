"""Fit a kernel map by ridge regression, and tune its bandwidth and ridge on held-out pairs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap, features
from koopman_core.methods.flow.settings import MapForm
from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.kernels import KERNELS, median_bandwidth
from koopman_core.numerics.windows import evenly, windows

RIDGES = 10.0 ** np.arange(-15, 0.1, 0.5)
WIDEST = 16
AFFINE_BOOST = 100.0
AFFINE_RIDGE = 1e-9


class Cases(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray

    @classmethod
    def of_changes(cls, form: MapForm, record: Grid, rows: np.ndarray) -> "Cases":
        """The history of each row, and the change over the last stride."""
        values = record.values
        return cls(windows(values, rows, form.lags), values[rows] - values[rows - form.stride])


class Examples:
    """The training points and centres of a form, which serve all its bandwidths and ridges."""

    def __init__(self, form: MapForm, pool: Cases) -> None:
        points = pool.inputs * form.input_metric
        # Farthest points bring in the rare excursions, which an even sample would miss.
        spread = farthest_points(points, min(2 * form.centers, len(points)), form.seed)
        self.centers = points[spread[: min(form.centers, len(points) // 2)]]
        chosen = np.union1d(spread, evenly(np.arange(len(points)), form.examples))
        self.points, self.outputs = points[chosen], pool.outputs[chosen]

    @classmethod
    def of_changes(cls, form: MapForm, record: Grid, rows: np.ndarray) -> "Examples":
        return cls(form, Cases.of_changes(form, record, evenly(rows, form.pool)))


class Regression:
    """Least squares, factored once for all ridges. By QR: the normal equations would lose half the digits."""

    def __init__(self, form: MapForm, examples: Examples) -> None:
        self.form, self.centers = form, examples.centers
        design = features(form, examples.points, examples.centers)
        self.count, size = design.shape
        # Only the kernel weights are penalised in earnest, so that a large ridge leaves the affine part.
        boost = np.where(np.arange(size) <= examples.points.shape[1], AFFINE_BOOST, 1.0)
        system = np.column_stack([design * boost, examples.outputs])
        # Coordinates that repeat each other would otherwise get huge weights that cancel only on the record.
        brake = AFFINE_RIDGE * np.sqrt(self.count) * np.eye(examples.points.shape[1], system.shape[1], 1)
        triangle = np.asarray(np.linalg.qr(np.vstack([system, brake * AFFINE_BOOST]), mode="r"))
        left, self.singular, right = np.linalg.svd(triangle[:size, :size], full_matrices=False)
        self.right, self.projected = right.T * boost[:, None], left.T @ triangle[:size, size:]

    def at(self, ridge: float) -> KernelMap:
        damped = self.singular**2 + self.count * ridge**2
        weights = self.right @ ((self.singular / damped)[:, None] * self.projected)
        mean_leverage = np.sum(self.singular**2 / damped) / self.count
        whitener = self.right / np.sqrt(damped * mean_leverage)
        return KernelMap(replace(self.form, ridge=ridge), self.centers, weights, whitener)

    def best_on(self, held_out: Cases, weights: np.ndarray) -> tuple[KernelMap, np.ndarray]:
        """The map at the ridge of least weighted error on these pairs, and its residuals on them."""
        rotated = features(self.form, held_out.inputs * self.form.input_metric, self.centers) @ self.right
        gains = self.singular / (self.singular**2 + self.count * RIDGES[:, None] ** 2)
        residuals = held_out.outputs - rotated @ (gains[:, :, None] * self.projected)
        best = np.mean((residuals * weights) ** 2, axis=(1, 2)).argmin()
        return self.at(RIDGES[best]), residuals[best]


def tuned(
    form: MapForm, examples: Examples, held_out: Cases, weights: np.ndarray, width: float
) -> tuple[KernelMap, np.ndarray, float]:
    """The best map, its held-out residuals and its width: the kernel's length over the median rule's.

    The search starts at `width`, and halves or doubles it for as long as that helps.
    """
    median, power = median_bandwidth(form.kernel, examples.centers), KERNELS[form.kernel]
    fits = {}

    def error(width: float) -> float:
        if width not in fits:
            regression = Regression(replace(form, bandwidth=median * width**power), examples)
            fits[width] = regression.best_on(held_out, weights)
        return float(np.linalg.norm(fits[width][1] * weights))

    for factor in (0.5, 2):
        while 1 / WIDEST <= width * factor <= WIDEST and error(width * factor) < 0.98 * error(width):
            width *= factor
    return *fits[width], width


def fit_map(form: MapForm, record: Grid) -> KernelMap | None:
    """None if the record has too few complete examples."""
    rows = record.complete_rows(form.lags)
    return Regression(form, Examples.of_changes(form, record, rows)).at(form.ridge) if len(rows) > 3 else None
