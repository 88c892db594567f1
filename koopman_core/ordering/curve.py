"""A polygon through a tour's stops, and where along it each snapshot lies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from koopman_core.numerics.kernels import squared_distances
from koopman_core.ordering.tour import Tour

BLOCK = 4096


@dataclass(frozen=True)
class Curve:
    tour: Tour
    points: np.ndarray
    nearest: np.ndarray  # (point, 2): the places in the tour of the two nearest stops
    positions: np.ndarray  # as shares of the polygon's length
    misses: np.ndarray  # from the polygon to each point

    @classmethod
    def along(cls, tour: Tour, points: np.ndarray, nearest_stops: np.ndarray) -> "Curve":
        """Project each point on the two links at its nearest stop. An open tour's end links go on."""
        nearest, count, lengths = np.argsort(tour.order)[nearest_stops], len(tour.order), tour.lengths
        links, low, high = nearest[:, :1] + np.array([-1, 0]), np.zeros(count), np.ones(count)
        if tour.closed:
            links %= count
        else:
            links, low[0], high[-2] = links.clip(0, count - 2), -np.inf, np.inf
        offsets, steps = points[:, None] - tour.stops[links], (tour.shifted(1) - tour.stops)[links]
        shares = (np.sum(offsets * steps, axis=2) / lengths[links] ** 2).clip(low[links], high[links])
        misses = offsets - shares[..., None] * steps
        best = np.arange(len(links)), np.sum(misses**2, axis=2).argmin(axis=1)
        arcs = (np.cumsum(lengths) - lengths)[links] + shares * lengths[links]
        return cls(tour, points, nearest, arcs[best] / lengths.sum(), misses[best])

    @cached_property
    def blur(self) -> np.ndarray:
        """For each point, how many places its scatter about the curve could carry it."""
        scatter = np.linalg.norm(self.misses, axis=1) / np.sqrt(self.points.shape[1] - 1)
        reach, line = scatter / self.tour.lengths.sum(), np.sort(self.positions)
        return (line.searchsorted(self.positions + reach) - line.searchsorted(self.positions - reach)) / 2

    @cached_property
    def reversible(self) -> int:
        """The most points in a stretch that might as well run backwards."""
        return self.tour.doubt(np.bincount(self.nearest[:, 0], minlength=len(self.tour.order)))


def two_nearest(points: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """For each point, the nearest of `stops` and the next."""
    found = []
    for start in range(0, len(points), BLOCK):
        squares = squared_distances(points[start : start + BLOCK], stops)
        first = squares.argmin(axis=1)
        squares[np.arange(len(first)), first] = np.inf
        found.append(np.column_stack([first, squares.argmin(axis=1)]))
    return np.concatenate(found)
