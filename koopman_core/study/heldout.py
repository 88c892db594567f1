"""The held-out reading: each method gets the kept snapshots with their times, and is scored on the others."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.reconstruction.api import reconstruct
from koopman_core.study.config import Hiding
from koopman_core.study.kernels import RAW, kernel_choices
from koopman_core.study.metrics import relative_error
from koopman_core.study.records import StudyRecord
from koopman_core.study.sampling import kept_mask
from koopman_core.study.verdicts import INTERPOLANTS

COLUMNS = ["dataset", "source", "reading", "method", "kernel", "bandwidth", "share", "seed"]
COLUMNS += ["kept", "hidden", "error", "coverage", "note"]


def heldout_table(
    record: StudyRecord, hiding: Hiding, sigma: float, centers: int, seeds: Sequence[int]
) -> pd.DataFrame:
    """A row for each share, mask and method. Error is ‖F − A‖ / ‖A − Ā‖ over the hidden snapshots."""
    methods: list[tuple[dict[str, Any], dict[str, Any]]] = [
        ({"method": "kedmd"} | choice.labels, choice.settings | RAW | {"centers": centers})
        for choice in kernel_choices(sigma)
    ]
    methods += [({"method": name}, {}) for name in ("auto", "mean", *INTERPOLANTS)]
    rows = []
    for share, seed in product(hiding.shares, seeds):
        kept = kept_mask(record.times, share, hiding, seed)
        mask = {"share": share, "seed": seed, "kept": kept.sum(), "hidden": (~kept).sum()}
        for labels, settings in methods:
            rows.append(mask | labels | _score(record, kept, method=labels["method"], seed=seed, **settings))
    table = pd.DataFrame(rows).assign(dataset=record.name, source=record.source, reading="held-out")
    return table.reindex(columns=COLUMNS)


def _score(record: StudyRecord, kept: np.ndarray, **settings: Any) -> dict[str, Any]:
    values = record.values.astype(float)
    try:
        filled = reconstruct(values[kept], record.times[kept], at=record.times[~kept], **settings)
    except KoopmanError as error:
        return {"note": str(error)}
    estimate, actual = filled["data"].values, values[~kept]
    return {
        "error": relative_error(estimate, actual, values.mean(axis=0)),
        "coverage": np.mean(np.abs(estimate - actual) <= 1.96 * filled["data_std"].values),
    }
