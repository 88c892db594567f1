"""The default method. It forecasts with the engine; its spectrum is that of the model that describes best."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.completeness import is_markov
from koopman_core.methods.described import Described, described
from koopman_core.methods.dmd import DMD
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.fourier import Fourier
from koopman_core.methods.hankel import HankelDMD
from koopman_core.methods.interpolation import Mean
from koopman_core.methods.kedmd import KernelEDMD
from koopman_core.methods.markov import transfer_operator
from koopman_core.methods.model import Model
from koopman_core.methods.optdmd import OptDMD
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.preparation import Prepared
from koopman_core.methods.states import States
from koopman_core.methods.stepping import Stepping
from koopman_core.methods.survey import NEARLY_ALL, Survey
from koopman_core.numerics.exponent_search import MOST_EXPONENTS
from koopman_core.numerics.kernels import as_real
from koopman_core.numerics.red_noise import is_white
from koopman_core.progress import track
from koopman_core.selection.backtest import CLEAR_WIN, NO_SKILL, ROUNDING_ERROR, Backtest
from koopman_core.selection.folds import future_gaps
from koopman_core.series.observations import Observations

TRUSTED = 0.3  # of the mean's error; a model this good may forecast beyond the record's range
HORIZON = 50
FEWEST_TO_HOLD_OUT = 12
PAIRS_PER_KERNEL_COORDINATE = 12  # with fewer, a kernel only interpolates
FEWEST_TO_DESCRIBE = 32
MOST_MARKOV_COORDINATES = 12

Choice = tuple[Method, Dynamics, tuple[str, ...]]


@dataclass(frozen=True)
class Auto(Method):
    """Forecasts blend the estimators that did best in a backtest, as `reconstruct` does.

    The spectrum of a measured record is the tones and resonances that stand above its background, or the
    transfer operator of a Markov process. A clean or short record gets the model that best continues it.
    With a `rank`, `delays` or `lag`, that one model makes the forecasts too.
    """

    name: ClassVar[str] = "auto"

    rank: int | None = None
    delays: int | None = None
    seed: int = 0
    lag: int = 1

    def __post_init__(self) -> None:
        check_counts(lag=self.lag)

    @property
    def blends(self) -> bool:
        return self.rank is None and self.delays is None and self.lag == 1

    def learn(self, states: States) -> Dynamics:
        return self._choose(Survey(states))[1]

    def _model(self, prepared: Prepared) -> Model:
        survey = Survey(prepared.states)
        method, dynamics, remarks = self._choose(survey)
        model = method._wrapped(prepared, dynamics)
        if self.blends or self.lag > 1:
            model = replace(model, find_outlook=partial(prepared.outlook, self), blends=self.blends)
        return replace(model, remarks=(*model.remarks, *remarks), survey=survey)

    def _choose(self, survey: Survey) -> Choice:
        states = survey.states
        if self.rank is not None or self.delays is not None:
            return self._best_forecaster(states)
        if self.lag > 1:
            return self._markov(states)
        if not survey.is_possible or len(states) < FEWEST_TO_DESCRIBE:
            return self._best_forecaster(states)
        oscillations = [each for each in survey.components if each.significant and each.exponent.imag]
        is_driven = any(each.driven for each in oscillations)
        if not survey.has_noise_floor and survey.unexplained > NEARLY_ALL:
            return self._best_forecaster(states)
        if not oscillations and states.values.shape[1] <= MOST_MARKOV_COORDINATES and is_markov(states):
            return self._markov(states)
        if not is_driven and survey.may_hide_a_transient and len(oscillations) < MOST_EXPONENTS // 2:
            # A transient is a sum of exponentials that are too slow or too brief to show as peaks.
            curves = OptDMD().learn(states)
            if _leaves_only_noise(curves, survey):
                return OptDMD(), curves, ("Chose optdmd for the spectrum: its modes leave only noise.",)
        remark = "The spectrum is what stands above the record's own background."
        return Described(), described(survey), (remark,)

    def _markov(self, states: States) -> Choice:
        method = transfer_operator(states, self.seed)
        remark = "Chose edmd for the spectrum: each snapshot is taken as the whole state of a random process."
        return method, method.learn(states), (remark,)

    def _candidates(self, states: States) -> list[Method]:
        hankel = HankelDMD(delays=self.delays, rank=self.rank)
        if self.delays is not None:
            return [hankel]
        # Each run has amplitudes of its own, so short ones say nothing about exponents.
        methods: list[Method] = (
            [OptDMD(self.rank)] if np.bincount(states.run).max() >= 6 or not states.run.any() else []
        )
        if methods and self.rank is None:
            # On measured records a few undamped tones often outlast a closer fit.
            methods += [Fourier(2 * tones) for tones in (1, 2, 4) if 16 * tones <= len(states)]
        if (pairs := len(states.window_starts(2))) >= 2:
            methods += [DMD(rank=self.rank), hankel]
            if states.values.shape[1] <= 16 and pairs >= PAIRS_PER_KERNEL_COORDINATE * 16:
                methods.append(KernelEDMD(kernel="gaussian", rank=self.rank, seed=self.seed))
        return methods or [OptDMD(self.rank)]

    def _best_forecaster(self, states: States) -> Choice:
        candidates = self._candidates(states)
        if len(candidates) == 1 or len(states) < FEWEST_TO_HOLD_OUT:
            best = candidates[0]
            dynamics = best.learn(states)
            if (
                isinstance(best, OptDMD)
                and not _stays_in_range(dynamics, states)
                and not _is_exact(dynamics, states)
            ):
                best, dynamics = Fourier(self.rank), Fourier(self.rank).learn(states)
            return best, dynamics, (f"Chose {best.name} for the spectrum.",)
        errors = _forecast_errors(candidates, states)
        while True:
            # Among models without skill the first stays, which on noise is the mean.
            best = reduce(lambda held, new: new if errors[new] < CLEAR_WIN * errors[held] else held, errors)
            dynamics, error = best.learn(states), errors.pop(best)
            # The fit to the whole record is not the one that was validated, and may have found new growth.
            if error < TRUSTED or not errors or _stays_in_range(dynamics, states):
                break
        chosen = (
            f"Chose {best.name} for the spectrum. Its held-out forecasts had {error:.2g} of the mean's error."
        )
        return best, dynamics, (chosen, *["It has no skill over the mean there."] * (error >= NO_SKILL))


def _forecast_errors(candidates: list[Method], states: States) -> dict[Method, float]:
    """Over the mean's error. The first that is exact ends the search."""
    data = Observations(
        as_real(states.values),
        states.steps,
        states.run,
        on_grid=states.on_grid,
        is_complex=np.iscomplexobj(states.values),
        resolution=states.resolution,
    )
    backtest, errors = Backtest(future_gaps(data, HORIZON)), {}
    backtest.enter(Mean())
    for method in track(candidates, "Choosing a method"):
        backtest.enter(Stepping(method))
        errors[method] = backtest.errors.get(Stepping(method), np.inf) / max(backtest.errors[Mean()], 1e-300)
        if errors[method] < ROUNDING_ERROR:
            break
    return errors


def _leaves_only_noise(dynamics: Dynamics, survey: Survey) -> bool:
    """Whether the remainder is white or at rounding, and no larger than what the survey's lines leave."""
    first = survey.states.subset(survey.states.run == 0)
    remainder = first.values - dynamics.trajectory(first, first.steps)
    share = np.mean(np.abs(remainder) ** 2) / max(first.values.var(axis=0).mean(), 1e-300)
    if share < NEARLY_ALL:
        return bool(share < max(2 * survey.unexplained, 1e-12))
    # Red noise is whitened by enough sinusoids too, but those do not decay.
    has_transient = np.abs(np.log(np.abs(dynamics.spectrum()[0]))).max() * np.ptp(first.steps) > 0.05
    is_brief = len(dynamics.spectrum()[0]) <= 2 * len(survey.components) + 8
    return bool(
        has_transient
        and is_white(remainder)
        and (is_brief or share < 0.01)
        and share < 0.5 * survey.unexplained
    )


def _is_exact(dynamics: Dynamics, states: States) -> bool:
    """With nothing to hold out, only an exact fit is reason enough to forecast growth."""
    first = states.subset(states.run == 0)
    miss = np.linalg.norm(dynamics.trajectory(states, first.steps) - first.values)
    return bool(miss <= 1e-5 * np.linalg.norm(first.values - first.values.mean(axis=0)))


def _stays_in_range(dynamics: Dynamics, states: States) -> bool:
    mean = states.values.mean(axis=0)
    try:
        with np.errstate(all="ignore"):
            reach = np.linalg.norm(dynamics.forecast(states, HORIZON) - mean, axis=1).max()
    except KoopmanError:
        return True  # the record ends too raggedly for a forecast, which is no fault of the fit
    return bool(reach <= 1.5 * np.linalg.norm(states.values - mean, axis=1).max())
