"""Each filled value's standard deviation: a power law in a few clues, fitted to the validation errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from koopman_core.reconstruction.holes.estimators import LINEAR, Workspace
from koopman_core.reconstruction.holes.smoothing import local_average

COVERAGE, QUANTILE = 0.95, 1.96


def clues(
    work: Workspace, names: tuple[str, ...], blended: np.ndarray, thorough: bool
) -> Iterator[np.ndarray]:
    """Non-negative numbers for each entry that may grow or shrink with its error."""
    sheet, (rows, columns) = work.sheet, work.entries
    back, forward = work.brackets.distances
    yield back * forward / (back + forward)
    misfit = np.abs(work.remainder)
    counts, seen = sheet.counts, sheet.coverage
    typical = misfit.sum(dtype=float) / counts.sum()
    yield ((misfit.sum(axis=0) + 2 * typical) / (counts + 2))[columns]
    yield ((misfit.sum(axis=1) + 5 * typical) / (seen + 5))[rows]
    yield np.sqrt((np.einsum("ts,ts->s", sheet.zeroed, sheet.zeroed) + 1) / (counts + 1))[columns]
    estimates = [work.estimate(name) for name in names]
    yield from (np.sqrt(estimate.variance) for estimate in estimates if estimate.variance is not None)
    if len(names) > 1:
        yield np.sqrt(sum((estimate.values - blended) ** 2 for estimate in estimates))
    if thorough:
        yield np.abs(work.estimate(LINEAR).values - blended)
        yield np.maximum(blended - np.fmin.reduce(sheet.values, axis=0)[columns], 0)
        yield np.maximum(np.fmax.reduce(sheet.values, axis=0)[columns] - blended, 0)
        for time, space in ((4, 0), (0.5, 1.3)):
            yield typical + local_average(
                sheet, (misfit - typical) * sheet.observed, work.entries, time=time, space=space, prior=0.03
            )
        yield 1 - local_average(sheet, sheet.observed, work.entries, space=1.3, prior=0.1)


@dataclass(frozen=True)
class Band:
    """log std = intercept + sum of powers * log(clue + floor), each log kept near the range seen."""

    floors: np.ndarray
    limits: np.ndarray
    powers: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, evidence: np.ndarray, errors: np.ndarray) -> "Band":
        """Gamma regression of |error| on the (clue, entry) `evidence`, then scaled to the wanted coverage."""
        floors = 0.2 * np.median(evidence, axis=1) + 0.01 * evidence.mean(axis=1) + 1e-30
        logs = np.log(evidence + floors[:, None])
        spread = logs.std(axis=1) + 0.05
        design = np.column_stack([np.ones(len(errors)), (logs.T - logs.mean(axis=1)) / spread])
        sizes = np.abs(errors) + 1e-3 * np.mean(np.abs(errors)) + 1e-30
        ridge = np.diag([0.0, *[20.0] * len(logs)])
        normal = design.T @ design + ridge
        fitted = np.linalg.solve(normal, design.T @ np.log(sizes))
        for _ in range(30):
            surprise = np.minimum(sizes / np.exp(design @ fitted), 10) - 1
            fitted += 0.7 * np.linalg.solve(normal, design.T @ surprise - ridge @ fitted)
        powers = fitted[1:] / spread
        # The second term allows for the numbers just fitted to these same errors.
        margin = np.quantile(sizes / np.exp(powers @ logs), COVERAGE, method="higher") * (
            1 + len(fitted) / len(errors)
        )
        limits = np.column_stack([logs.min(axis=1) - spread / 2, logs.max(axis=1) + spread])
        return cls(floors, limits, powers, float(np.log(margin / QUANTILE)))

    def std(self, evidence: Iterator[np.ndarray]) -> np.ndarray:
        total = np.zeros(1)
        for clue, floor, limits, power in zip(evidence, self.floors, self.limits, self.powers, strict=True):
            logs = np.log(clue + floor, dtype=np.float32)
            total = total + float(power) * logs.clip(*limits.tolist(), out=logs)
        return np.exp(self.intercept + total)
