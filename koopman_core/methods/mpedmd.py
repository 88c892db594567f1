"""Measure-preserving extended DMD (Colbrook 2023)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from koopman_core.methods.dictionary_dynamics import DictionaryDynamics
from koopman_core.methods.edmd import EDMD, trial_error
from koopman_core.methods.states import States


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

    Every eigenvalue has modulus 1 by construction, which verifies nothing: read the residuals. The averages
    before and after a step must agree, so without weights `taper` fades each long stretch's ends.
    """

    name: ClassVar[str] = "mpedmd"
    taper: bool = True

    def learn(self, states: States) -> UnitaryDynamics:
        full = self._unitary(states)
        if callable(self.dictionary) or self.dictionary == "delay" or self.degree or self.centers:
            return full
        # A unitary matrix damps nothing, so terms that the pairs do not settle spoil every forecast.
        least = (replace(self, centers=1) if self.dictionary == "rbf" else replace(self, degree=1))._unitary(
            states
        )
        last = states.windows(states.window_starts(full.memory)[-1:], full.memory).reshape(1, -1)
        extrapolates = np.linalg.norm(full.observables(last)) > 1  # more than all the fitted pairs together
        if extrapolates or trial_error(least, states) < 0.7 * trial_error(full, states) - 1e-3:
            return replace(least, remarks=f"{least.remarks}\nA larger dictionary was tried, and did worse.")
        return full

    def _unitary(self, states: States) -> UnitaryDynamics:
        if self.taper and states.weights is None:
            states = replace(states, weights=_taper(states))
        fitted = self._least_squares(states)
        matrix = fitted.operator
        if not callable(self.dictionary) and self.rank is None:
            # A named dictionary's first term is 1. Sampling error must not turn the mean into an oscillation.
            constant = np.linalg.pinv(fitted.basis)[:, :1]
            mean = constant @ constant.conj().T / np.linalg.norm(constant) ** 2
            matrix = matrix - mean @ matrix + mean
        left, _, right = np.linalg.svd(matrix)
        return UnitaryDynamics(**(vars(fitted) | {"operator": left @ right}))


def _taper(states: States) -> np.ndarray:
    """sin³ over the pairs of each stretch, with mean 1. Short stretches, which it would thin out, keep 1."""
    weights = np.ones(len(states))
    for stretch in states.stretches(shortest=12):
        weights[stretch] = 2.36 * np.hanning(stretch.stop - stretch.start + 1)[1:] ** 1.5 + 1e-4
    return weights
