"""The report's first sentences: whether the paper's claim holds, where, and what recovers the dynamics."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from koopman_core.study.verdicts import BEATS, verdict

SPOKEN = {
    "burgers": "Burgers' equation",
    "cylinder": "the cylinder wake",
    "duffing": "the Duffing oscillator",
    "seattle": "Seattle's traffic",
    "lorenz": "the Lorenz system",
    "rossler": "the Rössler system",
    "noaa": "NOAA's temperatures",
}
KERNELS = ["laplacian_error", "gaussian_error"]
CLAIM = "The paper's claim, that the Laplacian kernel reconstructs snapshots better than the Gaussian kernel,"


def opening_sentences(claims: pd.DataFrame, ordering: pd.DataFrame | None) -> list[str]:
    """From claims.csv, and from ordering.csv if any data set was shuffled."""
    real = claims[claims["source"] != "stand-in"]
    if real.empty:
        return [f"{CLAIM} cannot be judged on generated stand-ins."]
    replay, true, unseen = (real[real["reading"] == name] for name in ("replay", "replay-true", "held-out"))
    sentences = [_replay(replay), _unshuffling(true), _unseen(unseen), _ordering(ordering)]
    return [sentence for sentence in sentences if sentence]


def _joined(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def _named(rows: pd.DataFrame) -> str:
    return _joined(SPOKEN.get(name, name) for name in rows["dataset"].unique())


def _share(rows: pd.DataFrame, among: pd.DataFrame) -> str:
    total = among["dataset"].nunique()
    return f"{rows['dataset'].nunique() or 'none'} of {total} data set{'s' * (total > 1)}"


def _replay(rows: pd.DataFrame) -> str:
    lost = rows.loc[rows["verdict"] == "gaussian", "dataset"]
    won = rows[(rows["verdict"] == "laplacian") & ~rows["dataset"].isin(lost)]
    where = _share(won, rows) + (f" ({_named(won)})" if len(won) else "")
    return f"{CLAIM} holds on {where} when the task is to repeat one of the given snapshots."


def _unshuffling(rows: pd.DataFrame) -> str:
    judged = rows[rows["verdict"] != "undetermined"]
    if judged.empty:
        return ""
    laplacian, gaussian = (judged[BEATS * judged[error] < judged["mean_error"]] for error in KERNELS)
    task = "Asked for the snapshot that truly belongs at a place in a shuffled record,"
    if laplacian.empty and gaussian.empty:
        return f"{task} neither kernel beats the snapshots' average, so neither recovers the dynamics."
    best = judged[KERNELS].min(axis=1).div(judged["mean_error"]).min()
    return (
        f"{task} the Laplacian kernel beats the snapshots' average on {_share(laplacian, rows)} and the "
        f"Gaussian on {gaussian['dataset'].nunique() or 'none'}, and the best of these keeps {best:.0%} of "
        "the average's error."
    )


def _unseen(rows: pd.DataFrame) -> str:
    rivals = [*KERNELS, "mean_error"]
    best = rows.groupby("dataset", as_index=False)[[*rivals, "auto_error"]].min()
    verdicts = pd.Series([verdict(*errors)[0] for errors in best[rivals].to_numpy()])
    ours = (BEATS * best["auto_error"] < best[rivals].min(axis=1)).sum()
    return (
        "Given the true times and asked for snapshots that it never saw, the Laplacian kernel wins on "
        f"{_share(best[verdicts == 'laplacian'], rows)} and the Gaussian on "
        f"{(verdicts == 'gaussian').sum() or 'none'}, each at the better of two bandwidths, while "
        f"koopman reconstruct beats both and the average on {ours or 'none'}."
    )


def _ordering(table: pd.DataFrame | None) -> str:
    results = [] if table is None else [*map(_recovered, table[table["source"] != "stand-in"].itertuples())]
    if not results:
        return ""
    return f"Sorting the shuffled snapshots by likeness, with koopman order, recovers {_joined(results)}."


def _recovered(row: Any) -> str:
    name, shuffles = SPOKEN.get(row.dataset, row.dataset), f"of {row.shuffles} shuffles"
    if row.shape == "cycle":
        return f"the phases of {name} to {row.phase_error:.2g} of a cycle in {row.found} {shuffles}"
    if row.shape == "path":
        return f"the exact sequence of {name} in {row.exact:.0f} {shuffles}"
    return f"no order for {name}"
