"""Standard deviations of filled snapshots: a factor for each time, times one for each sensor."""

from dataclasses import dataclass

import numpy as np

from koopman_core.numerics.gram import adjoint, factor_gram
from koopman_core.reconstruction.estimators.base import Moments
from koopman_core.series.basis import Basis, Combiner
from koopman_core.series.snapshots import Snapshots

COVERED, NORMAL_QUANTILE = 0.95, 1.959964
SAMPLED_SENSORS = 2048
MOST_PATTERNS = 120
TINY = np.finfo(float).tiny


def time_profile(
    hidden: Moments, misses: np.ndarray, claimed: np.ndarray, wanted: Moments, wanted_claim: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The claimed variances of the hidden and the wanted moments, corrected by the errors nearby in time.

    How much of the claim to believe, and how near is nearby, are chosen by leave-one-out likelihood.
    """
    squared = np.linalg.norm(misses, axis=1) ** 2 + TINY
    # An error that is spread over many independent series measures its moment's variance more sharply.
    directions = misses[:300] / np.sqrt(squared[:300, None])
    overlaps = np.abs(directions @ adjoint(directions)) ** 2
    series = 1 / np.clip(np.mean(overlaps - np.eye(len(overlaps))), 1e-3, 1)
    level = np.mean(claimed) + TINY
    claimed, wanted_claim = (np.maximum(claim / level, 1e-12) for claim in (claimed, wanted_claim))
    span = max(np.ptp(hidden.steps), 1)
    scattered = (
        len(squared) <= 400
        and not hidden.run.any()
        and np.diff(np.sort(hidden.steps)).max(initial=0) < span / 4
    )
    lags = np.abs(hidden.steps[:, None] - hidden.steps) if scattered else None

    def local(lags: np.ndarray | None, width: float, ratios: np.ndarray, own: bool) -> np.ndarray | float:
        if lags is None or np.isinf(width):
            return float(ratios.mean())
        nearness = np.exp(-np.minimum(lags / width, 50)) * (1 - np.eye(len(ratios)) if own else 1)
        return (nearness @ ratios + 0.5 * ratios.mean()) / (nearness.sum(axis=1) + 0.5)

    def cost(choice: tuple[float, float]) -> float:
        power, width = choice
        variance = claimed**power * local(lags, width, squared / claimed**power, True) + TINY
        return (
            series * float(np.sum(np.log(variance) + squared / variance))
            + 0.3 * (power != 1)
            + 0.5 * np.isfinite(width)
        )

    widths = (np.inf, span / 10, span / 30, span / 80) if scattered else (np.inf,)
    power, width = min(((power, width) for power in (1, 0.7, 0.4, 0.15) for width in widths), key=cost)
    ratios = squared / claimed**power
    grid = np.linspace(wanted.steps.min(), wanted.steps.max() + 1e-9, 1000)
    on_grid = local(np.abs(grid[:, None] - hidden.steps) if scattered else None, width, ratios, False)
    nearby = np.interp(wanted.steps, grid, np.broadcast_to(on_grid, grid.shape))
    return claimed**power * local(lags, width, ratios, True) + TINY, wanted_claim**power * nearby


@dataclass(frozen=True)
class SensorProfile:
    """Each sensor's share of the validation errors, shrunk towards the others' and calibrated to 95%."""

    patterns: Combiner
    typical: float
    trust: float
    factor: float

    def std(self, block: np.ndarray, columns: slice) -> np.ndarray:
        variance = (np.abs(self.patterns(block, columns)) ** 2).sum(axis=0)
        return self.factor * np.sqrt(self.typical * (variance / self.typical) ** self.trust)


def sensor_profile(
    misses: np.ndarray, independent: int, basis: Basis, snapshots: Snapshots, exact: bool
) -> SensorProfile:
    """`misses` are (moment, coordinate) errors over their time profile; `independent` are unrelated.

    Where the fill is all but `exact`, a few error patterns are detail enough.
    """
    misses = misses[:: -(-len(misses) // 600)]
    count = len(misses)
    vectors, sizes = factor_gram(misses @ adjoint(misses))
    energy = np.cumsum(sizes**2) / np.sum(sizes**2)
    # Sensors kept as they are cost nothing to lift, and may differ in size by any factor.
    rank = (
        count
        if snapshots.shape[1] <= 2 * SAMPLED_SENSORS
        else 8
        if exact
        else np.searchsorted(energy, 0.99) + 1
    )
    rank = min(rank, count, MOST_PATTERNS if rank < count else count)
    patterns = basis.combiner(adjoint(vectors[:, :rank]) @ misses / np.sqrt(count * energy[rank - 1]))

    lift, pieces = basis.combiner(misses), []
    for columns in _sample(snapshots.shape[1]):
        block = snapshots.read(columns)
        pieces.append(np.vstack([(np.abs(patterns(block, columns)) ** 2).sum(axis=0), lift(block, columns)]))
    sample = np.hstack(pieces)
    sample = sample[:, sample[0].real > 0]
    if not sample.size or count < 2:
        return SensorProfile(patterns, 1.0, 1.0, 1.0)
    variance, errors = sample[0].real, sample[1:]
    logs = np.log(variance)
    typical = float(np.exp(logs.mean()))
    trust = float(np.clip(1 - 2.4 / min(independent, count) / max(logs.var(), 1e-9), 0, 1))
    # Each error is judged by a variance that was estimated without it.
    squared = np.abs(errors) ** 2
    others = variance * np.maximum(1 - squared / (squared.sum(axis=0) + TINY), 1e-6) * count / (count - 1)
    scores = errors / np.sqrt(typical * (others / typical) ** trust)
    parts = np.sqrt(2) * np.concatenate([scores.real, scores.imag]) if np.iscomplexobj(scores) else scores
    student = 1 + 1.2 / independent  # Student's 97.5% quantile over the normal one, nearly
    factor = student * float(np.quantile(np.abs(parts), COVERED)) / NORMAL_QUANTILE
    return SensorProfile(patterns, typical, trust, factor)


def _sample(sensors: int) -> list[slice]:
    if sensors <= 2 * SAMPLED_SENSORS:
        return [slice(0, sensors)]
    width = SAMPLED_SENSORS // 16
    return [slice(start, start + width) for start in np.linspace(0, sensors - width, 16).astype(int)]
