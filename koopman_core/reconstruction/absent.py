"""Filling times at which nothing was observed: validate estimators, blend them, and size the error."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.states import States
from koopman_core.progress import track
from koopman_core.reconstruction import candidates
from koopman_core.reconstruction.bands import SensorProfile, sensor_profile, time_profile
from koopman_core.reconstruction.blending import Contest
from koopman_core.reconstruction.estimators.base import Moments
from koopman_core.reconstruction.estimators.interpolation import interpolant, mean_estimator
from koopman_core.reconstruction.smoothing import spatial_filter
from koopman_core.reconstruction.validation import gap_kinds
from koopman_core.series.basis import Combiner, SensorBasis
from koopman_core.series.reduction import LONGEST_GRAM, Reduction, reduce_snapshots
from koopman_core.series.series import Series

NO_SKILL = 0.97  # of the mean's error
DECISIVE = 2e-3  # of linear interpolation's error; nothing else need be tried
EXACT, ROUNDING = 1e-3, 1e-7
MOST_KEPT_SENSORS, MOST_KEPT_ENTRIES = 2048, 2**20


@dataclass(frozen=True)
class AbsentFill:
    """Both calls take a block of the complete snapshots, and give (wanted moment, sensor) arrays."""

    values: Combiner
    std: Combiner
    summary: list[str]


def reduced(series: Series, method: str) -> tuple[States, Reduction]:
    rows, sensors = series.snapshots.shape
    keep = method == "pchip" or (sensors <= MOST_KEPT_SENSORS and rows * sensors <= MOST_KEPT_ENTRIES)
    reduction = reduce_snapshots(series.snapshots, series.coverage.sensors, series.factors, 1, keep)
    states = States(
        reduction.coordinates, series.steps, series.run, series.clock.dt, series.on_grid, reduction.resolution
    )
    return states, reduction


def hold_contests(
    series: Series,
    states: States,
    reduction: Reduction,
    wanted: Moments,
    method: str,
    seed: int,
    settings: dict[str, Any],
) -> list[Contest]:
    """One contest for each kind of gap."""
    if np.bincount(states.run).max() < 3:
        raise KoopmanError(
            f"at least 3 observed snapshots are needed, and there are {np.bincount(states.run).max()}"
        )
    if not np.isin(wanted.run, states.run).all():
        raise KoopmanError("one of the runs has no observed value at all; leave it out")
    kinds = gap_kinds(states, wanted, seed)
    makers: list[candidates.Maker] = [lambda: [mean_estimator(), interpolant("linear")]]
    if method == "auto":
        is_line = max(_field_shape(series, reduction), default=0) == states.values.shape[1]
        makers += candidates.automatic(
            states,
            wanted,
            seed,
            isinstance(reduction.basis, SensorBasis),
            is_line,
            series.clock.natural_cycles(),
        )
    elif method not in ("mean", "linear"):
        makers.append(lambda: [candidates.named(method, states, wanted, seed, settings)])
        if method not in candidates.BASELINES:
            kinds = [replace(kind, folds=kind.folds[: max(3, 600 // len(states))]) for kind in kinds]
    contests = [Contest(states, kind) for kind in kinds]
    for make in track(makers, "Validating estimators"):
        undecided = [contest for contest in contests if method != "auto" or not _is_decided(contest)]
        for estimator in make() if undecided else []:
            for contest in undecided:
                contest.enter(estimator)
    for contest in contests:
        contest.close(thorough=method != "auto")
    return contests


def _field_shape(series: Series, reduction: Reduction) -> tuple[int, ...]:
    """The grid's shape if the coordinates are the points of one whole field, and () otherwise."""
    basis, (variable, *others) = reduction.basis, series.layout.variables
    is_field = isinstance(basis, SensorBasis) and basis.live.all() and basis.factors is None and not others
    return variable.space_shape if is_field else ()


def _is_decided(contest: Contest) -> bool:
    if not contest.errors:
        return False
    best = min(contest.errors.values())
    # On a finely sampled record any spline is that far ahead of linear interpolation, which proves little.
    linear = contest.errors["linear"]
    return best < ROUNDING or (linear > 0.02 and best < DECISIVE * min(linear, 0.5))


def fill_absent(
    series: Series, wanted: Moments, method: str, seed: int, settings: dict[str, Any]
) -> AbsentFill:
    """`series` holds complete snapshots only."""
    states, reduction = reduced(series, method)
    values = np.empty((len(wanted.steps), states.values.shape[1]), states.values.dtype)
    by_time = np.empty(len(values))
    profiles: list[tuple[np.ndarray, SensorProfile]] = []
    summary = []
    for contest in hold_contests(series, states, reduction, wanted, method, seed, settings):
        kind, asked = contest.kind, wanted.subset(contest.kind.members)
        weights = _chosen(contest, method)
        validated, estimate = contest.blend(weights), contest.blend(weights, asked)
        if not np.isfinite(estimate.values).all():
            raise KoopmanError(f"{' and '.join(weights)} diverges {kind.label}; try the method kriging")
        if method == "auto" and "mean" not in weights:
            smooth = spatial_filter(validated.values, contest.truth, _field_shape(series, reduction))
            validated, estimate = (
                part._replace(values=smooth(part.values)) for part in (validated, estimate)
            )
        hidden, misses = (
            Moments(states.steps, states.run).subset(kind.hidden),
            validated.values - contest.truth,
        )
        claimed, variance = time_profile(hidden, misses, validated.variance, asked, estimate.variance)
        values[kind.members], by_time[kind.members] = estimate.values, np.sqrt(variance)
        error, windows = (
            contest.error_of(validated.values),
            sum(1 + (np.diff(fold.hidden) > 1).sum() for fold in kind.folds),
        )
        scaled = misses / np.sqrt(claimed)[:, None]
        profiles.append(
            (kind.members, sensor_profile(scaled, windows, reduction.basis, series.snapshots, error < EXACT))
        )
        summary += _sentences(contest, weights, error)
    left_out = _truncation(states, reduction)

    def std(block: np.ndarray, columns: slice) -> np.ndarray:
        result = np.empty((len(values), block.shape[1]), block.real.dtype)
        for members, profile in profiles:
            result[members] = np.outer(by_time[members], profile.std(block, columns))
        return result if left_out is None else np.hypot(result, left_out(block, columns), out=result)

    return AbsentFill(reduction.basis.combiner(values), std, summary)


def _chosen(contest: Contest, method: str) -> dict[str, float]:
    if method == "auto":
        weights = contest.weights()
        has_skill = contest.error_of(contest.blend(weights).values) < NO_SKILL * contest.errors["mean"]
        return weights if has_skill else {"mean": 1.0}
    if method in contest.errors:
        return {method: 1.0}
    if len(contest.errors) == 2:
        raise KoopmanError(f"{method} diverges {contest.kind.label}; use the method auto")
    return {list(contest.errors)[-1]: 1.0}


def _truncation(states: States, reduction: Reduction) -> Combiner | None:
    """For data both long and wide, each sensor's spread in the directions that the reduction left out."""
    if isinstance(reduction.basis, SensorBasis) or len(states) <= LONGEST_GRAM:
        return None
    rows = np.linspace(1, len(states) - 1, 100).astype(int)
    kept = reduction.basis.combiner(states.values[rows])
    return lambda block, columns: np.sqrt(np.mean(np.abs(block[rows] - kept(block, columns)) ** 2, axis=0))


def _sentences(contest: Contest, weights: dict[str, float], error: float) -> list[str]:
    mixture = " + ".join(
        name if len(weights) == 1 else f"{weight:.0%} {name}" for name, weight in weights.items()
    )
    count = len(contest.kind.members)
    sentences = [
        f"Filled {count:,} time{'s' * (count > 1)} {contest.kind.label} with {mixture}.",
        f"Expected error: {error:.2g} of the fluctuation, against {contest.errors['linear']:.2g} for linear "
        f"interpolation ({len(contest.kind.hidden):,} observed snapshots were hidden to measure it).",
    ]
    if error >= NO_SKILL * contest.errors["mean"] > 0:
        sentences.append("Found no skill over the mean there.")
    return sentences
