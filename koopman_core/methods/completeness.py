"""Whether one snapshot is a whole state, or the next one depends on earlier snapshots too."""

import numpy as np

from koopman_core.methods.states import States
from koopman_core.numerics.gram import adjoint, leading_span
from koopman_core.numerics.kernels import as_real
from koopman_core.numerics.windows import evenly

PAST = np.array([1, 2, 3, 5, 8])
FEWEST_WINDOWS, MOST_WINDOWS, MOST_DIRECTIONS = 200, 4000, 12
FIRST_ROWS = 600


def _leading(values: np.ndarray) -> np.ndarray:
    """Centred scores on the strongest directions, strongest first, without those of rounding."""
    centred = as_real(values - values.mean(axis=0))
    if centred.shape[1] > MOST_DIRECTIONS:
        start = np.random.default_rng(0).standard_normal((centred.shape[1], MOST_DIRECTIONS))
        centred = centred @ leading_span(lambda span: adjoint(centred) @ (centred @ span), start)
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return (left * sizes)[:, sizes >= 1e-6 * sizes[0]]


def _errors(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The variance that least squares leaves of each column."""
    inputs = np.column_stack([np.ones(len(inputs)), inputs])
    misfit = targets - inputs @ np.linalg.lstsq(inputs, targets, rcond=1e-11)[0]
    return np.sum(misfit**2, axis=0) / (len(inputs) - inputs.shape[1])


def is_markov(states: States) -> bool:
    """Whether the record is random, and earlier snapshots add nothing to what the latest says of the next."""
    now = evenly(states.window_starts(PAST[-1] + 2), MOST_WINDOWS) + PAST[-1]
    if len(now) < FEWEST_WINDOWS:
        return False
    rows = np.concatenate([now + 1, now, *(now - lag for lag in PAST)])
    following, latest, *earlier = np.split(_leading(states.values[rows]), 2 + len(PAST))
    scaled = latest[:, :4] / np.maximum(np.abs(latest[:, :4]).max(axis=0), 1e-300)
    powers = np.polynomial.legendre.legvander(scaled, 7)[..., 2:].reshape(len(now), -1)
    products = (scaled[:, :, None] * scaled[:, None]).reshape(len(now), -1)
    present = np.hstack([latest / max(np.abs(latest).max(), 1e-300), powers, products])
    alone, spread = _errors(present, following), following.var(axis=0)
    if not 1e-6 * spread.sum() < alone.sum() or not (alone < 0.9 * spread).any():
        return False
    past = np.hstack(earlier) / np.abs(latest).max()
    gain = 1 - _errors(np.hstack([present, past]), following) / alone
    return bool(gain.max() < 0.01 + 5 * np.sqrt(2 * past.shape[1]) / len(now))


def standing_wave_delays(states: States) -> int:
    """The delays that several standing waves need, or 1 if the record is of another kind.

    A travelling wave moves variance from one direction to another. Standing ones only swing in place, so a
    snapshot does not show which way they are going.
    """
    rows = max(states.stretches(), key=lambda rows: rows.stop - rows.start)
    values = states.values[rows][:FIRST_ROWS]
    if len(values) < 24:
        return 1
    scores = _leading(values)
    sizes = np.linalg.norm(scores, axis=0)
    if scores.shape[1] < MOST_DIRECTIONS and len(values) > 8 * scores.shape[1]:
        targets, spread = scores[2:], scores.var(axis=0).sum()
        twice = _errors(np.hstack([scores[1:-1], scores[:-2]]), targets).sum()
        if twice < 1e-12 * spread and _errors(scores[1:-1], targets).sum() > max(1e6 * twice, 1e-10 * spread):
            return 2
    strong = sizes > 0.1 * sizes[0]
    units = scores[:, strong] / np.maximum(sizes[strong], 1e-300)
    if strong.sum() == MOST_DIRECTIONS:
        return 1
    lagged = np.array([units[:-lag].T @ units[lag:] for lag in range(1, min(len(units) // 3, 100))])
    own = lagged.diagonal(axis1=1, axis2=2)
    if not (own.min(axis=0) < -0.4).all():
        return 1
    quarter = int((own < 0).argmax(axis=0).max()) + 1
    turning = np.abs(lagged[:quarter] - lagged[:quarter].transpose(0, 2, 1)).max() / 2
    return max(2 * quarter, 12) if turning < 0.25 else 1
