"""How well `order` undoes the paper's shuffles. The true times only score its answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from koopman_core.ordering.api import MOST_SNAPSHOTS, order
from koopman_core.ordering.scores import principal_scores
from koopman_core.ordering.shape import FEWEST_STOPS
from koopman_core.plots.ordering import plot_orderings
from koopman_core.series.build import as_series
from koopman_core.study.config import Protocol
from koopman_core.study.findings import Findings
from koopman_core.study.records import StudyRecord
from koopman_core.study.sampling import given_times

HARMONICS = 6


@dataclass(frozen=True)
class Attempt:
    """An answer, in the direction and from the origin that suit the truth, since snapshots show neither."""

    shape: str
    recovered: np.ndarray  # indices into the given snapshots
    true: np.ndarray
    rank_correlation: float = np.nan
    phase_error: float = np.nan  # the root mean square, in cycles
    coverage: float = np.nan  # of the phases' 95% intervals

    @property
    def exact(self) -> bool:
        return self.shape == "path" and np.array_equal(self.recovered, self.true)


def attempt(snapshots: np.ndarray, times: np.ndarray, frequency: float) -> Attempt:
    """Order `snapshots`, and score a path against `times`, and a cycle against `times * frequency`."""
    found, true = order(snapshots), np.argsort(times)
    shape, sequence = found.attrs["shape"], found["order"].values
    if shape == "none":
        return Attempt(shape, sequence, true)
    if shape == "path":
        correlation = np.corrcoef(np.argsort(sequence), np.argsort(true))[0, 1]
        return Attempt(shape, sequence if correlation > 0 else sequence[::-1], true, abs(correlation))
    phases = times * frequency % 1
    turns = [np.exp(2j * np.pi * (direction * found["phase"].values - phases)) for direction in (1, -1)]
    errors = min((np.angle(turn / turn.mean()) / (2 * np.pi) for turn in turns), key=np.linalg.norm)
    coverage = np.mean(np.abs(errors) <= 1.96 * found["phase_std"].values)
    return Attempt(
        shape, np.argsort(phases + errors), np.argsort(phases), np.nan, np.sqrt(np.mean(errors**2)), coverage
    )


def cycle_frequency(values: np.ndarray, times: np.ndarray) -> float:
    """Of a record in its true order: the frequency near its mean rate of turn that fits it best."""
    scores, span = principal_scores(as_series(values)), np.ptp(times)
    if scores.shape[1] < 2:
        return np.nan
    turns = (
        abs(np.polyfit(times, np.unwrap(np.arctan2(scores[:, 1], scores[:, 0])), 1)[0]) * span / (2 * np.pi)
    )

    def misfit(count: float) -> float:
        waves = np.exp(2j * np.pi * count / span * np.outer(times, np.arange(HARMONICS + 1))).view(float)
        return float(np.sum((scores - waves @ np.linalg.lstsq(waves, scores, rcond=None)[0]) ** 2))

    return minimize_scalar(misfit, bounds=(turns - 0.1, turns + 0.1)).x / span


def summarised(attempts: list[Attempt]) -> dict[str, Any]:
    """The commonest shape, how often it was found, and the scores of those attempts."""
    shape = pd.Series([each.shape for each in attempts]).mode()[0]
    alike = [each for each in attempts if each.shape == shape]
    return {
        "snapshots": len(attempts[0].true),
        "shuffles": len(attempts),
        "shape": shape,
        "found": len(alike),
        "exact": sum(each.exact for each in alike) if shape == "path" else np.nan,
        "worst_rank_correlation": np.min([each.rank_correlation for each in alike]),
        "phase_error": np.median([each.phase_error for each in alike]),
    }


def ordering_findings(
    records: Iterable[StudyRecord], keep: dict[str, int | None], seeds: list[int]
) -> Findings:
    """`keep` is how many of each record's shuffled snapshots are given."""
    rows, drawn = [], {}
    for record in records:
        protocol = Protocol(shuffle=True, keep=keep[record.name])
        shuffles = [given_times(len(record.times), protocol, seed) for seed in seeds]
        if not FEWEST_STOPS <= len(shuffles[0]) <= MOST_SNAPSHOTS:
            continue
        frequency = cycle_frequency(record.values, record.times)
        attempts = [attempt(record.values[given], record.times[given], frequency) for given in shuffles]
        rows.append({"dataset": record.name, "source": record.source} | summarised(attempts))
        first, given = attempts[0], shuffles[0]
        drawn[record.name] = record.data, first.shape, (given, given[first.recovered], given[first.true])
    title = "Recovering the order"
    if not rows:
        return Findings(title, f"No shuffle keeps from {FEWEST_STOPS} to {MOST_SNAPSHOTS:,} snapshots.")
    return Findings(
        title,
        "koopman order gets the same shuffled snapshots as the kernels, without their times. Snapshots "
        "cannot show the direction of time, nor a cycle's start and period, so those are matched to the "
        "truth afterwards.",
        {"ordering": pd.DataFrame(rows)},
        {"ordering_matrices": plot_orderings(drawn)},
        {
            "ordering": (
                "The commonest shape, in how many shuffles it was found, and in how many a path was exactly "
                "right. A cycle's phase error is the median over shuffles of the root mean square, in cycles."
            ),
            "ordering_matrices": (
                "The first shuffle, with a column for each snapshot. A cycle's true order is that of its "
                "true phases. Of a map, the grid line that varies most is drawn."
            ),
        },
    )
