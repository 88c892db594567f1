"""Write, read and summarise the study's tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from koopman_core.files import atomic_path

LABELS = ["dataset", "source", "method", "kernel", "bandwidth", "reading"]


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic_path(path) as scratch:
        table.to_csv(scratch, index=False)


def read_tables(paths: Sequence[Path]) -> pd.DataFrame:
    """The rows of all `paths`. Labels stay text, so that a bandwidth rule of 1 is not a number."""
    text = dict.fromkeys([*LABELS, "note"], str)
    options = {"dtype": text, "keep_default_na": False, "na_values": [""]}
    return pd.concat([pd.read_csv(path, **options) for path in paths], ignore_index=True)


def medians(table: pd.DataFrame, labels: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """One row for each set of `labels`: the medians of `numbers` over the seeds, and the first note."""
    summaries = dict.fromkeys(numbers, "median") | {"note": "first"}
    return table.groupby(list(labels), sort=False, dropna=False).agg(summaries).reset_index()


def ewe_summary(ewe: pd.DataFrame) -> pd.DataFrame:
    errors = ["relative_l2", "ewe_sum", "ewe_median", "ewe_max", "zeros_left_out"]
    return medians(ewe, LABELS, [*errors, "gram_condition", "eigenvector_condition"])


def heldout_summary(heldout: pd.DataFrame) -> pd.DataFrame:
    return medians(heldout, [*LABELS[:-1], "share"], ["error", "coverage"])


def readable(cell: object) -> str:
    """A cell as people read it: three digits, and nothing for a missing value."""
    if pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if float(cell).is_integer() and abs(float(cell)) < 1e6 else f"{cell:.3g}"
    return str(cell)


def as_markdown(table: pd.DataFrame) -> str:
    cells = table.map(lambda cell: readable(cell).replace("|", r"\|").replace("\n", " "))
    return cells.to_markdown(index=False, disable_numparse=True)
