"""The paper's claim for each experiment, beside our errors and the verdict that they give."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from koopman_core.datasets import NAMES
from koopman_core.study.metrics import ROUNDING

TIE = 1.05
BEATS = 1.01  # a replay that has decayed to the mean must not pass for beating it
DEFECTIVE = 1e12  # an eigenvector matrix with a larger condition number leaves fewer than four digits
THROUGH_EIGENVECTORS = ("mode", "replay", "replay-true")
INTERPOLANTS = ("linear", "pchip", "cubic")

CLAIM = "The Laplacian kernel reconstructs {} better than the Gaussian kernel."
SUBJECTS = {
    "burgers": "snapshot 39 of Burgers' equation, from 40 of 101 shuffled snapshots,",
    "cylinder": "snapshot 99 of the cylinder wake, from 100 of 151 shuffled snapshots,",
    "duffing": "snapshot 39 of the Duffing oscillator, from 35,000 of 50,000 shuffled states,",
    "seattle": "the speeds at detector 218 of Seattle's I-5",
    "lorenz": "column 16 of the reshaped Lorenz record",
    "rossler": "a column of the reshaped Rössler record",
    "noaa": "the temperature anomaly of 2023",
}


def verdict(laplacian: float, gaussian: float, mean: float) -> tuple[str, str]:
    """Which kernel has the lower relative error, and why; `mean` is that of the given snapshots' mean."""
    if np.isnan([laplacian, gaussian]).any():
        return "undetermined", "a kernel could not be fitted"
    better, worse = sorted([laplacian, gaussian])
    if worse < ROUNDING:
        return "tie", "both are exact to rounding"
    if BEATS * better >= mean:
        return "both fail", "neither beats the mean of the given snapshots"
    if worse <= TIE * better:
        return "tie", "the errors are within 5%"
    return "laplacian" if laplacian < gaussian else "gaussian", "its error is the lower"


def claims_table(ewe: pd.DataFrame, heldout: pd.DataFrame) -> pd.DataFrame:
    """A row for each data set, reading and bandwidth rule, from medians over the shuffles or masks."""
    rows = pd.DataFrame([*_paper_claims(ewe), *_heldout_claims(heldout)])
    order = {name: place for place, name in enumerate(ewe["dataset"].unique())}
    return rows.sort_values("dataset", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def _paper_claims(ewe: pd.DataFrame) -> Iterator[dict[str, Any]]:
    kernels = ewe[ewe["method"] == "kedmd"]
    for (_, reading, _), rows in kernels.groupby(["dataset", "reading", "bandwidth"], sort=False):
        conditions = rows.groupby("kernel", sort=False)["eigenvector_condition"].median()
        defective = list(conditions.index[conditions > DEFECTIVE]) if reading in THROUGH_EIGENVECTORS else []
        yield _claim(rows, "relative_l2", rows["mean_relative_l2"].median(), defective)


def _heldout_claims(heldout: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for _, every_share in heldout.groupby("dataset", sort=False):
        rows = every_share[every_share["share"] == every_share["share"].iloc[0]]
        errors = rows.groupby("method")["error"].median()
        others = {"auto_error": errors["auto"], "interpolation_error": errors[list(INTERPOLANTS)].min()}
        for _, kernels in rows[rows["method"] == "kedmd"].groupby("bandwidth", sort=False):
            yield _claim(kernels, "error", errors["mean"], []) | others


def _claim(rows: pd.DataFrame, error: str, mean: float, defective: list[str]) -> dict[str, Any]:
    first = rows.iloc[0]
    errors = rows.groupby("kernel")[error].median()
    outcome, reason = verdict(errors["laplacian"], errors["gaussian"], mean)
    if defective:
        outcome, reason = "undetermined", f"defective eigenvectors: {' and '.join(defective)}"
    if first["source"] == "stand-in":
        outcome, reason = "undetermined", "stand-in data"
    name = first["dataset"]
    return {
        **first[["dataset", "source", "reading", "bandwidth"]],
        "claim": CLAIM.format(SUBJECTS[name]) if name in NAMES else "The paper does not use this data set.",
        "laplacian_error": errors["laplacian"],
        "gaussian_error": errors["gaussian"],
        "mean_error": mean,
        "verdict": outcome,
        "reason": reason,
    }
