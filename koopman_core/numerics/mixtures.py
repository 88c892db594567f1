"""Covariances in time as mixtures of simple terms, with weights by maximum likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from koopman_core.numerics.gaussian import correlation

Window = tuple[np.ndarray, np.ndarray]  # times (n,) and real series (n, column)

JITTER = 1e-13  # of the variance; keeps the smoothest covariances invertible
MOST_TONES = 4
TABLED_LAGS = 4096


@dataclass(frozen=True)
class Term:
    """envelope(lag / length) * cos(angle * lag)."""

    envelope: str
    length: float = np.inf
    angle: float = 0.0

    def __call__(self, lags: np.ndarray) -> np.ndarray:
        if self.envelope == "noise":
            return (lags == 0).astype(float)
        shape = correlation(self.envelope, lags / self.length)
        return shape * np.cos(self.angle * lags) if self.angle else shape


@dataclass(frozen=True)
class Mixture:
    """One covariance for each band of columns: `weights[band] @ terms`."""

    terms: tuple[Term, ...]
    weights: np.ndarray

    @cached_property
    def _by_lag(self) -> np.ndarray:
        return self.weights @ [term(np.arange(float(TABLED_LAGS))) for term in self.terms]

    def pruned(self) -> "Mixture":
        """Without the terms that are lost in the jitter."""
        used = (self.weights > 1e-3 * JITTER * self.weights.sum(axis=1, keepdims=True)).any(axis=0)
        return Mixture(tuple(self.terms[index] for index in np.flatnonzero(used)), self.weights[:, used])

    def matrices(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(band, first, second) covariances."""
        lags = np.abs(first[:, None] - second)
        whole = lags.astype(int)
        if whole.max() < TABLED_LAGS and np.array_equal(whole, lags):
            return np.take(self._by_lag, whole, axis=1)
        return np.tensordot(self.weights, [term(lags) for term in self.terms], 1)

    def with_jitter(self, matrices: np.ndarray) -> np.ndarray:
        size = matrices.shape[-1]
        matrices[:, np.arange(size), np.arange(size)] += JITTER * self.weights.sum(axis=1)[:, None]
        return matrices


def fit_mixture(
    windows: list[Window], edges: np.ndarray, counts: np.ndarray, cycles: tuple[float, ...] = ()
) -> Mixture:
    """Broad terms at every time scale, then the tones that the likelihood clearly asks for.

    Bands of columns lie between `edges`. Each has a total variance of 1, and `counts` independent series.
    `cycles` are periods that are expected, and so need not be found.
    """
    bands = [slice(*pair) for pair in zip(edges[:-1], edges[1:], strict=True)]
    spacing = float(np.median(np.concatenate([np.diff(times) for times, _ in windows])))
    span = max(np.ptp(times) for times, _ in windows)
    lengths = np.geomspace(0.6 * spacing, span, max(int(np.log(span / spacing) / np.log(1.6)), 1) + 2)
    terms = [Term("noise"), Term("gaussian")]
    terms += [Term("gaussian", length) for length in lengths]
    terms += [Term(envelope, length) for envelope in ("matern 1/2", "matern 3/2") for length in lengths[2::3]]
    terms += [
        term for cycle in cycles if 2 < cycle < span / 1.5 for term in _tone_terms(2 * np.pi / cycle, span)
    ]
    mixture = _reweighted(
        Mixture(tuple(terms), np.full((len(bands), len(terms)), 1 / len(terms))), windows, bands, 25
    )
    for _ in range(MOST_TONES):
        tones = _strongest_tones(mixture, windows, bands, counts, spacing, span)
        if not tones:
            break
        # Weights never recover from zero, and the new tones change what the old terms must explain.
        noise = mixture.weights[:, :1]
        start = np.hstack(
            [mixture.weights + 1e-3 * noise, np.full((len(bands), len(tones)), 0.1 / len(tones))]
        )
        mixture = _reweighted(Mixture(mixture.terms + tones, start), windows, bands, 12)
    return mixture.pruned()


def _reweighted(mixture: Mixture, windows: list[Window], bands: list[slice], iterations: int) -> Mixture:
    """MacKay's fixed point: each weight is multiplied by the variance seen over the variance expected."""
    # On a grid the lags are few, so sums over a matrix are taken for each lag before they meet the terms.
    lags = [np.unique(np.abs(times[:, None] - times), return_inverse=True) for times, _ in windows]
    tables = [np.array([term(distinct) for term in mixture.terms]) for distinct, _ in lags]
    for _ in range(iterations):
        seen, expected = np.zeros((2, *mixture.weights.shape))
        for table, (_, index), (_, series) in zip(tables, lags, windows, strict=True):
            inverses = np.linalg.inv(mixture.with_jitter(np.take(mixture.weights @ table, index, axis=1)))
            for number, (inverse, band) in enumerate(zip(inverses, bands, strict=True)):
                solved = inverse @ series[:, band]
                seen[number] += table @ np.bincount(index.ravel(), (solved @ solved.T).ravel())
                expected[number] += table @ np.bincount(index.ravel(), inverse.ravel())
        ratio = np.where((seen > 0) & (expected > 0), seen / np.where(expected > 0, expected, 1), 1)
        weights = mixture.weights * ratio.clip(0.03, 4)
        mixture = replace(mixture, weights=weights.clip(1e-30, 1e3))
    return mixture


def _strongest_tones(
    mixture: Mixture,
    windows: list[Window],
    bands: list[slice],
    counts: np.ndarray,
    spacing: float,
    span: float,
) -> tuple[Term, ...]:
    """The base frequency whose line, with its harmonics, would add most likelihood, unless noise could."""
    angles = np.linspace(0, np.pi / min(spacing, 1.5), int(np.clip(4 * span / min(spacing, 1.5), 8, 2000)))
    seen, expected = np.zeros((2, len(bands), len(angles)))
    for times, series in windows:
        tones = np.hstack([np.cos(np.outer(times, angles)), np.sin(np.outer(times, angles))])
        inverses = np.linalg.inv(mixture.with_jitter(mixture.matrices(times, times)))
        for index, (inverse, band) in enumerate(zip(inverses, bands, strict=True)):
            solved = inverse @ tones
            seen[index] += ((series[:, band].T @ solved) ** 2).sum(axis=0).reshape(2, -1).sum(axis=0)
            expected[index] += (tones * solved).sum(axis=0).reshape(2, -1).sum(axis=0)
    excess = np.maximum(seen / np.maximum(expected, 1e-300), 1)
    gain = len(windows) * np.minimum(counts, 4) @ (excess - 1 - np.log(excess))
    gain[angles * span < 3 * np.pi] = 0
    taken = np.array([term.angle for term in mixture.terms])
    gain[(np.abs(angles[:, None] - taken) * span < np.pi).any(axis=1)] = 0
    peak = gain.argmax()
    if gain[peak] < np.log(len(angles)) + 0.3 * len(counts):
        return ()
    return _tone_terms(angles[peak], span)


def _tone_terms(angle: float, span: float) -> tuple[Term, ...]:
    """Sharp lines at the first harmonics, and broader ones for a cycle that drifts."""
    lines = [
        Term("gaussian", np.inf, order * angle) for order in (1, 2, 3, 4) if order * angle <= 1.01 * np.pi
    ]
    lines += [Term("gaussian", span / 2, order * angle) for order in (1, 2) if order * angle <= np.pi]
    return (*lines, Term("gaussian", min(span / 5, 4 * np.pi / angle), angle))
