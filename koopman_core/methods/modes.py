"""A discrete spectrum: the record as a sum of Koopman modes, with amplitudes from the given entries."""

from dataclasses import dataclass

import numpy as np

from koopman_core.methods.optdmd import find_exponents, runs_of
from koopman_core.methods.snapshots import as_states, snapshot_cost
from koopman_core.numerics.exponentials import Exponents, fit_amplitudes, refine, waves
from koopman_core.numerics.gram import principal_axes
from koopman_core.numerics.kernels import as_real
from koopman_core.numerics.windows import evenly
from koopman_core.selection.estimator import Estimator, Fitted, Prediction
from koopman_core.series.observations import Moments, Observations, Query
from koopman_core.series.standardising import sensor_columns

MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Tones(Fitted):
    exponents: Exponents

    @property
    def memory(self) -> int:
        return 4 * len(self.exponents.values)

    def predict(self, given: Observations, query: Query) -> Prediction:
        wanted, compact = query.by_row()
        mean, variance = np.zeros((2, len(wanted), given.values.shape[1]))
        for rows, columns in given.patterns:
            if given.variance is not None:  # a row that was mostly guessed would spoil the amplitudes
                rows = rows[given.variance[rows] <= 3 * np.median(given.variance[rows])]
            values = sensor_columns(given.values[np.ix_(rows, columns)], given.is_complex)
            found, leverage = self._summed(given.moments(rows), values, given.moments(wanted))
            mean[:, columns], variance[:, columns] = as_real(found), 1 + leverage[:, None]
        return Prediction(mean[compact], variance[compact])

    def _summed(self, known: Moments, values: np.ndarray, wanted: Moments) -> tuple[np.ndarray, np.ndarray]:
        rates = self.exponents.values
        # The search centres its own rows, so it may need no constant where other rows do.
        rates = np.append(0, rates) if rates.all() else rates
        total, leverage = np.zeros((len(wanted.steps), values.shape[1]), complex), np.ones(len(wanted.steps))
        for rows, asked in known.by_run(wanted):
            sample = evenly(np.arange(rows.start, rows.stop), MOST_ROWS)
            steps, own, offset = known.steps[sample], rates, 0
            if len(steps) < len(rates) and known.run[-1] > known.run[0] and len(rates) > 1 and not rates[0]:
                # A run too short for all its amplitudes borrows the offset of the longest.
                longest = known.run == np.bincount(known.run).argmax()
                own, offset = (
                    rates[1:],
                    fit_amplitudes(rates, (known.steps[longest], values[longest])).amplitudes[0],
                )
            fit, there = (
                fit_amplitudes(own, (steps, values[sample] - offset)),
                waves(own, wanted.steps[asked] - steps[0]),
            )
            total[asked] = offset + there @ fit.amplitudes
            leverage[asked] = (np.abs(there @ fit.from_span) ** 2).sum(axis=1)
        return total if np.iscomplexobj(values) else total.real, leverage


@dataclass(frozen=True)
class Modes(Estimator):
    """The exponents of `OptDMD` or, if not `damped`, of `Fourier`."""

    searches = True

    rank: int | None = None
    damped: bool = True

    @property
    def name(self) -> str:
        return "optdmd" if self.damped else "fourier"

    def cost(self, given: Observations, query: Query) -> float:
        return snapshot_cost(
            given, query, 0.3 + len(given.patterns) * (1e-3 + 2e-6 * min(len(given), MOST_ROWS))
        )

    def learn(self, data: Observations, like: Tones | None = None) -> Tones:
        if like is not None and (20 * len(like.exponents.parameters) <= len(data) or data.run[-1] >= 24):
            return like
        states = as_states(data)
        if like is None:
            return Tones(find_exponents(states, self.rank, self.damped))
        # So many rates, fitted to the hidden snapshots too, would flatter the backtest.
        leading = principal_axes(states.values - states.values.mean(axis=0))[:, :24]
        runs = [run for run in runs_of(states, states.values @ leading) if len(run[0]) > 1]
        return Tones(refine(like.exponents, runs, 2).exponents) if runs else like
