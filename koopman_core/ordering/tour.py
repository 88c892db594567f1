"""The shortest smooth way through some points, and how much of it a rival nearly as good would turn round."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from koopman_core.numerics.kernels import distances

TURN_PENALTY = 2.0  # a link at right angles to the curve counts as e² times its length
CLEAR_MARGIN = 1.3  # a rival whose new links cost less than this times the old ones is not ruled out
NEIGHBOURS = 3  # the directions at a link's ends come from this many points on each side
MOST_REJOINS = 12
TINY = 1e-30


@dataclass(frozen=True)
class Tour:
    """Link k joins stop k to the next. An open tour's last link is absent, and costs nothing."""

    points: np.ndarray
    order: np.ndarray
    closed: bool

    @cached_property
    def stops(self) -> np.ndarray:
        return self.points[self.order]

    def shifted(self, places: int) -> np.ndarray:
        """For each stop, the one so many places on."""
        later = np.arange(len(self.order)) + places
        return self.stops.take(later, axis=0, mode="wrap" if self.closed else "clip")

    def places_between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        apart = np.abs(one - other)
        return np.minimum(apart, len(self.order) - apart) if self.closed else apart

    def heading(self, direction: int) -> np.ndarray:
        """The unit tangent at each stop, from the parabola through it and the two that lead up to it."""
        behind = self.shifted(-direction)
        near, far = self.stops - behind, behind - self.shifted(-2 * direction)
        length, before = (np.linalg.norm(step, axis=1, keepdims=True) for step in (near, far))
        return unit(unit(near) + (before > 0) * (unit(near) - unit(far)) * length / (length + before + TINY))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.shifted(1) - self.stops, axis=1)

    @cached_property
    def link_costs(self) -> np.ndarray:
        way = unit(self.heading(1) - np.roll(self.heading(-1), -1, axis=0))
        return _cost(self.lengths, np.sum(way * unit(self.shifted(1) - self.stops), axis=1))

    @cached_property
    def reversals(self) -> np.ndarray:
        """[i, j]: the cost of the two links made by reversing stops i to j, over that of the two broken."""
        count, stops = len(self.order), self.stops
        onward, back = (_rival_costs(stops, way) for way in map(self.heading, (1, -1)))
        entering, leaving = np.roll(onward, 1, axis=0), np.roll(back, -1, axis=1)
        entering[0] *= self.closed
        leaving[:, -1] *= self.closed
        ratios = (entering + leaving) / (np.roll(self.link_costs, 1)[:, None] + self.link_costs + TINY)
        span = np.arange(count) - np.arange(count)[:, None] + 1
        return np.where((span > 1) & (span < count - self.closed), ratios, np.inf)

    def doubt(self, weights: np.ndarray) -> int:
        """Of `weights` along the tour, the greatest sum over a stretch that might as well run backwards."""
        first, last = np.nonzero(self.reversals < CLEAR_MARGIN)
        total = np.append(0, np.cumsum(weights))
        inside = total[last + 1] - total[first]
        return int((np.minimum(inside, total[-1] - inside) if self.closed else inside).max(initial=0))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + TINY)


def _cost(lengths: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """An arc's chord is parallel to the mean of its end tangents. `cosines` say how nearly a link is."""
    return lengths * np.exp(TURN_PENALTY * (1 - cosines.clip(-1, 1)))


def _rival_costs(stops: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """The cost of linking any two stops, if the curve leaves each along its heading."""
    lengths, ahead = distances(stops), headings @ stops.T - np.sum(headings * stops, axis=1)[:, None]
    return _cost(lengths, (ahead + ahead.T) / (lengths * distances(headings) + TINY))


def shortest_order(points: np.ndarray) -> np.ndarray:
    """An open tour by distance alone: the greedy one, shortened by reversals (2-opt)."""
    lengths = np.pad(distances(points), (0, 1))  # one more stop, next to all others, stands for the open end
    order = np.append(len(points), _greedy(lengths[:-1, :-1]))
    improved = True
    while improved:
        improved = False
        for first in range(1, len(points)):
            lasts, afters = order[first:], np.append(order[first + 1 :], order[0])
            before, start = lengths[order[first - 1]], lengths[order[first]]
            gains = before[order[first]] + lengths[lasts, afters] - before[lasts] - start[afters]
            if gains.max() > 1e-12:
                stretch = slice(first, first + gains.argmax() + 1)
                order[stretch], improved = order[stretch][::-1], True
    return order[1:]


def _greedy(lengths: np.ndarray) -> list[int]:
    """Join the two chains whose ends are nearest, until one is left."""
    chains = {point: [point] for point in range(len(lengths))}  # by either end
    while True:
        ends = np.array(list(chains))
        rows, columns = np.triu_indices(len(ends), 1)
        nearest = np.argsort(lengths[ends[rows], ends[columns]])[: 4 * len(ends)]
        for one, other in zip(ends[rows[nearest]].tolist(), ends[columns[nearest]].tolist(), strict=True):
            if one in chains and other in chains and chains[one] is not chains[other]:
                left, right = chains.pop(one), chains.pop(other)
                joined = left[:: 1 if left[-1] == one else -1] + right[:: 1 if right[0] == other else -1]
                if len(joined) == len(lengths):
                    return joined
                chains[joined[0]] = chains[joined[-1]] = joined


def smoothed(tour: Tour) -> Tour:
    """Across a wide gap the nearest piece of a curve need not be the next, so let the directions decide."""
    count = len(tour.order)
    for _ in range(MOST_REJOINS):
        ratios = np.where(np.tri(count, k=NEIGHBOURS - 1, dtype=bool), np.inf, tour.reversals)
        first, last = np.unravel_index(ratios.argmin(), ratios.shape)
        order = tour.order.copy()
        order[first : last + 1] = order[first : last + 1][::-1]
        rival = Tour(tour.points, order, tour.closed)
        if ratios[first, last] >= 1 or rival.link_costs.sum() >= tour.link_costs.sum():
            break
        tour = rival
    return tour
