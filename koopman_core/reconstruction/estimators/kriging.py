"""A continuous spectrum: each band of principal components is kriged in time under its own covariance."""

from collections.abc import Iterator

import numpy as np

from koopman_core.methods.states import States, run_edges
from koopman_core.numerics.gram import principal_axes
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments, by_run
from koopman_core.reconstruction.estimators.covariance import Window, fit_mixture

BAND_EDGES = (0, 1, 2, 4, 6, 10, 16, 32)
WHOLE_RUN = 320  # a run of up to this many snapshots is solved at once
TRAINING_WINDOW, TRAINING_WINDOWS = 200, 3
NEIGHBOURS, SERVED = 40, 48  # a window of a long run has this many snapshots on each side of those it serves


def as_real(values: np.ndarray) -> np.ndarray:
    """Complex columns as pairs of real ones; `.view(complex)` undoes it."""
    return np.ascontiguousarray(values).view(float)


def unit_scores(states: States) -> np.ndarray:
    """Real principal components of the fluctuation, with a total energy of 1."""
    centred = as_real(states.values - states.values.mean(axis=0))
    return centred @ principal_axes(centred) / np.linalg.norm(centred)


def kriging_estimator(states: States, banded: bool = True, cycles: tuple[float, ...] = ()) -> Estimator:
    """With `banded` off, all components share one covariance, which a short record estimates better."""
    centred = as_real(states.values - states.values.mean(axis=0))
    axes = principal_axes(centred)
    scores = centred @ axes
    variances = (scores**2).mean(axis=0)
    rank = max(int((variances > 1e-26 * variances.max()).sum()), 1)
    axes, scores, variances = axes[:, :rank], scores[:, :rank], variances[:rank] + np.finfo(float).tiny
    edges = [edge for edge in BAND_EDGES if edge < rank] if banded else [0]
    bands = tuple(slice(*pair) for pair in zip(edges, [*edges[1:], rank], strict=True))
    energy = np.array([variances[band].sum() for band in bands])
    scores = scores / np.sqrt(np.repeat(energy, np.diff([*edges, rank])))
    counts = np.array([1 / np.sum((variances[band] / variances[band].sum()) ** 2) for band in bands])
    mixture = fit_mixture(_training_windows(states, scores), bands, counts, cycles)

    def predict(known: States, wanted: Moments) -> Estimate:
        mean = known.values.mean(axis=0)
        given, own_axes = as_real(known.values - mean) @ axes, axes
        if banded and len(known) < min(len(states), 20 * rank):
            # Components found with the hidden snapshots would carry a part of them into the estimate.
            turn = principal_axes(given)
            given, own_axes = given @ turn, axes @ turn
        filled, variance = np.empty((len(wanted.steps), given.shape[1])), np.empty(len(wanted.steps))
        prior = mixture.weights.sum(axis=1)[:, None]
        for rows, asked in neighbourhoods(known, wanted):
            times = known.steps[rows]
            cross = mixture.matrices(times, wanted.steps[asked])
            weights = np.linalg.solve(mixture.with_jitter(mixture.matrices(times, times)), cross)
            for band, band_weights in zip(bands, weights, strict=True):
                filled[asked, band] = band_weights.T @ given[rows, band]
            variance[asked] = energy @ np.maximum(prior - (weights * cross).sum(axis=1), 1e-13 * prior)
        return Estimate(mean + (filled @ own_axes.T).view(known.values.dtype), variance)

    return Estimator("kriging" if banded else "pooled kriging", predict)


def neighbourhoods(known: States, wanted: Moments) -> Iterator[tuple[slice, np.ndarray]]:
    """Known rows, and the wanted moments that they serve, in pieces small enough to solve."""
    for rows, asked in by_run(known, wanted):
        groups = [(rows, asked)]
        if rows.stop - rows.start > WHOLE_RUN:
            position = rows.start + np.searchsorted(known.steps[rows], wanted.steps[asked])
            cuts = np.flatnonzero(np.diff(position // SERVED)) + 1
            groups = [
                (slice(max(at[0] - NEIGHBOURS, rows.start), min(at[-1] + NEIGHBOURS, rows.stop)), part)
                for at, part in zip(np.split(position, cuts), np.split(asked, cuts), strict=True)
            ]
        for near, served in groups:
            yield from ((near, served[start : start + 2000]) for start in range(0, len(served), 2000))


def _training_windows(states: States, scores: np.ndarray) -> list[Window]:
    edges = run_edges(states.run)
    pieces = []
    for start, stop in zip(edges[:-1], edges[1:], strict=True):
        count = 1 if stop - start <= WHOLE_RUN else -(-(stop - start) // TRAINING_WINDOW)
        pieces += [rows for rows in np.array_split(np.arange(start, stop), count) if len(rows) > 1]
    size = max(map(len, pieces))
    wanted = min(len(pieces), int(np.clip(TRAINING_WINDOWS * (TRAINING_WINDOW / size) ** 2, 2, 40)))
    chosen = (pieces[index] for index in np.linspace(0, len(pieces) - 1, wanted).round().astype(int))
    return [(states.steps[rows] - states.steps[rows[0]], scores[rows]) for rows in chosen]
