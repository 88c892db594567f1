"""One answer to any query: each independent block of columns, and each kind of gap, gets its ensemble."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from koopman_core.selection.ensemble import Ensemble, FittedEnsemble
from koopman_core.selection.estimator import Fitted, Prediction
from koopman_core.selection.folds import OUTAGE, Kind, absent_gaps, future_gaps, hole_gaps, recent
from koopman_core.selection.independence import independent_blocks
from koopman_core.selection.report import Report
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Observations, Query

Choice = Callable[[Kind], Ensemble]

REFITS = 4


def _blocks(given: Observations, choice: Choice) -> list[np.ndarray]:
    """A named method sees all the columns, as it does in `fit`."""
    if not len(given.live):
        return []
    return [np.arange(given.values.shape[1])] if choice("absent").named else independent_blocks(given)


def _within(query: Query, columns: np.ndarray, width: int) -> tuple[np.ndarray, Query]:
    """Which entries lie in `columns`, and those entries with the columns numbered anew."""
    numbers = np.full(width, -1)
    numbers[columns] = np.arange(len(columns))
    index = np.flatnonzero(numbers[query.columns] >= 0)
    return index, Query(query.rows[index], numbers[query.columns[index]])


def _observed_rows(given: Observations) -> Observations:
    return given if given.coverage.all() else given.subset(given.coverage > 0)


def answer(given: Observations, query: Query, choice: Choice, seed: int) -> tuple[Prediction, list[Report]]:
    """The wanted entries with calibrated variances, and how each kind of them was validated."""
    mean, variance = np.empty((2, len(query.rows)))
    reports = []
    for columns in _blocks(given, choice):
        index, own = _within(query, columns, given.values.shape[1])
        for members, prediction, report in _by_kind(given.select(columns), own, given.present, choice, seed):
            mean[index[members]], variance[index[members]] = prediction
            reports.append(replace(report, columns=columns))
    return Prediction(mean, variance), reports


def _by_kind(
    given: Observations, query: Query, present: np.ndarray, choice: Choice, seed: int
) -> Iterator[tuple[np.ndarray, Prediction, Report]]:
    """`present` flags the times at which the record has a value, if perhaps in another block."""
    data, rows = _observed_rows(given), np.arange(len(given))
    brackets = Brackets(given, Query(rows, np.zeros_like(rows)), whole_rows=True)
    is_empty, has_past, has_future = given.coverage == 0, brackets.before >= 0, brackets.after >= 0
    # In a run where this block saw nothing, its columns' means are all that can be said.
    is_inner = is_empty & (has_past == has_future)
    # A short hole at the record's edge is not worth a forecaster of its own.
    is_inner |= is_empty & present & (brackets.nearest < OUTAGE * data.spacing)
    kinds = []
    if len(members := np.flatnonzero(~is_empty[query.rows])):
        holes = Query((np.cumsum(~is_empty) - 1)[query.rows[members]], query.columns[members])
        kinds.append((members, hole_gaps(data, holes, seed)))
    if len(members := np.flatnonzero(is_inner[query.rows])):
        kinds += [(members[part], gaps) for part, gaps in absent_gaps(data, given, query.take(members), seed)]
    for members, gaps in kinds:
        ensemble, report = choice(gaps.kind).learn(gaps)
        yield members, ensemble.predict(gaps.given, gaps.query), report
    # The time before a record is the future of that record in reverse.
    for is_open, backward in ((has_past & ~has_future, False), (has_future & ~has_past, True)):
        members = np.flatnonzero((is_empty & is_open & ~is_inner)[query.rows])[:: -1 if backward else 1]
        if len(members):
            wanted, record = query.take(members), given.reversed() if backward else given
            wanted = Query(len(given) - 1 - wanted.rows, wanted.columns) if backward else wanted
            ensemble, report = _forecasting(record, choice)
            counts = np.bincount(wanted.columns, minlength=len(report.wanted))
            yield members, _continued(ensemble, record, wanted), replace(report, wanted=counts)


def _forecasting(given: Observations, choice: Choice) -> tuple[FittedEnsemble, Report]:
    """A named method is refitted only once: its band alone is at stake, and a fit may be slow."""
    ensemble = choice("future")
    return ensemble.learn(future_gaps(_observed_rows(given), refits=1 if ensemble.named else REFITS))


def _continued(ensemble: FittedEnsemble, given: Observations, query: Query) -> Prediction:
    """Entries after the ends of runs, each from the latest rows of its own."""
    mean, variance = np.empty((2, len(query.rows)))
    for rows in given.runs():
        inside = slice(*np.searchsorted(query.rows, [rows.start, rows.stop]))
        if inside.start < inside.stop:
            run, wanted = given.subset(rows), query.take(inside)
            past = recent(_observed_rows(run.with_columns(given.live)))
            asked, compact = wanted.by_row()
            extended, new = past.including(given.moments(asked))
            mean[inside], variance[inside] = ensemble.predict(
                extended, Query(new[compact.rows], compact.columns)
            )
    return Prediction(mean, variance)


@dataclass(frozen=True, eq=False)
class Forecaster(Fitted):
    """The ensembles that `answer` would use for the future, kept so that they can start from anywhere."""

    blocks: tuple[np.ndarray, ...]
    ensembles: tuple[FittedEnsemble, ...]
    reports: tuple[Report, ...]

    @classmethod
    def learn(cls, data: Observations, choice: Choice) -> "Forecaster":
        blocks = _blocks(data, choice)
        fits = [_forecasting(data.select(block), choice) for block in blocks]
        reports = tuple(
            replace(report, columns=block) for block, (_, report) in zip(blocks, fits, strict=True)
        )
        return cls(tuple(blocks), tuple(ensemble for ensemble, _ in fits), reports)

    def band_only(self) -> "Forecaster":
        return replace(self, ensembles=tuple(ensemble.band_only() for ensemble in self.ensembles))

    @property
    def memory(self) -> int:
        return max((ensemble.memory for ensemble in self.ensembles), default=1)

    def predict(self, given: Observations, query: Query) -> Prediction:
        mean, variance = np.empty((2, len(query.rows)))
        for columns, ensemble in zip(self.blocks, self.ensembles, strict=True):
            index, own = _within(query, columns, given.values.shape[1])
            mean[index], variance[index] = _continued(ensemble, given.select(columns), own)
        return Prediction(mean, variance)
