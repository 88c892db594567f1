"""LKIS's loss, its validation error, and the nearly invariant subspace that training starts from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.embedding import correlation_time
from koopman_core.methods.learned.network import (
    Array,
    at_most,
    features,
    least_squares,
    mean_square,
    random_layer,
    with_constant,
)
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import Hankel, autocorrelation
from koopman_core.progress import track
from koopman_core.selection.folds import held_out_blocks

MOST_DELAYS, MOST_OBSERVABLES = 2000, 64
MOST_INPUTS, UNITS = 40, 48
MOST_PAIRS, FEWEST_PAIRS = 1500, 12
SHORT_HORIZON = 4
RIDGE = 1e-13
PENALTIES = (1e-12, 1e-6, 1e-2, 1e4)  # on the units; the last leaves only the linear path

Parameters = tuple[Array, ...]  # mixing (input, input), layer, readout


def observables(inputs: Array, layer: Array, readout: Array, xp: Any = np) -> Array:
    return with_constant(features(inputs, layer, xp) @ readout, xp)


def _observe(inputs: Array, parameters: Parameters, xp: Any = np) -> Array:
    mixing, layer, readout = parameters
    return observables(inputs @ mixing, layer, readout, xp)


def invariance_loss(parameters: Parameters, data: Any, xp: Any) -> Array:
    """‖G₁ − G₀G₀⁺G₁‖² + α‖y − h(g)‖², in the metric that whitens g, so that shrinking g gains nothing."""
    inputs, newest, alpha = data
    both = _observe(inputs, parameters, xp)
    before, after = xp.split(both, 2)
    unexplained = after - before @ least_squares(before, after, RIDGE, xp)
    whitened = xp.linalg.solve(
        both.T @ both + RIDGE * len(both) * xp.eye(both.shape[1]), unexplained.T @ unexplained
    )
    misfit = mean_square(newest - both @ least_squares(both, newest, RIDGE, xp))
    return 2 * xp.trace(whitened) + alpha * misfit


@dataclass(frozen=True)
class Sample:
    """Embedded windows for one number of delays: pairs to train on, and forecasts to validate."""

    delays: int
    horizon: int
    embedding: np.ndarray  # (delay * channel, input), the windows' principal components
    inputs: np.ndarray  # (2 * pair, input): the earlier windows, then the later ones
    newest: np.ndarray  # (2 * pair, channel) their newest snapshots
    trials: list[tuple[int, np.ndarray, np.ndarray]]  # lead, embedded origins, held-out snapshots
    successors: np.ndarray  # the embedded windows that follow the first trial's origins

    def training_data(self) -> tuple[np.ndarray, ...]:
        # A forecast repeats the error of a step `horizon` times, and that of the decoder once.
        return self.inputs, self.newest, np.array(1 / self.horizon)

    def linear_maps(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        return self.solve(_observe(self.inputs, parameters))

    def solve(self, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The operator and the decoder for observables with the values `both` on `inputs`."""
        before, after = np.split(both, 2)
        operator = least_squares(before, after, RIDGE)
        operator[:, 0] = np.eye(len(operator))[0]
        return operator, least_squares(both, self.newest, RIDGE)

    def error(self, parameters: Parameters) -> float:
        """The validation error of training."""
        both = _observe(self.inputs, parameters)
        origins = [_observe(inputs, parameters) for _, inputs, _ in self.trials]
        error = self.forecast_error(both, origins)
        if self.horizon >= SHORT_HORIZON:
            return error
        # Pairs cannot test long forecasts, but they show the drift in g that would spoil them.
        operator, decoder = self.solve(both)
        drift = origins[0] @ operator - _observe(self.successors, parameters)
        return float(np.sqrt(error**2 + mean_square(drift @ operator @ decoder)))

    def forecast_error(self, both: np.ndarray, origins: list[np.ndarray]) -> float:
        """The root mean square error of the trials, from the observables on `inputs` and on the origins."""
        operator, decoder = self.solve(both)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = [
                mean_square(start @ (np.linalg.matrix_power(operator, lead) @ decoder) - truth)
                for start, (lead, _, truth) in zip(origins, self.trials, strict=True)
            ]
        return float(np.nan_to_num(np.sqrt(np.mean(squares)), nan=np.inf))


def starting_subspace(
    signal: np.ndarray, states: States, delays: int | None, rank: int | None, seed: int
) -> tuple[Sample, list[Parameters]]:
    """The fewest observables and delays that forecast held-out snapshots about as well as any.

    Short runs tell little about which start will train best, so they get several, the smallest first.
    """
    longest = int(np.bincount(states.stretch_ids()).max())
    widest = MOST_DELAYS // signal.shape[1]
    if delays and delays > widest:
        raise KoopmanError(f"lkis takes at most {widest} delays of this many sensors; use fewer")
    period = _period(replace(states, values=signal))
    horizon = int(np.clip(period, 1, max(longest // 3, 1)))
    most = max(min(longest // 3, widest), 1)
    spans = np.clip([1, 2, 4, period / 8, period / 3, period, 2 * period, 4 * period], 1, most)
    candidates = []
    for count in track([delays] if delays else np.unique(spans.astype(int)).tolist(), "Choosing delays"):
        rng = np.random.default_rng(seed)
        sample = _sample(signal, states, count, horizon, rng)
        if sample is not None:
            candidates += [(error, sample, start) for error, start in _subspaces(sample, rank, rng)]
    if not candidates:
        raise KoopmanError(
            f"lkis needs {FEWEST_PAIRS} windows of {(delays or 1) + 1} consecutive snapshots to train on, "
            "and more to hold out; use fewer delays or the method auto"
        )
    # A larger model must gain 15%, and far more at small errors: spare eigenvalues blur the true ones.
    least = min(error for error, _, _ in candidates)
    enough = max(1.15 * least, min(5 * least, 3e-3), 1e-6)
    adequate = [(sample, start) for error, sample, start in candidates if error <= enough]
    chosen, start = min(adequate, key=lambda choice: choice[1][2].shape[1] + np.log2(choice[0].delays))
    if horizon >= SHORT_HORIZON:
        return chosen, [start]
    starts = []
    for extra in range(3):
        size = start[2].shape[1] + extra
        sized = [other for _, sample, other in candidates if sample is chosen and other[2].shape[1] == size]
        starts += sorted(sized, key=chosen.error)[:3]
    return chosen, starts


def _period(states: States) -> int:
    """The steps until the longest stretch clearly resembles itself again, or else six correlation times."""
    values = states.values[max(states.stretches(), key=lambda rows: rows.stop - rows.start)][:50_000]
    fallen = correlation_time(states)
    correlation = autocorrelation(values - values.mean(axis=0), len(values) // 2 + 1)
    later = correlation[3 * fallen :]
    if not len(later) or later.max() <= correlation[0] / 2:
        return 6 * fallen
    return max(4 * fallen + int(np.argmax(later > 0.8 * later.max())), 6 * fallen)


def _sample(
    signal: np.ndarray, states: States, delays: int, horizon: int, rng: np.random.Generator
) -> Sample | None:
    # A fifth of the rows, in blocks that are spaced so as to match no period.
    held_out = held_out_blocks(np.arange(len(states)), len(states), 25, (4, 9, 12, 17, 22))
    starts = states.window_starts(delays + 1)
    weights = np.ones(len(states)) if states.weights is None else states.weights
    starts = starts[~held_out[starts + delays] & (weights[starts] > 0)]
    if len(starts) < FEWEST_PAIRS:
        return None
    if np.ptp(weights[starts]):
        starts = rng.choice(starts, MOST_PAIRS, p=weights[starts] / weights[starts].sum())
    starts = at_most(starts, MOST_PAIRS, rng)
    windows = Hankel.of(signal, delays).rows
    both = windows(np.concatenate([starts, starts + 1]))
    _, sizes, axes = np.linalg.svd(both[at_most(np.arange(len(both)), 400, rng)], full_matrices=False)
    embedding = axes[sizes > 1e-7 * sizes[0]][: min(MOST_INPUTS, len(starts) // 3)].T
    embedding = embedding / np.sqrt(mean_square(both))
    trials: list[tuple[int, np.ndarray, np.ndarray]] = []
    for lead in np.unique(np.ceil(horizon * np.array([0.1, 0.35, 0.65, 1])).astype(int)).tolist():
        origins = states.window_starts(delays + lead)
        origins = at_most(origins[held_out[origins + delays - 1 + lead] & (weights[origins] > 0)], 300, rng)
        if len(origins):
            if not trials:
                successors = windows(origins + 1) @ embedding
            trials.append((lead, windows(origins) @ embedding, signal[origins + delays - 1 + lead]))
    return (
        Sample(delays, horizon, embedding, both @ embedding, both[:, -signal.shape[1] :], trials, successors)
        if trials
        else None
    )


def _subspaces(
    sample: Sample, rank: int | None, rng: np.random.Generator
) -> Iterator[tuple[float, Parameters]]:
    """Validation errors and parameters of the leading directions of y, Ky, K²y, ..., for EDMD's K.

    They span the smallest invariant subspace that holds the measurements y, as far as the features allow.
    """
    size = sample.inputs.shape[1]
    layer = random_layer(rng, sample.inputs, UNITS, np.geomspace(0.2, 1.5, UNITS))
    design = features(sample.inputs, layer)
    origins = [features(inputs, layer) for _, inputs, _ in sample.trials]
    # Short runs may leave the region where the features were fitted, so one leap alone is tried too.
    depths = (1, SHORT_HORIZON) if sample.horizon < SHORT_HORIZON else (min(sample.horizon, 50),)
    for leaps, penalty in product(depths, PENALTIES):
        ridge = np.repeat([RIDGE, penalty], [1 + size, UNITS])
        directions = _predictive_directions(sample, design, ridge, leaps)
        most = min(directions.shape[1], len(design) // 6)
        ranks = (
            [min(rank, most)]
            if rank
            else [r for r in (*range(1, 11), 12, 14, 16, 20, 24, 32, 40) if r < most]
        )
        both, *starts = (with_constant(values @ directions) for values in (design, *origins))
        for r in ranks if rank else [*ranks, most]:
            error = sample.forecast_error(both[:, : r + 1], [start[:, : r + 1] for start in starts])
            yield error, (np.eye(size), layer, directions[:, :r])


def _predictive_directions(sample: Sample, design: np.ndarray, ridge: np.ndarray, leaps: int) -> np.ndarray:
    """(feature, direction) readouts with centred, orthonormal values, the most important first."""
    before, after = np.split(design, 2)
    operator = least_squares(before, after, ridge)
    means = design.mean(axis=0)
    root = np.linalg.qr(design - means, mode="r") / np.sqrt(len(design))
    leap = np.linalg.matrix_power(operator, 1 + sample.horizon // 50)
    futures = [least_squares(design, sample.newest, ridge)]
    for _ in range(leaps):
        future = leap @ futures[-1]
        futures.append(
            future / max(np.linalg.norm(root @ future), 1)
        )  # a spurious growing mode must not take over
    stacked = np.hstack(futures)
    _, sizes, mixes = np.linalg.svd(root @ stacked, full_matrices=False)
    kept = min(int((sizes > 1e-7 * sizes[0]).sum()), MOST_OBSERVABLES)
    directions = stacked @ mixes[:kept].T / sizes[:kept]
    directions[0] -= means @ directions
    return directions
