"""Masked low rank by variational Bayes: values ~ basis @ loadings.T, the basis's first column all ones.

Each mode's loadings have their own prior variance, which falls to zero for modes that the data do not
support (Ilin and Raiko 2010). Given the basis, each sensor is fitted alone, so it serves any tile.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from koopman_core.methods.interpolation import Polynomial
from koopman_core.numerics.gram import leading_span
from koopman_core.selection.estimator import Formula, Prediction
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query

NOISE_FLOOR = 1e-13
MOST_SENSORS, MOST_MODES = 1500, 40
CHUNK_ENTRIES = 2**20
TIMES_AT_ONCE = 1024
# Entries in the modes' covariances, which limit the rank of a long record.
MOST_MOMENTS = 5_000_000


@dataclass(frozen=True)
class TimeBasis:
    """`modes` (time, 1 + rank), their posterior covariance (time, 1 + rank, 1 + rank), and the priors."""

    modes: np.ndarray
    covariance: np.ndarray
    variances: np.ndarray
    noise: float

    @property
    def rank(self) -> int:
        return len(self.variances)

    @cached_property
    def moments(self) -> np.ndarray:
        return _packed_moments(self.modes, self.covariance)

    def normal_matrices(self, weights: np.ndarray) -> np.ndarray:
        """(sensor, 1 + rank, 1 + rank) for a (time, sensor) mask of ones and zeros."""
        normal = _unpacked(weights.T @ self.moments, self.rank + 1)
        np.einsum("skk->sk", normal)[:] += self.noise / np.concatenate([[1e4], self.variances])
        return normal

    def project(self, data: Observations) -> np.ndarray:
        """The low-rank part of the record, at every entry."""
        fitted = np.empty_like(data.values)
        for start in range(0, fitted.shape[1], self._chunk):
            columns = slice(start, start + self._chunk)
            normal = self.normal_matrices(data.observed[:, columns].astype(float))
            loadings = np.linalg.solve(normal, (data.zeroed[:, columns].T @ self.modes)[..., None])
            fitted[:, columns] = self.modes @ loadings[..., 0].T
        return fitted

    @cached_property
    def time_variance(self) -> np.ndarray:
        """What the doubt about the modes adds to the variance of a typical sensor, at each time."""
        return np.einsum("tkk->tk", self.covariance)[:, 1:] @ self.variances

    def uncertainty(self, data: Observations, query: Query) -> np.ndarray:
        """The variance at some entries. The loadings' part only counts at sensors with few observations."""
        variance = (self.noise + self.time_variance)[query.rows]
        scarce = (data.counts > 0) & (data.counts < 0.5 * len(self.modes))
        if scarce.any():
            extra = np.zeros(data.values.shape, np.float32)
            for columns in np.array_split(np.flatnonzero(scarce), scarce.sum() // self._chunk + 1):
                inverse = np.linalg.inv(self.normal_matrices(data.observed[:, columns].astype(float)))
                first, second = np.triu_indices(self.rank + 1)
                extra[:, columns] = self.moments @ (inverse[:, first, second] * (1 + (first < second))).T
            variance += self.noise * np.maximum(extra[query], 0)
        return variance

    @property
    def _chunk(self) -> int:
        return max(CHUNK_ENTRIES // max(len(self.modes), (self.rank + 1) ** 2), 1)


def time_basis(record: Observations) -> TimeBasis:
    """Add modes from the remainder, a few at a time, for as long as they survive."""
    rng = np.random.default_rng(0)
    values = record.values if record.others is None else np.hstack([record.values, record.others])
    values = values[:, ~np.isnan(values).all(axis=0)]
    if values.shape[1] > MOST_SENSORS:
        values = values[:, rng.choice(values.shape[1], MOST_SENSORS, replace=False)]
    weights = (~np.isnan(values)).astype(float)
    data = np.nan_to_num(values, copy=False)
    times, sensors = data.shape
    most_modes = min(MOST_MODES, min(times, sensors) * 2 // 3, int(np.sqrt(MOST_MOMENTS / times)))
    basis = TimeBasis(np.ones((times, 1)), np.zeros((times, 1, 1)), np.zeros(0), 1.0)
    remainder = data
    for _ in range(8):
        before = basis.rank
        added = min(max(before, 4), most_modes - before)
        if added <= 0 or np.mean(remainder**2) < NOISE_FLOOR:
            break
        basis = _extended(basis, remainder / weights.mean(), added, rng)
        for _ in range(4):
            basis, remainder = _sweep(basis, data, weights)
        if basis.rank <= before + added // 2:
            break
    error = np.vdot(remainder, remainder)
    for _ in range(int(np.clip(3e7 / data.size, 8, 150))):
        basis, remainder = _sweep(basis, data, weights)
        error, previous = np.vdot(remainder, remainder), error
        if abs(error - previous) <= 0.005 * previous:
            break
    return _bridged(basis, record)


def _bridged(basis: TimeBasis, record: Observations) -> TimeBasis:
    """At times with too few observations to fix the modes, their interpolation in time is the prior."""
    weak = basis.time_variance > 20 * np.median(basis.time_variance[record.present])
    if not weak.any():
        return basis
    modes, covariance = basis.modes.copy(), basis.covariance.copy()
    known = Observations(np.where(weak[:, None], np.nan, modes[:, 1:]), record.steps, record.run)
    guess = Polynomial().predict(known, Query.where(~known.observed))
    prior, doubt = (np.reshape(part, (-1, basis.rank, 1)) for part in np.array(guess))
    doubt = np.clip(doubt, NOISE_FLOOR, 1)
    # The unit prior that the modes were fitted under is swapped for the new one.
    precision = np.linalg.inv(covariance[weak, 1:, 1:])
    covariance[weak, 1:, 1:] = np.linalg.inv(precision + np.eye(basis.rank) * (1 / doubt - 1))
    modes[weak, 1:] = (covariance[weak, 1:, 1:] @ (precision @ modes[weak, 1:, None] + prior / doubt))[..., 0]
    return TimeBasis(modes, covariance, basis.variances, basis.noise)


def _packed_moments(means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The upper triangle of E[z z^T], for each z with these means and covariances."""
    return np.hstack([covariance[:, k, k:] + means[:, k, None] * means[:, k:] for k in range(means.shape[1])])


def _unpacked(triangles: np.ndarray, size: int) -> np.ndarray:
    places = np.zeros((size, size), int)
    places[np.triu_indices(size)] = np.arange(triangles.shape[1])
    return triangles.take(np.maximum(places, places.T), axis=1)


def _extended(basis: TimeBasis, remainder: np.ndarray, added: int, rng: np.random.Generator) -> TimeBasis:
    start = remainder @ rng.standard_normal((remainder.shape[1], added + 4))
    span = leading_span(lambda span: remainder @ (remainder.T @ span), start)
    left, singular, _ = np.linalg.svd(span.T @ remainder, full_matrices=False)
    variances = singular[:added] ** 2 / remainder.size + NOISE_FLOOR
    return TimeBasis(
        np.hstack([basis.modes, span @ left[:, :added] * np.sqrt(len(span))]),
        np.pad(basis.covariance, ((0, 0), (0, added), (0, added))),
        np.concatenate([basis.variances, variances]),
        # Starting from too little noise is harmless; too much would switch real modes off.
        max(0.1 * float(np.mean(remainder**2)), NOISE_FLOOR),
    )


def _sweep(basis: TimeBasis, data: np.ndarray, weights: np.ndarray) -> tuple[TimeBasis, np.ndarray]:
    """Update the loadings, the modes, the noise and the priors. Also returns the masked remainder."""
    times, sensors = data.shape
    inverse = np.linalg.inv(basis.normal_matrices(weights))
    loadings = (inverse @ (data.T @ basis.modes)[..., None])[..., 0]
    spread = basis.noise * inverse
    packed, pull = _packed_moments(loadings, spread), data @ loadings[:, 1:]
    modes = np.empty((times, basis.rank))
    padded = np.zeros_like(basis.covariance)
    covariance = padded[:, 1:, 1:]
    chunks = [slice(start, start + TIMES_AT_ONCE) for start in range(0, times, TIMES_AT_ONCE)]
    for rows in chunks:
        moments = _unpacked(weights[rows] @ packed, basis.rank + 1)
        inverse = np.linalg.inv(moments[:, 1:, 1:] + basis.noise * np.eye(basis.rank))
        modes[rows] = (inverse @ (pull[rows] - moments[:, 1:, 0])[..., None])[..., 0]
        covariance[rows] = basis.noise * inverse
    remainder = data - loadings[:, 0]
    remainder -= modes @ loadings[:, 1:].T
    remainder *= weights

    # Each fitted number costs a degree of freedom, less the share of it that its prior decides.
    spread = spread[:, 1:, 1:].sum(axis=0)
    fitted = (times + sensors) * basis.rank + sensors
    fitted -= np.einsum("tkk->", covariance) + np.sum(np.diag(spread) / basis.variances)
    noise = np.vdot(remainder, remainder) / max(weights.sum() - fitted, 0.2 * weights.sum())

    # Whitening the modes and decorrelating the loadings changes no value, but converges far sooner.
    modes -= modes.mean(axis=0)
    root = np.linalg.cholesky((modes.T @ modes + covariance.sum(axis=0)) / times)
    loadings = loadings[:, 1:] @ root
    variances, turn = np.linalg.eigh((loadings.T @ loadings + root.T @ spread @ root) / sensors)
    alive = np.mean((loadings @ turn) ** 2, axis=0) > 0.15 * variances + NOISE_FLOOR
    change = np.linalg.solve(root.T, turn[:, alive])
    size = change.shape[1] + 1
    for rows in chunks:
        padded[rows, 1:size, 1:size] = change.T @ covariance[rows] @ change
    updated = TimeBasis(
        np.hstack([np.ones((times, 1)), modes @ change]),
        padded[:, :size, :size],
        np.maximum(variances[alive], NOISE_FLOOR),
        max(float(noise), NOISE_FLOOR),
    )
    return updated, remainder


def low_rank(data: Observations) -> np.ndarray:
    return data.shared(time_basis).project(data)


def remainder_of(data: Observations) -> np.ndarray:
    """What the low-rank part leaves of the observed entries; 0 elsewhere."""
    return (data.zeroed - data.shared(low_rank)) * data.observed


@dataclass(frozen=True)
class LowRank(Formula):
    name = "low rank"
    is_posterior = True

    def cost(self, given: Observations, query: Query) -> float:
        return 1e-9 * given.values.size if given.has_holes and len(given.live) > 1 else np.inf

    def predict(self, given: Observations, query: Query) -> Prediction:
        return Prediction(given.shared(low_rank)[query], given.shared(time_basis).uncertainty(given, query))


def first_guess(data: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Every entry and its variance, cheaply, for the estimators that need somewhere to start."""
    values, variance, missing = data.zeroed.copy(), np.zeros_like(data.values), Query.where(data.missing)
    values[missing], variance[missing] = LowRank().predict(data, missing)
    values[missing] += Brackets(data, missing).linear(data.shared(remainder_of))
    return values, variance
