"""Whether points lie along a path, around a cycle, or on no curve that they single out."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.kernels import distances
from koopman_core.ordering.curve import Curve, two_nearest
from koopman_core.ordering.tour import NEIGHBOURS, Tour, shortest_order, smoothed, unit

FEWEST_STOPS, MOST_STOPS = 8, 800
FEWEST_MEANS_ON_PATH = 12  # fewer can be strung through any long cloud
COARSENING = 0.6
LOOSE_SHARE = 0.1  # of the points: how many may stray, and how many places they may be out
TOUCHING_SHARE = 0.01
UNLIKELY = 1e-4

CLOUD = "They form a cloud, as noise does: their nearest neighbours do not line up."
RIVALS = "Quite different sequences fit about as well: parts look alike, lie far apart, or are corrupt."
STRAIGHT = "Beyond their scatter they differ only in the strength of one pattern, which may rise and fall."
ROUGH = "The best sequence zigzags: the snapshots are too far apart, or too noisy, to trace a curve."
CROWDED = "Too many of them are the same to within their noise."
STRANDS = "They seem to pass along nearly the same track more than once."


def find_curve(points: np.ndarray) -> Curve | str:
    """The finest curve that principal coordinates support, or else why the finest was refused."""
    if points.shape[1] == 1:
        return STRAIGHT
    faults: list[str] = []
    for stops in _ever_fewer_stops(points):
        nearest = two_nearest(points, stops)
        tour = Tour(stops, shortest_order(stops), closed=False)
        ring = Curve.along(Tour(stops, tour.order, closed=True), points, nearest)
        if np.mean(_neighbours_apart(ring) > 1) > 2 * LOOSE_SHARE:
            faults.append(CLOUD)  # without the cost of a closer look
            continue
        tour = smoothed(tour)
        ring = Curve.along(Tour(stops, tour.order, closed=True), points, nearest)
        curve = Curve.along(smoothed(ring.tour) if _ends_meet(ring) else tour, points, nearest)
        fault = _fault(curve, are_means=bool(faults))
        if not fault:
            return curve
        faults.append(fault)
    return faults[0] if faults else CROWDED


def _ever_fewer_stops(points: np.ndarray) -> Iterator[np.ndarray]:
    """The points themselves, then the means of ever larger cells, which average their noise away."""
    sample = points[np.random.default_rng(0).permutation(len(points))[:MOST_STOPS]]
    spread = sample[farthest_points(sample, len(sample))]
    count = len(spread)
    if count >= FEWEST_STOPS:
        yield spread
    while count > FEWEST_STOPS:
        count = max(int(COARSENING * count), FEWEST_STOPS)
        stops = spread[:count]
        for _ in range(2):
            cells = np.unique(two_nearest(points, stops)[:, 0], return_inverse=True)[1]
            stops = np.column_stack([np.bincount(cells, column) for column in points.T])
            stops /= np.bincount(cells)[:, None]
        yield stops


def _neighbours_apart(curve: Curve) -> np.ndarray:
    """How many places lie between each point's two nearest stops: 1 on a thin curve."""
    return curve.tour.places_between(*curve.nearest.T)


def _ends_meet(ring: Curve) -> bool:
    """Whether the ends approach each other, and leave a gap no wider than chance or a fast stretch would."""
    stops, line = ring.tour.stops, np.sort(ring.positions)
    second, widest = np.sort(np.diff(line, append=line[0] + 1))[-2:]
    if len(line) * (1 - widest) ** (len(line) - 1) < UNLIKELY and widest > 2.5 * second:
        return False
    from_first, from_last = distances(stops[[0, -1]], stops)
    is_ordinary = from_first[-1] < 1.5 * ring.tour.lengths[:-1].max()
    return all(
        away[-1] < 0.85 * np.quantile(away, 0.75)
        and (is_ordinary or away[: len(away) // 2 : -1].argmin() < NEIGHBOURS)
        for away in (from_first, from_last[::-1])
    )


def _touches_itself(tour: Tour) -> bool:
    """Whether two stretches come within a few steps of each other, where the way on could be either."""
    count, between = len(tour.order), distances(tour.stops)
    spacing = uniform_filter1d(tour.lengths, 2 * NEIGHBOURS, mode="wrap" if tour.closed else "reflect")
    apart = tour.places_between(np.arange(count), np.arange(count)[:, None])
    near = np.minimum(NEIGHBOURS * np.minimum.outer(spacing, spacing), np.median(between) / 3)
    return bool((between < near)[apart > max(2 * NEIGHBOURS, LOOSE_SHARE * count)].any())


def _fault(curve: Curve, are_means: bool) -> str:
    """Why `curve` is not to be believed; empty if it is."""
    tour, apart, loose = curve.tour, _neighbours_apart(curve), LOOSE_SHARE * len(curve.points)
    if np.mean(apart > 1) > LOOSE_SHARE:
        return CLOUD
    if (
        np.sum(apart > NEIGHBOURS) > max(1, TOUCHING_SHARE * len(apart))
        or _touches_itself(tour)
        or tour.doubt(np.ones(len(tour.order), int)) > NEIGHBOURS
        or curve.reversible > max(NEIGHBOURS, loose)
    ):
        return RIVALS
    # A few random points can be joined smoothly by luck, so the fewer, the smoother they must be.
    if np.log(tour.link_costs.sum() / tour.lengths.sum()) > min(1, len(curve.points) / 24):
        return ROUGH
    if np.quantile(curve.blur, 1 - LOOSE_SHARE) > max(1, loose):
        return CROWDED
    return _cycle_fault(curve) if tour.closed else _path_fault(curve, are_means)


def _cycle_fault(curve: Curve) -> str:
    """A ring has a hole. About a ring drawn in a filled disc, the radius scatters by 0.35 of itself."""
    spokes = curve.points - curve.misses - curve.tour.stops.mean(axis=0)
    outward = np.sum(curve.misses * unit(spokes), axis=1)
    most = 0.25 - 0.5 / np.sqrt(len(spokes))  # few points can look hollow by chance
    return CLOUD if np.linalg.norm(outward) > most * np.linalg.norm(spokes) else ""


def _path_fault(curve: Curve, are_means: bool) -> str:
    if are_means and len(curve.tour.order) < FEWEST_MEANS_ON_PATH:
        return CLOUD
    line = curve.points[np.argsort(curve.positions)]
    way, aside = unit(line[2:] - line[:-2]), line[1:-1] - line[:-2]
    aside -= way * np.sum(aside * way, axis=1, keepdims=True)
    # Any numbers can be sorted, so only a bend that stands above the scatter is evidence of a sequence.
    if np.linalg.norm(aside) > 0.5 * np.linalg.norm(line[:, 1:]):
        return STRAIGHT
    return STRANDS if are_means and _keeps_direction(aside) else ""


def _keeps_direction(aside: np.ndarray) -> bool:
    """Hops between two merged strands point the same way for a while, and those of noise do not."""
    ways, count = unit(aside), len(aside)

    def alike(lags: np.ndarray) -> np.ndarray:
        return np.mean([np.sum(aside * np.roll(ways, lag, axis=0), axis=1) ** 2 for lag in lags], axis=0)

    near, far = alike(NEIGHBOURS + np.arange(3)), alike(count // 3 + np.arange(6))
    return bool(
        near.mean() > 1.5 * far.mean() and np.mean(near - far) > 2 * np.std(near - far) / np.sqrt(count)
    )
