"""A field on a periodic line: learn one local law that all points share, and integrate it across each gap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.snapshots import as_states
from koopman_core.methods.states import States
from koopman_core.numerics.field_equation import FieldEquation
from koopman_core.numerics.kernels import as_real
from koopman_core.numerics.windows import evenly
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.series.observations import Moments, Observations, Query
from koopman_core.series.standardising import sensor_columns

FEWEST_POINTS, FEWEST_PAIRS, MOST_PAIRS = 32, 5, 10
PLAUSIBLE = (
    0.1  # the share of the rate of change, beyond noise, that a first, rough fit may leave unexplained
)
MOST_SUBSTEPS = 32
LONGEST_GAP = 500
NOISY = 1e-5  # of the strongest wavenumber


def _whole_field(data: Observations) -> States:
    """With its constant points, such as a node, which no estimator is otherwise shown."""
    states = as_states(data)
    values = np.tile(data.offset, (len(states), 1))
    values[:, data.live] += as_real(states.values)
    return replace(states, values=sensor_columns(values, data.is_complex))


@dataclass(frozen=True, eq=False)
class Law(Fitted):
    equation: FieldEquation
    coefficients: np.ndarray
    substeps: int
    size: float  # the unit of the field
    gains: np.ndarray  # (wavenumber,) Wiener's filter, for the snapshots that a path starts from

    def predict(self, given: Observations, query: Query) -> Prediction:
        rows, compact = query.by_row()
        known, wanted = _whole_field(given), given.moments(rows)
        values = np.tile(known.values.mean(axis=0), (len(rows), 1))
        left, closed = np.full(len(rows), -1), np.zeros(len(rows), bool)
        for own, asked in Moments(known.steps, known.run).by_run(wanted):
            after = own.start + np.searchsorted(known.steps[own], wanted.steps[asked])
            left[asked], closed[asked] = np.where(after > own.start, after - 1, -1), after < own.stop
        elapsed = np.rint(wanted.steps - known.steps[left]).astype(int)
        span = np.rint(known.steps[(left + 1).clip(max=len(known) - 1)] - known.steps[left]).astype(int)
        closed &= span <= LONGEST_GAP
        served = np.flatnonzero((left >= 0) & (elapsed <= LONGEST_GAP))
        starts, gap = np.unique(left[served], return_inverse=True)
        lengths, path = np.zeros(len(starts), int), values[served]
        np.maximum.at(lengths, gap, np.where(closed, span, elapsed)[served])
        state, far_ends = (
            self.equation.transform(known.values[index] / self.size) * self.gains
            for index in (starts, (starts + 1).clip(max=len(known) - 1))
        )
        for step in range(1, lengths.max(initial=0) + 1):
            state[lengths >= step] = self.equation.stepped(
                state[lengths >= step], self.coefficients, self.substeps
            )
            path[elapsed[served] == step] = self.equation.fields(state[gap[elapsed[served] == step]])
        # What the path misses the far end by is spread back over the gap.
        share = np.where(closed, elapsed / np.maximum(span, 1), 0)[served, None]
        path += share * self.equation.fields(far_ends - state)[gap]
        sound = np.abs(path).max(axis=1, initial=0) < 10
        values[served[sound]] = self.size * path[sound]
        return Prediction((as_real(values) - given.offset)[compact])


@dataclass(frozen=True)
class Equation(Estimator):
    """It gives up quickly unless the field is smooth and periodic, and a semilinear equation explains it."""

    name = "equation"

    def cost(self, given: Observations, query: Query) -> float:
        is_line = given.is_table and len(given.fields) == 1 + given.is_complex
        applies = (
            is_line and given.on_grid and (given.complete.mean() > 0.1 or not given.present[query.rows[0]])
        )
        return 0.5 + 2e-6 * given.values.size if applies else np.inf

    def learn(self, data: Observations, like: Any = None) -> Law:
        if like is not None:  # a dozen numbers cannot trace the hidden snapshots
            return like
        states = _whole_field(data)
        pairs, size = states.window_starts(2), float(np.abs(states.values).max())
        points, is_real = states.values.shape[1], not data.is_complex
        refusal = KoopmanError(
            "no semilinear equation on a periodic line explains this record; use the method auto"
        )
        if points < FEWEST_POINTS or len(pairs) < FEWEST_PAIRS or not size:
            raise refusal
        probe = FieldEquation(points, is_real, 1)
        spectra, wavenumbers = probe.transform(states.values / size), np.abs(probe.wavenumbers)
        # The highest wavenumbers hold noise alone, except in snapshots with a jump or too steep a front.
        tails = np.mean(np.abs(spectra[:, wavenumbers > 0.8 * wavenumbers.max()]) ** 2, axis=1)
        peak = np.abs(spectra[:, 1:]).max()
        resolved = tails < max(3 * np.median(tails), (NOISY * peak) ** 2)
        noise, power = np.median(tails), np.mean(np.abs(spectra[resolved]) ** 2, axis=0)
        pairs = pairs[resolved[pairs] & resolved[pairs + 1]]
        strong = power >= max(1e-5 * power[1:].max(), 10 * noise)
        if len(pairs) < FEWEST_PAIRS or strong.sum() < 4:
            raise refusal
        is_noisy = noise > (NOISY * peak) ** 2
        gains = np.where(power > 1.5 * noise, 1 - noise / power, 0) if is_noisy else np.ones(len(power))
        equation = FieldEquation(points, is_real, max(wavenumbers[strong].max() / 2, 1))
        pairs = evenly(pairs, MOST_PAIRS * (3 if is_noisy else 1))
        before, after = spectra[pairs] * gains, spectra[pairs + 1] * gains
        # The trapezoid rule on the strong wavenumbers is accurate enough to start from.
        terms = (equation.terms(before) + equation.terms(after))[..., strong] / 2
        change = (after - before)[:, strong]
        matrix, target = terms.reshape(len(terms), -1), change.ravel()
        system = (as_real(matrix), as_real(target[None])[0]) if is_real else (matrix, target)
        coefficients = np.linalg.lstsq(system[0].T, system[1], rcond=1e-9)[0]
        unexplained, total = (np.sum(np.abs(part) ** 2) for part in (coefficients @ matrix - target, target))
        if not unexplained - 3 * noise * change.size < PLAUSIBLE**2 * total or unexplained > 0.5 * total:
            raise refusal
        with np.errstate(all="ignore"):
            return Law(
                equation, *_shoot(equation, coefficients, before, after, strong, gains > 0), size, gains
            )


def _shoot(
    equation: FieldEquation,
    coefficients: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    strong: np.ndarray,
    signal: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Least squares on the error after one step, with shorter substeps while they limit it."""
    from scipy.optimize import least_squares

    nudge, substeps, least = 1e-7, 2, np.inf
    parameters = np.ascontiguousarray(coefficients).view(float)

    def stepped(parameters: np.ndarray, count: int) -> np.ndarray:
        reached = equation.stepped(before, parameters.view(coefficients.dtype)[..., None, :], count)
        return np.nan_to_num(reached, nan=1e9, posinf=1e9, neginf=1e9)

    def flat(spectra: np.ndarray, used: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(spectra[..., used]).view(float).reshape(*spectra.shape[:-2], -1)

    def misses(parameters: np.ndarray, used: np.ndarray) -> np.ndarray:
        return flat(stepped(parameters, substeps) - after, used)

    def slopes(parameters: np.ndarray, used: np.ndarray) -> np.ndarray:
        tried = stepped(
            parameters + nudge * np.eye(len(parameters) + 1, len(parameters), -1), min(substeps, 4)
        )
        return flat(tried[1:] - tried[0], used).T / nudge

    # Weak wavenumbers join late: a rough start can have their phases wrong by whole turns.
    for used, evaluations in ((strong, 2), (signal, 3), (signal, 3), (signal, 3)):
        reached = stepped(parameters, substeps)
        while substeps < MOST_SUBSTEPS:
            finer = stepped(parameters, 2 * substeps)
            allowed = max(0.3 * np.linalg.norm(reached - after), 1e-7 * np.linalg.norm(after))
            if np.linalg.norm(finer - reached) <= allowed:
                break
            substeps, reached = 2 * substeps, finer
        error = float(np.linalg.norm(reached - after))
        if error > 0.9 * least or error < 3e-7 * np.linalg.norm(after):
            break
        fit = least_squares(
            misses, parameters, slopes, x_scale="jac", gtol=None, max_nfev=evaluations, args=(used,)
        )
        parameters, least = fit.x, error
    return parameters.view(coefficients.dtype), substeps
