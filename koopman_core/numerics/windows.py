"""Delay windows: the rows of a record at fixed lags before each of some rows."""

import numpy as np


def run_edges(run: np.ndarray) -> np.ndarray:
    """The first row of each group of equal numbers in `run`, and then the number of rows."""
    return np.concatenate([[0], np.flatnonzero(np.diff(run)) + 1, [len(run)]])


def window_ends(stretch: np.ndarray, lags: np.ndarray, usable: np.ndarray | None = None) -> np.ndarray:
    """The rows that have all `lags` before them in their own `stretch`, they and those being `usable`."""
    reach = int(lags.max(initial=0))
    ends = reach + np.flatnonzero(stretch[reach:] == stretch[: max(len(stretch) - reach, 0)])
    if usable is None:
        return ends
    if np.count_nonzero(lags) == reach:  # an unbroken window is checked at once, however long
        unusable = np.concatenate([[0], np.cumsum(~usable)])
        return ends[unusable[ends + 1] == unusable[ends - reach]]
    for lag in (0, *lags):
        ends = ends[usable[ends - lag]]
    return ends


def windows(values: np.ndarray, ends: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """(end, lag * column): the rows `ends - lags`, side by side."""
    return values[ends[:, None] - lags].reshape(len(ends), len(lags) * values.shape[1])


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows, spread over all of them, and in no step with a period of the data."""
    if len(rows) <= count:
        return rows
    return rows[np.unique((np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * len(rows)).astype(int))]


def joined_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """arange(start, stop) for each pair, end to end."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)
