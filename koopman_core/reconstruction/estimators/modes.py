"""A discrete spectrum: the record as a sum of Koopman modes."""

from functools import partial

import numpy as np

from koopman_core.methods.optdmd import find_exponents, runs_of
from koopman_core.methods.states import States
from koopman_core.numerics.exponentials import fit_amplitudes, refine, waves
from koopman_core.numerics.gram import principal_axes
from koopman_core.reconstruction.estimators.base import Estimate, Estimator, Moments, by_run

MOST_ROWS = 20_000


def mode_estimator(states: States, rank: int | None = None, damped: bool = True) -> Estimator:
    exponents = find_exponents(states, rank, damped)
    leading = principal_axes(states.values[:1000] - states.values.mean(axis=0))[:, :24]

    def predict(known: States, wanted: Moments) -> Estimate:
        rates = exponents.values
        is_free = 20 * len(exponents.parameters) > len(states)
        if is_free and len(known) < len(states) and known.run[-1] < 24:
            # Rates that were fitted to the hidden snapshots too would flatter the validation.
            runs = [run for run in runs_of(known, known.values @ leading) if len(run[0]) > 1]
            rates = refine(exponents, runs, 2).exponents.values
        values = np.empty((len(wanted.steps), known.values.shape[1]), known.values.dtype)
        variance = np.empty(len(values))
        for rows, asked in by_run(known, wanted):
            steps, given = known.steps[rows], known.values[rows]
            if len(steps) > MOST_ROWS:
                sample = np.unique(np.random.default_rng(0).choice(len(steps), MOST_ROWS))
                steps, given = steps[sample], given[sample]
            own, offset = rates, 0
            if len(steps) < len(rates) and known.run[-1] > known.run[0] and len(rates) > 1 and not rates[0]:
                # A run too short for all its amplitudes borrows the offset of the longest.
                longest = known.subset(known.run == np.bincount(known.run).argmax())
                own, offset = rates[1:], fit_amplitudes(rates, (longest.steps, longest.values)).amplitudes[0]
            fit = fit_amplitudes(own, (steps, given - offset))
            with np.errstate(over="ignore", invalid="ignore"):
                there = waves(own, wanted.steps[asked] - steps[0])
                total = offset + there @ fit.amplitudes
                leverage = np.abs(there @ fit.from_span) ** 2
            values[asked] = total if np.iscomplexobj(values) else total.real
            variance[asked] = 1 + leverage.sum(axis=1)
        return Estimate(values, variance)

    again = partial(mode_estimator, rank=rank, damped=damped)
    return Estimator("optdmd" if damped else "fourier", predict, search_again=again)
