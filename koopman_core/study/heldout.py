"""The held-out reading: each method gets the kept snapshots with their times, and is scored on the others."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.numerics.kernels import median_bandwidth
from koopman_core.reconstruction.api import reconstruct
from koopman_core.study.config import Hiding
from koopman_core.study.kernels import RAW, kernel_choices
from koopman_core.study.metrics import relative_error
from koopman_core.study.records import StudyRecord
from koopman_core.study.sampling import kept_mask
from koopman_core.study.verdicts import INTERPOLANTS

COLUMNS = ["dataset", "source", "reading", "method", "kernel", "bandwidth", "share", "seed"]
COLUMNS += ["kept", "hidden", "error", "coverage", "note"]


def heldout_table(record: StudyRecord, hiding: Hiding, sigma: float, seeds: Sequence[int]) -> pd.DataFrame:
    """A row for each share, mask and method. Error is ‖F − A‖ / ‖A − Ā‖ over the hidden snapshots."""
    values, rows = record.values.astype(float), []
    for share, seed in product(hiding.shares, seeds):
        kept = kept_mask(record.times, share, hiding, seed)
        mask = {"share": share, "seed": seed, "kept": kept.sum(), "hidden": (~kept).sum()}
        for labels, settings in _methods(values[kept], sigma):
            scores = _score(values, record.times, kept, method=labels["method"], seed=seed, **settings)
            rows.append(mask | labels | scores)
    table = pd.DataFrame(rows).assign(dataset=record.name, source=record.source, reading="held-out")
    return table.reindex(columns=COLUMNS)


def _methods(seen: np.ndarray, sigma: float) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each method's labels in the table, and its settings."""
    for choice in kernel_choices(sigma):
        # Left to itself, reconstruct would tune a long record's bandwidth in place of taking the median.
        bandwidth = choice.sigma or median_bandwidth(choice.kernel, seen)
        yield {"method": "kedmd"} | choice.labels, {"kernel": choice.kernel, "bandwidth": bandwidth} | RAW
    for name in ("auto", "mean", *INTERPOLANTS):
        yield {"method": name}, {}


def _score(values: np.ndarray, times: np.ndarray, kept: np.ndarray, **settings: Any) -> dict[str, Any]:
    try:
        filled = reconstruct(values[kept], times[kept], at=times[~kept], **settings)
    except KoopmanError as error:
        return {"note": str(error)}
    estimate, actual = filled["data"].values, values[~kept]
    return {
        "error": relative_error(estimate, actual, values.mean(axis=0)),
        "coverage": np.mean(np.abs(estimate - actual) <= 1.96 * filled["data_std"].values),
    }
