"""Algebra on the Hankel matrix of a record, which is only ever formed a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

ROUNDING = 1e-14  # singular values below this share of the largest carry no information
GRAM_LIMIT = 1e-5  # squaring blurs singular values below this share of the largest
CLIFF = 1e-5  # a drop by this factor, to near rounding, ends the signal
BLOCK_ENTRIES = 2**16
SMALL_WORK = 2e7  # rows * width**2 below which the most accurate route costs nothing
OVERSAMPLING, PROBES, WIDEST_SKETCH = 3, 2, 64


@dataclass(frozen=True)
class Hankel:
    """H[i] = values[starts[i] : starts[i] + delays].ravel(): a row per window, oldest sample first."""

    values: np.ndarray  # (time, sensor)
    delays: int
    starts: np.ndarray  # ascending; a jump separates two stretches

    @classmethod
    def of(cls, values: np.ndarray, delays: int) -> "Hankel":
        """Every window of one unbroken record, (time,) or (time, sensor)."""
        return cls(values.reshape(len(values), -1), delays, np.arange(len(values) - delays + 1))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts), self.delays * self.values.shape[1]

    def stretches(self) -> list[slice]:
        """Ranges of rows whose windows follow one another."""
        edges = [0, *(np.flatnonzero(np.diff(self.starts) != 1) + 1), len(self.starts)]
        return [slice(a, b) for a, b in zip(edges[:-1], edges[1:], strict=True)]

    def followed_rows(self, reach: int) -> list[np.ndarray | slice]:
        """The rows with `reach` more after them in their stretch, then those shifted by 1 to `reach`."""
        count = max(len(self.starts) - reach, 0)
        first = np.flatnonzero(self.starts[reach:] - self.starts[:count] == reach)
        if len(first) == count:
            return [slice(shift, shift + count) for shift in range(reach + 1)]
        return [first + shift for shift in range(reach + 1)]

    def rows(self, index: np.ndarray | slice) -> np.ndarray:
        return self._windows()[self.starts[index]]

    def spread_rows(self, count: int) -> np.ndarray:
        """Up to `count` row numbers, drawn at random so that they cannot fall in step with a period."""
        if count >= len(self.starts):
            return np.arange(len(self.starts))
        return np.sort(np.random.default_rng(0).choice(len(self.starts), count, replace=False))

    def blocks(self, height: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        height = max(height, BLOCK_ENTRIES // self.shape[1], 64)
        windows = self._windows()
        for first in range(0, len(self.starts), height):
            rows = slice(first, first + height)
            yield rows, windows[self.starts[rows]]

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """H @ matrix."""
        product = np.empty((len(self.starts), matrix.shape[1]), np.result_type(self.values, matrix))
        matrix = np.ascontiguousarray(matrix)
        for rows, block in self.blocks():
            np.matmul(block, matrix, out=product[rows])
        return product

    def filtered(self, weights: np.ndarray) -> np.ndarray:
        """H @ weights for one vector, as a correlation along time."""
        taps = weights.reshape(self.delays, -1).conj()
        return sum(map(np.correlate, self.values.T, taps.T))[self.starts]  # type: ignore[index]

    def gram(self) -> np.ndarray:
        """H* H exactly, from the autocorrelation at each lag and a correction for the stretches' ends.

        Block (i + 1, j + 1) is block (i, j) with each stretch's first term dropped and one more added.
        """
        sensors, width = self.values.shape[1], self.shape[1]
        count = self.starts[-1] + 1
        leading = np.zeros((sensors, count), self.values.dtype)
        leading[:, self.starts] = self.values[self.starts].conj().T
        gram = np.empty((width, width), self.values.dtype)
        gram[:sensors] = np.hstack([leading @ self.values[lag : lag + count] for lag in range(self.delays)])
        gram[:, :sensors] = gram[:sensors].conj().T
        edges = np.array([(rows.start, rows.stop - 1) for rows in self.stretches()])
        dropped, added = self.rows(edges[:, 0])[:, :-sensors], self.rows(edges[:, 1])[:, sensors:]
        change = added.conj().T @ added - dropped.conj().T @ dropped
        for row in range(sensors, width, sensors):
            above = slice(row - sensors, row)
            gram[row : row + sensors, sensors:] = gram[above, :-sensors] + change[above]
        return gram

    def _windows(self) -> np.ndarray:
        return sliding_window_view(self.values.ravel(), self.shape[1])[:: self.values.shape[1]]


@dataclass(frozen=True)
class HankelSVD:
    """H @ basis has orthogonal columns whose norms are `singular_values`. Those not listed are smaller."""

    hankel: Hankel
    singular_values: np.ndarray
    basis: np.ndarray  # (width, len(singular_values)), orthonormal columns
    route: str


def hankel_svd(hankel: Hankel, rank: int | None = None, floor: float = ROUNDING) -> HankelSVD:
    """The leading `rank` singular values, or all above `floor` of the largest, by the fastest safe route."""
    rows, width = hankel.shape
    if rows <= 2 * width or rows * width**2 < SMALL_WORK:
        return svd_by_qr(hankel)
    squared = svd_by_gram(hankel)
    shares = squared.singular_values / max(squared.singular_values[0], np.finfo(float).tiny)
    last = min(rank or width, width) - 1
    if shares[last] <= GRAM_LIMIT:
        return svd_by_sketch(hankel, rank, floor) or svd_by_qr(hankel)
    # The error of a vector grows as 1 / share**2. Where a gap follows, the sketch avoids that cheaply.
    if shares[last] < 1e-3 and last + 1 < width and shares[last + 1] < 1e-2 * shares[last]:
        return svd_by_sketch(hankel, rank, floor) or squared
    return squared


def spanned_rank(values: np.ndarray, level: float) -> int:
    """How many of the singular values are more than rounding, which is expected at `level`."""
    count = max(int(np.sum(values > level)), 1)
    # Data computed in many operations carries more rounding than its type does; it shows as a cliff.
    lower, upper = values[1:count], values[: count - 1]
    cliffs = (lower < CLIFF * upper) & (lower < max(30 * level, 1e-11 * values[0]))
    return int(cliffs.argmax()) + 1 if cliffs.any() else count


def svd_by_gram(hankel: Hankel) -> HankelSVD:
    """The autocorrelation route, in time proportional to rows * width."""
    energies, basis = np.linalg.eigh(hankel.gram())
    return HankelSVD(hankel, np.sqrt(np.maximum(energies[::-1], 0)), basis[:, ::-1], "autocorrelation")


def svd_by_qr(hankel: Hankel) -> HankelSVD:
    """Accurate to rounding, in time proportional to rows * width**2."""
    triangle = np.empty((0, hankel.shape[1]), hankel.values.dtype)
    for _, block in hankel.blocks(8 * hankel.shape[1]):
        triangle = np.asarray(np.linalg.qr(np.concatenate([triangle, block]), mode="r"))
    _, values, right = np.linalg.svd(triangle, full_matrices=False)
    return HankelSVD(hankel, values, right.conj().T, "blocked QR")


def svd_by_sketch(hankel: Hankel, rank: int | None, floor: float = ROUNDING) -> HankelSVD | None:
    """The SVD within the leading directions of a sample of windows; None if that leaves out too much.

    Random probes of the other directions meet every window, so a rare event that the sample missed shows.
    """
    width = hankel.shape[1]
    sample = hankel.rows(hankel.spread_rows(max(4 * width, 800)))
    _, sampled, right = np.linalg.svd(np.linalg.qr(sample, mode="r"))
    resolved = spanned_rank(sampled, floor * sampled[0])
    kept = min(min(rank or width, resolved) + OVERSAMPLING, width)
    if kept > WIDEST_SKETCH:
        return None
    directions = right.conj().T
    mixing = np.random.default_rng(0).standard_normal((width - kept, PROBES)) / np.sqrt(PROBES)
    probes = directions[:, kept:] @ mixing
    columns = np.ascontiguousarray(np.hstack([directions[:, :kept], probes]))
    products = (block @ columns for _, block in hankel.blocks())
    gram = np.sum([product.conj().T @ product for product in products], axis=0)
    discarded = np.sqrt(np.trace(gram[kept:, kept:]).real)

    # The columns are nearly orthogonal already, so once scaled their Gram matrix loses nothing.
    norms = np.maximum(np.sqrt(gram.diagonal()[:kept].real), np.finfo(float).tiny ** 0.25)
    energies, vectors = np.linalg.eigh(gram[:kept, :kept] / np.outer(norms, norms))
    if energies[0] < 1e-6:
        return None
    _, values, rotation = np.linalg.svd(np.sqrt(energies)[:, None] * vectors.conj().T * norms)
    smallest_wanted = values[rank - 1] if rank is not None and rank <= kept else 0.0
    level = floor * values[0]
    past_cliff = (
        kept
        > resolved
        == spanned_rank(np.append(values[:resolved], max(discarded, values[resolved:].max(initial=0))), level)
    )
    if discarded > max(0.01 * smallest_wanted, level) and not past_cliff:
        return None
    return HankelSVD(hankel, values, directions[:, :kept] @ rotation.conj().T, "sketch")


def oriented(basis: np.ndarray, delays: int) -> np.ndarray:
    """Fix the free phase of each column: it is positive at the newest delay, as Legendre polynomials are."""
    newest = basis[-(len(basis) // delays) :]
    strongest = newest[np.abs(newest).argmax(axis=0), np.arange(basis.shape[1])]
    return basis * np.where(strongest == 0, 1, np.sign(strongest).conj())


def autocorrelation(values: np.ndarray, lags: int) -> np.ndarray:
    """The mean over t of conj(x[t]) . x[t + lag], for lag below `lags`, of (time, sensor) values."""
    count = len(values)
    power = np.abs(np.fft.fft(values, 1 << (count + lags).bit_length(), axis=0)) ** 2
    sums = np.fft.ifft(power.sum(axis=1))[:lags]
    return (sums if np.iscomplexobj(values) else sums.real) / (count - np.arange(lags))


def taylor_autocorrelation(mean_squares: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """C(s) = sum (-1)^n s^2n <(x^(n))^2> / (2n)!, from the derivatives' mean squares. Short lags only."""
    orders = np.arange(1, len(mean_squares))
    factors = np.concatenate([[1.0], np.cumprod(-1.0 / (2 * orders * (2 * orders - 1)))])
    return np.polynomial.polynomial.polyval(lags**2, factors * mean_squares)
