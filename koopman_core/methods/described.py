"""The model of a measured record: the tones, resonances and decays that its survey finds."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.heldout import heldout_residuals
from koopman_core.methods.optdmd import ModeSum, OptDMD, history_length
from koopman_core.methods.states import States
from koopman_core.methods.survey import Component, Survey
from koopman_core.numerics.exponentials import waves

LONGEST_HISTORY = 6000  # values


@dataclass(frozen=True)
class Described(OptDMD):
    name: ClassVar[str] = "auto"

    def learn(self, states: States) -> ModeSum:
        return described(Survey(states))

    def residuals(self, dynamics: Dynamics, states: States) -> np.ndarray:
        """What noise drives follows no curve, so the residual is the eigenfunction's if it can be."""
        has_windows = 4 * len(states.window_starts(2 * dynamics.memory)) > len(states)
        residuals = heldout_residuals(self.learn, dynamics, states) if has_windows else None
        return (
            super().residuals(dynamics, states)
            if residuals is None or np.isnan(residuals).all()
            else residuals
        )


def described(survey: Survey) -> ModeSum:
    states, first = survey.states, survey.states.subset(survey.states.run == survey.states.run[0])
    terms = [term for component in survey.components for term in _terms(component, first)]
    exponents = np.array([0, *(term.exponent for term in terms)], complex)
    modes = np.array([states.values.mean(axis=0), *(term.mode for term in terms)], complex)
    curves = np.array([False, *(not term.driven for term in terms)])
    if states.run.any():
        curves[0] = True
        fitted = ModeSum.fitted(exponents[curves], states)
        final = np.zeros_like(modes)
        modes[curves], final[curves] = fitted.modes, fitted.final_modes
    else:
        times = states.steps - states.steps[0]
        for exponent, mode in zip(exponents[curves], modes[curves], strict=True):
            modes[0] -= np.exp(exponent * times).mean() * mode
        final = modes * waves(exponents, times[-1:]).T
    length = history_length(modes)
    if length > 1:
        # A short window tells close tones apart only by magnifying the noise.
        closest = np.abs(exponents[:, None] - exponents)[np.triu_indices(len(exponents), 1)].min()
        longest = min(len(first) // 6, LONGEST_HISTORY // modes.shape[1])
        length = max(length, int(min(np.pi / max(closest, 1e-9), longest)))
    return ModeSum(exponents, modes, final, length)


def _terms(component: Component, first: States) -> list[Component]:
    """With a conjugate if the record is real. What noise drives takes the record's opening phase."""
    if component.driven:
        opening = first.subset(slice(int(2 - 1 / component.exponent.real)))
        wave = np.exp(component.exponent * (opening.steps - opening.steps[0]))
        overlap = wave.conj() @ (opening.values - first.values.mean(axis=0)) @ component.mode.conj()
        component = replace(component, mode=component.mode * np.exp(1j * np.angle(overlap)))
    if np.iscomplexobj(first.values) or component.exponent.imag in (0, np.pi):
        return [component]
    half = replace(component, mode=component.mode / 2)
    return [half, replace(half, exponent=half.exponent.conjugate(), mode=half.mode.conj())]
