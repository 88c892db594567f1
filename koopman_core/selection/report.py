"""What a backtest found, in the numbers that summaries and `compare` show."""

from dataclasses import dataclass, replace

import numpy as np

from koopman_core.selection.backtest import Backtest, relative_error
from koopman_core.selection.estimator import Estimator
from koopman_core.selection.folds import Gaps
from koopman_core.series.coordinates import Coordinates

BLEND = "blend"


@dataclass(frozen=True, eq=False)
class Report:
    """On one kind of gap in some columns. `errors` and `rms` are by estimator, the blend among them."""

    kind: str
    label: str
    shares: dict[str, float]  # of the chosen estimators
    wanted: np.ndarray  # (column,) numbers of entries
    errors: dict[str, float]  # relative to the fluctuation
    rms: dict[str, np.ndarray]  # (column,) root mean square errors; NaN where nothing was hidden
    hidden: int = 0
    reach: float = 0.0  # the longest distance from an observation that was tested
    has_skill: bool = False
    columns: np.ndarray | None = None  # which those are, if not all

    @classmethod
    def of(
        cls,
        backtest: Backtest,
        shares: dict[Estimator, float],
        misses: np.ndarray,
        has_skill: bool,
    ) -> "Report":
        gaps, each = backtest.gaps, {estimator.name: own for estimator, own in backtest.misses.items()}
        each[BLEND], counts = misses, backtest.by_column(np.ones(len(misses)))
        return cls(
            gaps.kind,
            gaps.label,
            {estimator.name: float(share) for estimator, share in shares.items()},
            np.bincount(gaps.query.columns, minlength=len(counts)),
            {name: relative_error(own, backtest.fluctuations) for name, own in each.items()},
            {
                name: np.sqrt(backtest.by_column(own) / np.where(counts, counts, np.nan))
                for name, own in each.items()
            },
            len(misses),
            backtest.reach,
            has_skill,
        )

    @classmethod
    def untested(cls, gaps: Gaps, estimator: Estimator) -> "Report":
        wanted = np.bincount(gaps.query.columns, minlength=gaps.data.values.shape[1])
        return cls(gaps.kind, gaps.label, {estimator.name: 1.0}, wanted, {}, {})

    def in_sensors(self, coordinates: Coordinates) -> "Report":
        """With the record's sensors, or a sample of them, as the columns; and errors in their own units."""
        own = slice(None) if self.columns is None else self.columns
        table = np.zeros((len(self.rms) + 1, len(coordinates.scaling.unit)))
        table[:, own] = [*self.rms.values(), self.wanted]
        sensors, std = coordinates.sensor_std(table[:-1])
        wanted = coordinates.sensor_counts(table[-1], sensors)
        return replace(self, columns=sensors, wanted=wanted, rms=dict(zip(self.rms, std, strict=True)))
