"""Measure-preserving extended DMD (Colbrook 2023)."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from koopman_core.methods.dictionary_dynamics import DictionaryDynamics
from koopman_core.methods.edmd import EDMD, trial_error
from koopman_core.methods.states import States

CLOSED = 1e-6  # the distance from the unit circle that rounding explains
MOST_SKEW = 1e4  # the condition number of the eigenvectors
LONG_RUN = 500


@dataclass(frozen=True, eq=False)
class UnitaryDynamics(DictionaryDynamics):
    kind: ClassVar[str] = "dictionary-unitary"

    @cached_property
    def eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Schur vectors stay orthonormal also where eigenvalues coincide."""
        from scipy.linalg import rsf2csf, schur

        triangle, vectors = schur(self.operator)
        if np.isrealobj(triangle):
            triangle, vectors = rsf2csf(triangle, vectors)
        return np.diag(triangle).copy(), vectors


@dataclass(frozen=True)
class MpEDMD(EDMD):
    """The unitary matrix nearest to EDMD's: with K = UΣV* on orthonormal observables, it is UV*.

    Every eigenvalue has modulus 1 by construction, which verifies nothing: read the residuals. Orthonormal
    means under the invariant measure, which a record only samples. So without weights `taper` fades each
    long stretch's ends, and a named dictionary that closes takes its metric from its eigenfunctions.
    """

    name: ClassVar[str] = "mpedmd"
    taper: bool = True

    def learn(self, states: States) -> UnitaryDynamics:
        if callable(self.dictionary) or self.degree or self.centers:
            return self._unitary(self._tapered_fit(states), states)
        smallest = replace(self, centers=1) if self.dictionary == "rbf" else replace(self, degree=1)
        fitted = smallest._tapered_fit(states)
        chosen = self._better_dictionary(fitted, states)
        return _in_state_metric(fitted) if _loses_constant_norm(chosen, states) else chosen

    def _better_dictionary(self, fitted: DictionaryDynamics, states: States) -> UnitaryDynamics:
        least = self._unitary(fitted, states)
        if _closes(fitted):
            return least
        # Under noise nothing closes exactly, so free runs decide between the two metrics.
        if states.weights is None and (balanced := _in_eigenfunction_metric(fitted)):
            least = min(least, _nearest_unitary(balanced), key=lambda one: trial_error(one, states))
        if self.dictionary == "delay":
            return least
        # A unitary matrix damps nothing, so terms that the pairs do not settle spoil every forecast.
        full = self._unitary(self._tapered_fit(states), states)
        if len(full.operator) == len(least.operator) and self.rank is None:
            return least
        last = states.windows(states.window_starts(full.memory)[-1:], full.memory).reshape(1, -1)
        extrapolates = np.linalg.norm(full.observables(last)) > 1  # more than all the fitted pairs together
        if extrapolates or _runs_better(least, full, states):
            return replace(least, remarks=f"{least.remarks}\nA larger dictionary was tried, and did worse.")
        return full

    def _tapered_fit(self, states: States) -> DictionaryDynamics:
        if self.taper and states.weights is None:
            states = replace(states, weights=_taper(states))
        return self._least_squares(states)

    def _unitary(self, fitted: DictionaryDynamics, states: States) -> UnitaryDynamics:
        if callable(self.dictionary):
            return _nearest_unitary(fitted)
        if states.weights is None and _closes(fitted) and (balanced := _in_eigenfunction_metric(fitted)):
            return _nearest_unitary(balanced)
        if self.rank is None:
            # A named dictionary's first term is 1. Sampling error must not turn the mean into an oscillation.
            constant = np.linalg.pinv(fitted.basis)[:, :1]
            mean = constant @ constant.conj().T / np.linalg.norm(constant) ** 2
            fitted = replace(fitted, operator=fitted.operator - mean @ fitted.operator + mean)
        return _nearest_unitary(fitted)


def _nearest_unitary(fitted: DictionaryDynamics) -> UnitaryDynamics:
    left, _, right = np.linalg.svd(fitted.operator)
    shared = {field.name: getattr(fitted, field.name) for field in fields(fitted)}
    return UnitaryDynamics(**(shared | {"operator": left @ right}))


def _runs_better(least: UnitaryDynamics, full: UnitaryDynamics, states: States) -> bool:
    """Any win counts where `least` follows the record. On chaos both lose it, and only a clear win does."""
    error = trial_error(least, states)
    variation = np.linalg.norm(states.values - states.values.mean(axis=0))
    follows = error * np.linalg.norm(states.values) < 0.3 * variation
    return bool(error < (1 if follows else 0.7) * trial_error(full, states))


def _closes(fitted: DictionaryDynamics) -> bool:
    """Whether least squares loses no energy, as on a span that a measure-preserving map keeps."""
    return bool(np.abs(np.abs(fitted.eigenpairs[0]) - 1).max() < CLOSED)


def _in_eigenfunction_metric(fitted: DictionaryDynamics) -> DictionaryDynamics | None:
    """The same fit on observables in which its eigenfunctions V are orthonormal: those times (VV*)^½.

    Under the invariant measure eigenfunctions are orthogonal, however little of it the samples cover.
    None if they are too nearly dependent for that to be believed.
    """
    left, sizes, _ = np.linalg.svd(fitted.eigenpairs[1])
    if sizes[0] > MOST_SKEW * sizes[-1]:
        return None
    root = (left * sizes) @ left.conj().T
    root = root if np.iscomplexobj(fitted.operator) else root.real
    return replace(
        fitted,
        operator=np.linalg.solve(root, fitted.operator @ root),
        decoder=np.linalg.solve(root, fitted.decoder),
        start=fitted.start @ root,
        basis=fitted.basis @ root,
        remarks=f"{fitted.remarks}\nUsed the metric in which the eigenfunctions are orthogonal.",
    )


def _loses_constant_norm(dynamics: UnitaryDynamics, states: States) -> bool:
    """Whether the record's snapshots all have about one norm, which a long forecast does not keep.

    The samples' metric gives directions of noise the weight of the signal's, and a rotation mixes the two.
    """
    norms = np.linalg.norm(states.values, axis=1)
    if dynamics.memory > 1 or norms.std() > 0.1 * norms.mean():
        return False
    ahead = np.linalg.norm(dynamics.advance(states.values[-1:], LONG_RUN), axis=1)
    return bool(np.ptp(ahead) > max(6 * norms.std(), 0.02 * norms.mean()))


def _in_state_metric(fitted: DictionaryDynamics) -> UnitaryDynamics:
    """The orthogonal Procrustes fit to the states themselves, whose forecasts keep their norm."""
    left, sizes, _ = np.linalg.svd(fitted.decoder, full_matrices=False)
    kept = sizes > 1e-8 * sizes[0]
    into, back = left[:, kept] * sizes[kept], (left[:, kept] / sizes[kept]).conj().T
    return _nearest_unitary(
        replace(
            fitted,
            operator=into.conj().T @ fitted.operator @ into,
            decoder=back @ fitted.decoder,
            start=fitted.start @ into,
            basis=fitted.basis @ into,
            remarks=f"{fitted.remarks}\nUsed the states' own metric, since the record keeps their norm.",
        )
    )


def _taper(states: States) -> np.ndarray:
    """sin³ over the pairs of each stretch, with mean 1. Short stretches, which it would thin out, keep 1."""
    weights = np.ones(len(states))
    for stretch in states.stretches(shortest=12):
        weights[stretch] = 2.36 * np.hanning(stretch.stop - stretch.start + 1)[1:] ** 1.5 + 1e-4
    return weights
