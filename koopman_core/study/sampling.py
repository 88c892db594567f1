"""Which snapshots a method is given: the paper's matrix, and the masks of the held-out reading."""

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.study.config import Hiding, Protocol


def given_times(count: int, protocol: Protocol, seed: int) -> np.ndarray:
    """The paper's irregular, sparse sample of `count` times: shuffle, then keep the first."""
    if (protocol.keep or 0) > count:
        raise KoopmanError(f"keep is {protocol.keep}, but the record has {count} snapshots. Lower it.")
    order = np.random.default_rng(seed).permutation(count) if protocol.shuffle else np.arange(count)
    return order[: protocol.keep]


def as_snapshots(values: np.ndarray, protocol: Protocol) -> np.ndarray:
    """(snapshot, entry) from (time, sensor); a row here is a column of the paper's matrix.

    Reshaping the transpose row by row is the column-major reshape of the authors' Julia.
    """
    if protocol.transpose:
        values = values.T
    if protocol.columns is None:
        return values
    if values.size % protocol.columns:
        raise KoopmanError(
            f"{values.size} values do not fill {protocol.columns} columns evenly. Change keep or columns."
        )
    return values.reshape(protocol.columns, -1)


def shown_row(count: int, protocol: Protocol) -> int:
    """The index of the snapshot that is scored and drawn: by default the last but one, as in the paper."""
    if (protocol.shown or 0) > count:
        raise KoopmanError(f"shown is {protocol.shown}, but only {count} snapshots are given. Lower it.")
    return (protocol.shown or count - 1) - 1


def kept_mask(times: np.ndarray, share: float, hiding: Hiding, seed: int) -> np.ndarray:
    """True for the snapshots that a method sees. The first and last always are, and one at least is not.

    Without an outage period the others are drawn at random. With one, each whole period loses one run of
    snapshots, at a random place in its interior. With `before`, `share` counts only the earlier times.
    """
    rng = np.random.default_rng(seed)
    count = len(times) if hiding.before is None else int(np.searchsorted(times, hiding.before))
    period = hiding.outage_period
    if count < (period or 3):
        raise KoopmanError(
            f"There are only {count} snapshots to hide from. Lower outage_period or stride, or raise before."
        )
    kept = np.ones(len(times), bool)
    if period is None:
        hidden = np.clip(count - round(share * count), 1, count - 2)
        kept[rng.choice(np.arange(1, count - 1), hidden, replace=False)] = False
        return kept
    length = int(np.clip(round((1 - share) * period), 1, period - 2))
    # A margin keeps neighbouring outages from merging into one of twice the length.
    margin = max((period - length) // 4, 1)
    for start in range(0, count - period + 1, period):
        first = start + rng.integers(margin, period - length - margin + 1)
        kept[first : first + length] = False
    return kept
