"""Dictionaries of observables: a constant, the leading components, and nonlinear terms in the first few."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.linear import fit_linear
from koopman_core.methods.pairs import Pairs
from koopman_core.numerics.centers import farthest_points
from koopman_core.numerics.kernels import as_real, kernel_matrix, median_bandwidth

DICTIONARIES = ("monomial", "legendre", "fourier", "rbf", "delay")
MOST_TERMS = 3000
DEFAULT_TERMS = 60  # nonlinear terms, given five pairs for each
DEFAULT_DEGREE = 6
MOST_COMPONENTS = 100


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Functions of the variables `(window - shift) @ projection`, which span [-1, 1] on the fitted data."""

    family: str
    shift: np.ndarray  # (value,)
    projection: np.ndarray  # (value, variable)
    terms: np.ndarray  # (term, leading variable): exponents, wave numbers or centres
    width: float  # of the radial functions

    def __call__(self, windows: np.ndarray, bound: float = np.inf) -> np.ndarray:
        """(window, feature) values, with real variables held within ±`bound`."""
        if self.family == "delay":
            return np.column_stack([np.ones(len(windows)), (windows - self.shift) @ self.projection])
        variables = np.clip((as_real(windows) - self.shift) @ self.projection, -bound, bound)
        leading, others = np.split(variables, [self.terms.shape[1]], axis=1)
        if self.family in ("monomial", "legendre"):
            return np.hstack([self._polynomials(leading), others])
        if self.family == "rbf":
            nonlinear = kernel_matrix("gaussian", leading, self.terms, self.width)
        else:
            phases = leading @ self.terms.T
            nonlinear = np.hstack([np.cos(phases), np.sin(phases)])
        return np.column_stack([np.ones(len(windows)), variables, nonlinear])

    def _polynomials(self, variables: np.ndarray) -> np.ndarray:
        family = (
            np.polynomial.legendre.legvander
            if self.family == "legendre"
            else np.polynomial.polynomial.polyvander
        )
        exponents = self.terms.astype(int)
        table = family(variables, exponents.max())
        products = table[:, 0, exponents[:, 0]]
        for variable in range(1, variables.shape[1]):
            products *= table[:, variable, exponents[:, variable]]
        return products


def make_dictionary(
    family: str,
    pairs: Pairs,
    degree: int | None = None,
    components: int | None = None,
    centers: int | None = None,
    bandwidth: float | None = None,
    seed: int = 0,
) -> Dictionary:
    """A dictionary sized to the pairs wherever a setting is None. `bandwidth` is σ in exp(-d²/σ)."""
    values = pairs.states.values
    if family != "delay" and np.iscomplexobj(values):
        # Splitting whole windows puts all real parts first; splitting snapshots interleaves them.
        parts = np.arange(2 * pairs.delays * values.shape[1]).reshape(pairs.delays, 2, -1)
        axes = _principal_axes(pairs, as_real(values), components)[parts.transpose(1, 0, 2).ravel()]
    else:
        axes = _principal_axes(pairs, values, components)
    sample = pairs.sample(10_000, seed)
    windows = np.concatenate([sample.before, sample.after])
    if family == "delay":
        shift = windows.mean(axis=0)
        return Dictionary(
            family,
            shift,
            axes / _nonzero(np.abs((windows - shift) @ axes).max(axis=0)),
            np.zeros((1, 1)),
            1.0,
        )
    windows = as_real(windows)
    shift = windows.mean(axis=0)
    scores = (windows - shift) @ axes
    low, high = scores.min(axis=0), scores.max(axis=0)
    shift = shift + axes @ ((low + high) / 2)
    radii = _nonzero((high - low) / 2)
    count = min(components or (10 if degree else 4), axes.shape[1])
    budget = max(min(len(pairs) // 5, DEFAULT_TERMS), 1)
    if family == "rbf":
        _check_size(centers or 0, "centers")
        radii[:] = radii.max()  # one scale for all keeps distances
        leading = (windows - shift) @ axes[:, :count] / radii[0]
        points = leading[farthest_points(leading, centers or budget, seed)]
        width = bandwidth / radii[0] ** 2 if bandwidth else median_bandwidth("gaussian", points)
        return Dictionary(family, shift, axes / radii, points, float(width))
    size = _wave_count if family == "fourier" else _polynomial_count
    degree = degree or max(d for d in range(1, DEFAULT_DEGREE + 1) if d == 1 or size(count, d) <= budget)
    _check_size(size(count, degree), "degree or components")
    terms = _exponents(count, degree)
    return Dictionary(
        family, shift, axes / radii, _wave_numbers(terms) if family == "fourier" else terms, 1.0
    )


def _principal_axes(pairs: Pairs, values: np.ndarray, components: int | None) -> np.ndarray:
    """(value, axis), orthonormal: the centred windows' leading directions, or a few sensors themselves."""
    centred = values - values.mean(axis=0)
    size = pairs.delays * values.shape[1]
    if not centred[pairs.starts].any():
        return np.eye(size, 1)
    # The count comes from the uncentred windows, since only they can follow a linear map exactly.
    count = components or len(fit_linear(replace(pairs.states, values=values), pairs.delays).operator)
    axes = fit_linear(replace(pairs.states, values=centred), pairs.delays, count).encoder
    if axes.shape[1] == size <= 4:
        return np.eye(size)
    return axes[:, : components or MOST_COMPONENTS]


def _nonzero(scales: np.ndarray) -> np.ndarray:
    return np.where(scales > 0, scales, 1.0)


def _polynomial_count(variables: int, degree: int) -> int:
    return comb(variables + degree, degree)


def _wave_count(variables: int, degree: int) -> int:
    return sum(2**used * comb(variables, used) * comb(degree, used) for used in range(1, variables + 1))


def _check_size(terms: int, setting: str) -> None:
    if terms > MOST_TERMS:
        raise KoopmanError(
            f"a dictionary of {terms:,} terms is past the limit of {MOST_TERMS:,}; lower {setting}"
        )


def _exponents(variables: int, degree: int) -> np.ndarray:
    """Every row of whole numbers from 0 whose sum is at most `degree`."""
    choices = combinations_with_replacement(range(variables + 1), degree)
    return np.array([np.bincount(choice, minlength=variables + 1)[1:] for choice in choices], float)


def _wave_numbers(exponents: np.ndarray) -> np.ndarray:
    """The same rows with every choice of signs but the first's, for a period of twice the data's range."""
    rows = exponents[1:]
    for variable in range(1, rows.shape[1]):
        mirrored = rows[(rows[:, variable] > 0) & rows[:, :variable].any(axis=1)]
        mirrored[:, variable] *= -1
        rows = np.concatenate([rows, mirrored])
    return rows * np.pi / 2
