"""Kriging of a whole array under a covariance that is diagonal in a product basis.

One axis gets its principal components and the others cosines, so each component has its own smooth
spectrum: sensors in no order each share a few spectra in time, or maps a few spectra in space. Basis and
spectra are learned by stochastic EM, and each fill is a conjugate-gradient solve.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, sparse
from scipy.sparse.linalg import LinearOperator, cg

from koopman_core.methods.low_rank import first_guess
from koopman_core.selection.estimator import Formula, Prediction
from koopman_core.series.observations import Observations, Query

FEW_COMPONENTS, MOST_COMPONENTS = 128, 1000  # the least and most that are taken as one group
SECONDS_PER_ENTRY = 3e-6


@dataclass(frozen=True)
class Transform:
    """Orthonormal, on (draw, component axis, *cosine axes) arrays."""

    components: np.ndarray
    cosines: tuple[np.ndarray | None, ...]

    def __call__(self, array: np.ndarray, inverse: bool = False) -> np.ndarray:
        for axis, matrix in enumerate((self.components, *self.cosines), start=1):
            if matrix is None:
                array = (fft.idct if inverse else fft.dct)(array, axis=axis, norm="ortho")
                continue
            matrix = matrix.T if inverse else matrix
            if axis == array.ndim - 1:
                array = (array.reshape(-1, len(matrix)) @ matrix.T).reshape(array.shape)
            else:
                stacked = array.reshape(-1, len(matrix), np.prod(array.shape[axis + 1 :]))
                array = (matrix @ stacked).reshape(array.shape)
        return array


def complete(
    start: np.ndarray, missing: np.ndarray, time_first: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The conditional mean and a sampled variance of an array whose `missing` entries hold a first guess.

    Axis 0 gets the components. Time is axis 0 if `time_first`, else axis 1. Means over time are free.
    """
    time_axis = 1 if time_first else 2
    mean = start[None].astype(np.float32)
    draws = int(np.clip(100_000 // start.size, 1, 4))
    cosines = tuple(
        fft.dct(np.eye(n, dtype=np.float32), axis=0, norm="ortho") if n <= 256 else None
        for n in start.shape[1:]
    )
    deviations = np.zeros((draws, *start.shape), np.float32)
    variance = np.zeros(start.shape)
    rounds = 10 if start.size < 100_000 else 5
    for done in range(rounds):
        samples = mean + deviations
        samples -= samples.mean(axis=time_axis, keepdims=True)
        transform = Transform(_components(samples, time_first), cosines)
        power = np.mean(transform(samples) ** 2, axis=0)
        precision = np.zeros_like(power)
        varying = np.s_[1:] if time_first else np.s_[:, 1:]
        precision[varying] = 1 / _smooth_spectrum(power[varying])
        steps = 40 if done == rounds - 1 else 12
        mean += _solve(transform, precision, missing, -transform(precision * transform(mean), True), steps)
        if done < rounds - 1:
            noise = np.sqrt(precision) * rng.standard_normal(deviations.shape, np.float32)
            deviations = _solve(transform, precision, missing, transform(noise, True), steps)
            variance += (np.mean(deviations**2, axis=0) - variance) / max(done - rounds // 3, 1)
    return mean[0], variance


def _components(samples: np.ndarray, constant_first: bool) -> np.ndarray:
    """Principal directions along axis 1, as rows, strongest first."""
    rows = np.moveaxis(samples, 1, 0).reshape(samples.shape[1], -1)
    gram = (rows @ rows.T).astype(float)
    return np.linalg.eigh(gram + constant_first * np.trace(gram))[1].T[::-1].astype(np.float32)


def _hats(length: int, spacing: float, growth: float) -> sparse.csr_array:
    """(position, knot) linear interpolation weights, on knots that spread out geometrically."""
    knots = [0.0]
    while knots[-1] < max(length - 1, 1):
        knots.append(knots[-1] + max(spacing, int(growth * knots[-1])))
    count = max(len(knots) - 1, 2)
    place = np.interp(np.arange(length), [*knots[: count - 1], max(length - 1, 1)], np.arange(count))
    low = np.minimum(place.astype(int), count - 2)
    rows = np.tile(np.arange(length), 2)
    return sparse.csr_array((np.r_[low + 1 - place, place - low], (rows, np.r_[low, low + 1])))


def _along(matrix: sparse.csr_array, array: np.ndarray, axis: int) -> np.ndarray:
    moved = np.moveaxis(array, axis, 0)
    return np.moveaxis((matrix @ moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:]), 0, axis)


def _smooth_spectrum(power: np.ndarray) -> np.ndarray:
    """Average over bands that widen with frequency and with component number, then interpolate the logs."""
    samples = power[0].size
    growth = 0.3 if power.ndim > 2 else min(0.3, 8 / np.sqrt(samples))
    hats = [
        _hats(len(power), 1, 0.6),
        *(_hats(n, 4 if power.ndim == 2 else 2, growth) for n in power.shape[1:]),
    ]
    # The weakest sample components are too weak, the more so the fewer samples each axis has.
    shrinkage = len(power) / (len(power) + samples)
    for axis, hat in enumerate(hats):
        power = _along(sparse.diags_array(1 / np.maximum(hat.sum(axis=0), 1e-9)) @ hat.T, power, axis)
    power = (1 - shrinkage) * power + shrinkage * np.median(power, axis=0)
    logs = np.log(power + 1e-9 * power.max() + 1e-20)
    for axis, hat in enumerate(hats):
        logs = _along(hat, logs, axis)
    return np.exp(logs)


def _solve(
    transform: Transform, precision: np.ndarray, missing: np.ndarray, right: np.ndarray, steps: int
) -> np.ndarray:
    """Conjugate gradients on the missing entries' block of the precision matrix."""

    def times_precision(flat: np.ndarray) -> np.ndarray:
        return (transform(precision * transform(flat.reshape(right.shape)), True) * missing).ravel()

    matrix = LinearOperator((right.size, right.size), times_precision, dtype=right.dtype)
    return cg(matrix, (right * missing).ravel(), rtol=1e-3, maxiter=steps)[0].reshape(right.shape)


def extend_over(maps: np.ndarray, land: np.ndarray) -> np.ndarray:
    """(time, *space) maps continued smoothly over `land`, where a jump would spoil the spectrum."""
    if not land.any():
        return maps
    nearest = ndimage.distance_transform_edt(land, return_distances=False, return_indices=True)
    extended = maps[(slice(None), *nearest)]
    for _ in range(3):
        extended = np.where(land, ndimage.uniform_filter(extended, (1, *(3,) * land.ndim)), maps)
    return extended


def _groups(numbers: np.ndarray, most: int = MOST_COMPONENTS) -> list[np.ndarray]:
    return np.array_split(numbers, -(-len(numbers) // most))


@dataclass(frozen=True)
class SensorSpectra(Formula):
    """Skewed data, such as counts, go in as the square roots of the heights above each sensor's least."""

    name = "sensor spectra"

    def cost(self, given: Observations, query: Query) -> float:
        # The components of many sensors cannot be learned from a few times.
        applies = given.has_holes and len(given) >= max(16, len(given.live) / 25)
        applies = applies and (given.on_grid or given.present[query.rows[0]])
        return SECONDS_PER_ENTRY * len(given.live) * given.slots[-1] if applies else np.inf

    def predict(self, given: Observations, query: Query) -> Prediction:
        is_skewed = np.einsum("ts,ts,ts->", *[given.zeroed] * 3) > 0.5 * np.vdot(given.zeroed, given.zeroed)
        slots, rng = given.slots, np.random.default_rng(0)
        mean, variance = np.zeros((2, *given.values.shape), np.float32)
        for columns in _groups(given.live):
            guess, floor = (
                given.shared(first_guess)[0][:, columns],
                np.nanmin(given.values[:, columns], axis=0),
            )
            if is_skewed:
                guess = np.sqrt(np.maximum(guess - floor, 0))
            start = np.array([np.interp(np.arange(slots[-1] + 1), slots, column) for column in guess.T])
            missing = np.ascontiguousarray(given.on_slots(given.missing[:, columns], True).T)
            centre, spread = (matrix[:, slots].T for matrix in complete(start, missing, False, rng))
            if is_skewed:
                centre, spread = floor + centre**2 + spread, spread * (4 * centre**2 + 2 * spread)
            mean[:, columns], variance[:, columns] = centre, spread
        return Prediction(mean[query], variance[query])


@dataclass(frozen=True)
class MapSpectra(Formula):
    name = "map spectra"

    def cost(self, given: Observations, query: Query) -> float:
        # The components of many times cannot be learned from a few sensors.
        applies = len(given) >= 4 and len(given.live) >= max(32, min(len(given), MOST_COMPONENTS) / 12)
        return SECONDS_PER_ENTRY * given.values.size if applies else np.inf

    def predict(self, given: Observations, query: Query) -> Prediction:
        (mean, variance), rng = (
            (matrix.copy() for matrix in given.shared(first_guess)),
            np.random.default_rng(0),
        )
        for field in given.fields:
            own, shape = field.columns, (-1, *field.shape)
            if not given.missing[:, own].any() or min(field.shape) <= 2:
                continue
            # Components beyond the number of cells are empty, and their cost is cubic.
            most = int(np.clip(np.prod(field.shape), FEW_COMPONENTS, MOST_COMPONENTS))
            for rows in _groups(np.arange(len(given)), most):
                start = extend_over(
                    mean[rows, own].reshape(shape), given.counts[own].reshape(field.shape) == 0
                )
                found = complete(start, ~given.observed[rows, own].reshape(shape), True, rng)
                mean[rows, own], variance[rows, own] = (matrix.reshape(len(rows), -1) for matrix in found)
        return Prediction(mean[query], variance[query])
