"""A field on a periodic line: learn one local law that all points share, and integrate it across each gap."""

import numpy as np

from koopman_core.methods.states import States
from koopman_core.numerics.field_equation import FieldEquation
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments, distances_to_known
from koopman_core.reconstruction.estimators.interpolation import interpolant

FEWEST_POINTS, FEWEST_PAIRS, MOST_PAIRS = 32, 5, 10
RESOLVED = 1e-4  # the spectrum's tail over its peak; noise or a jump at the boundary keeps it higher
PLAUSIBLE = 0.1  # the share of the rate of change that the first, rough fit may leave unexplained
MOST_SUBSTEPS = 32
LONGEST_GAP = 500


def equation_estimator(states: States) -> Estimator | None:
    """None, quickly, unless the field is smooth and periodic and a semilinear equation explains it."""
    pairs = states.window_starts(2)
    size = np.abs(states.values).max()
    if states.values.shape[1] < FEWEST_POINTS or not size:
        return None
    probe = FieldEquation(states.values.shape[1], not np.iscomplexobj(states.values), 1)
    spectra = probe.transform(states.values / size)
    sizes, wavenumbers = np.abs(spectra), np.abs(probe.wavenumbers)
    resolved = sizes[:, wavenumbers > 0.8 * wavenumbers.max()].max(axis=1) < RESOLVED * sizes[:, 1:].max()
    pairs = pairs[resolved[pairs] & resolved[pairs + 1]]
    if len(pairs) < FEWEST_PAIRS:
        return None
    strength = np.linalg.norm(spectra[resolved], axis=0)
    strong = strength >= 3e-3 * strength[1:].max()
    equation = FieldEquation(probe.points, probe.is_real, max(wavenumbers[strong].max() / 2, 1))
    pairs = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), MOST_PAIRS)).astype(int)]
    before, after = spectra[pairs], spectra[pairs + 1]
    # The trapezoid rule on the strong wavenumbers is accurate enough to start from.
    terms = (equation.terms(before) + equation.terms(after))[..., strong] / 2
    change = (after - before)[:, strong]
    coefficients = _least_squares(terms, change, equation.is_real)
    if np.linalg.norm(np.tensordot(coefficients, terms, 1) - change) > PLAUSIBLE * np.linalg.norm(change):
        return None
    shot = _shoot(equation, coefficients, before, after, strong)
    if shot is None:
        return None
    coefficients, substeps = shot

    def predict(known: States, wanted: Moments) -> Estimate:
        values = interpolant("linear").predict(known, wanted).values
        back, ahead = distances_to_known(known, wanted)
        rows = np.flatnonzero(back <= LONGEST_GAP)
        stride = np.ptp(known.steps) + np.ptp(wanted.steps) + 2 * LONGEST_GAP
        left = (
            np.searchsorted(known.run * stride + known.steps, (wanted.run * stride + wanted.steps)[rows]) - 1
        )
        starts, gap = np.unique(left, return_inverse=True)
        closed = (back + ahead)[rows] <= LONGEST_GAP
        lengths, elapsed = np.zeros(len(starts), int), np.rint(back[rows])
        np.maximum.at(lengths, gap, np.rint(np.where(closed, (back + ahead)[rows], back[rows])).astype(int))
        state, path = equation.transform(known.values[starts] / size), np.empty_like(values[rows])
        for step in range(1, lengths.max(initial=0) + 1):
            state[lengths >= step] = equation.stepped(state[lengths >= step], coefficients, substeps)
            path[elapsed == step] = size * equation.fields(state[gap[elapsed == step]])
        # What the path misses the far end by is spread back over the gap.
        miss = known.values[(starts + 1).clip(max=len(known) - 1)] - size * equation.fields(state)
        path += np.where(closed, elapsed / lengths[gap], 0)[:, None] * miss[gap]
        sound = np.abs(path).max(axis=1) < 10 * size
        values[rows[sound]] = path[sound]
        return Estimate(values, np.minimum(back, ahead))

    return Estimator("field equation", predict)


def _least_squares(terms: np.ndarray, target: np.ndarray, is_real: bool) -> np.ndarray:
    matrix, target = np.ascontiguousarray(terms).reshape(len(terms), -1), np.ascontiguousarray(target).ravel()
    if is_real:
        matrix, target = matrix.view(float), target.view(float)
    return np.linalg.lstsq(matrix.T, target, rcond=1e-9)[0]


def _shoot(
    equation: FieldEquation,
    coefficients: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    strong: np.ndarray,
) -> tuple[np.ndarray, int] | None:
    """Gauss-Newton on the error after one step, with shorter substeps while they limit it."""
    nudge, substeps, best = 1e-7, 2, None
    nudges = nudge * np.eye(len(coefficients))
    if not equation.is_real:
        nudges = np.vstack([nudges, 1j * nudges])
    least = np.inf
    for _ in range(10):
        reached = equation.stepped(before, coefficients, substeps)
        error = np.linalg.norm(reached - after)
        while substeps < MOST_SUBSTEPS:
            finer = equation.stepped(before, coefficients, 2 * substeps)
            if np.linalg.norm(finer - reached) <= max(0.3 * error, 1e-7 * np.linalg.norm(after)):
                break
            substeps, reached, error = 2 * substeps, finer, np.linalg.norm(finer - after)
        if not error < 0.9 * least and best is not None or not np.isfinite(error):
            break
        first_round, best, least = best is None, (coefficients, substeps), float(error)
        if error < 3e-7 * np.linalg.norm(after):
            break
        # Weak wavenumbers join late: a rough start can have their phases wrong by whole turns.
        used = strong if first_round else slice(None)
        coarse = min(substeps, 4)
        tried = equation.stepped(before, coefficients + np.vstack([0 * nudges[0], nudges])[:, None], coarse)
        if not np.isfinite(tried).all():
            break
        coefficients = (
            coefficients
            + _least_squares((tried[1:] - tried[0])[..., used], (after - reached)[:, used], True) @ nudges
        )
    return best
