"""Every hold-out split: observed entries are hidden in the shape of the wanted ones."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from koopman_core.numerics.windows import evenly
from koopman_core.series.brackets import Brackets
from koopman_core.series.observations import Moments, Observations, Query

Kind = Literal["holes", "absent", "future"]

HIDDEN_SHARE = 0.1  # hiding much more at once would make the record sparser than it is
OUTAGE = 8  # usual spacings; each further factor of this is a kind of gap of its own
ALIKE = 4  # kinds whose gaps differ by less than this factor are one
# Enough to rank estimators and size a band, beyond which more folds only cost time.
ENOUGH_ROWS, ENOUGH_WINDOWS, ENOUGH_ENTRIES, ENOUGH_ORIGINS = 300, 14, 4000, 12
MOST_ENTRIES, MOST_COSTLY_FOLDS, MOST_SHIFTS = 20_000, 6, 200
LONG_HOLE = 25  # rows; such holes are too rare to be drawn by chance, so every fold gets one
LONGEST_LEAD = 400  # rows of a forecast that are tested
CONTEXT = 3000  # rows before its origin that a forecast is given


@dataclass(frozen=True, eq=False)
class Fold:
    """An estimator learns from `training`, is shown `given`, and should answer `query` with `truth`."""

    training: Observations
    given: Observations
    query: Query
    truth: np.ndarray


@dataclass(frozen=True, eq=False)
class Gaps:
    """Wanted entries of one kind, and folds that hide their like in `data`, which has no empty row."""

    kind: Kind
    label: str
    data: Observations
    given: Observations
    query: Query
    folds: list[Fold]
    isolated: bool = False  # each hidden row has observed neighbours

    @property
    def unit(self) -> float:
        """Of the distances by which weights differ. Single hidden rows say nothing of distance."""
        return np.inf if self.isolated else self.data.spacing


def _fold(data: Observations, hidden: np.ndarray, training: Observations | None = None) -> Fold:
    given = data.without(hidden).with_columns((data if training is None else training).live)
    query = Query.where(hidden & data.observed & ~given.observed)
    return Fold(given if training is None else training, given, query, data.values[query])


def _hiding_rows(data: Observations, rows: np.ndarray | slice, training: Observations | None = None) -> Fold:
    hidden = np.zeros(data.values.shape, bool)
    hidden[rows] = True
    return _fold(data, hidden, training)


def hole_gaps(data: Observations, query: Query, seed: int) -> Gaps:
    rng = np.random.default_rng(seed)
    masks = [moved_holes(data, rng)]
    more = min(ENOUGH_ENTRIES // max(masks[0].sum(), 1), MOST_COSTLY_FOLDS - 1, 2**20 // data.values.size - 1)
    folds = []
    for mask in masks + [moved_holes(data, rng) for _ in range(more)]:
        fold = _fold(data, mask)
        scored = np.sort(rng.permutation(len(fold.truth))[:MOST_ENTRIES])
        folds.append(replace(fold, query=fold.query.take(scored), truth=fold.truth[scored]))
    return Gaps("holes", "in holes", data, data, query, [fold for fold in folds if len(fold.truth)])


def moved_holes(data: Observations, rng: np.random.Generator) -> np.ndarray:
    """Flags of the observed entries under some whole holes, moved in time.

    Holes stay with their sensors, whose errors may be unlike the others', unless those have too few
    observations; then they move sideways too.
    """
    from scipy import ndimage

    mask, holes = np.zeros_like(data.observed), data.missing & data.present[:, None]
    rows, columns = Query.where(holes)
    if not len(rows):
        return mask
    labels = _label_holes(data, holes)[rows, columns]
    times, width = holes.shape
    counts = data.counts * holes.any(axis=0)
    sideways = counts.sum() < (8 if data.is_table else 0.3 * len(rows))
    # Each column of a table, and each of its shapes of hole, is owed its part of the hidden entries.
    owner = np.arange(width) if data.is_table and not sideways else data.variables
    is_long = ndimage.maximum_filter1d(ndimage.minimum_filter1d(holes, LONG_HOLE, axis=0), LONG_HOLE, axis=0)
    pool = 3 * owner[columns] + np.where(data.thin[rows], 2, is_long[rows, columns])
    # Among scattered holes, an outage or a nearly empty time still moves in one piece.
    pieces = np.where(pool % 3 == 1, rows // (8 * LONG_HOLE) * width + columns, times * width + rows)
    is_scattered = (pool % 3 > 0) & (np.bincount(labels)[labels] < LONG_HOLE)
    labels[is_scattered] = labels.max() + 1 + np.unique(pieces[is_scattered], return_inverse=True)[1]
    available = np.bincount(owner, data.counts if sideways else counts)
    owed = np.bincount(pool) / np.bincount(pool // 3)[np.arange(pool.max() + 1) // 3].clip(1)
    owed *= available[np.arange(len(owed)) // 3] * min(0.6 * HIDDEN_SHARE, MOST_ENTRIES / available.sum())
    owed[1::3] = np.maximum(owed[1::3], 1.5 * LONG_HOLE) * (owed[1::3] > 0)
    chance = HIDDEN_SHARE * (available.sum() + len(rows)) / len(rows) / (1 + data.is_complex)
    for _ in range(MOST_SHIFTS):
        drawn = np.flatnonzero((rng.random(labels.max() + 1) < chance)[labels])
        moved = Query(
            (rows[drawn] + rng.integers(times)) % times,
            (columns[drawn] + sideways * rng.integers(width)) % width,
        )
        is_new = data.observed[moved] & ~mask[moved]
        mask[moved.take(is_new)] = True
        owed -= np.bincount(pool[drawn[is_new]], minlength=len(owed))
        rows, columns, labels, pool = (part[owed[pool] > 0] for part in (rows, columns, labels, pool))
        if not len(rows):
            break
    if data.is_complex:
        mask = np.tile(np.logical_or(*np.hsplit(mask, 2)), 2)
    # A sensor keeps half of its values, at one end, and a time keeps one, as in the real record.
    order = slice(None, None, rng.choice([1, -1]))
    for column in np.flatnonzero(2 * mask.sum(axis=0) > data.counts):
        mask[np.flatnonzero(mask[:, column])[order][data.counts[column] // 2 :], column] = False
    emptied = np.flatnonzero(mask.sum(axis=1) == data.coverage)
    gone = mask | data.missing
    spared = mask[emptied] & ~(
        gone[emptied - 1] & gone[emptied - 2] & gone[(emptied + 1) % times]
    )  # no outage is cut
    choice = np.argmax(spared * rng.random(width), axis=1)
    mask[emptied, choice] &= ~spared.any(axis=1)
    return np.tile(np.logical_and(*np.hsplit(mask, 2)), 2) if data.is_complex else mask


def _label_holes(data: Observations, holes: np.ndarray) -> np.ndarray:
    """Number the holes. Entries join up only along axes in which being missing is contagious."""
    from scipy import ndimage

    labels = np.zeros(holes.shape, np.int32)
    for field in data.fields:
        own = holes[:, field.columns].reshape(-1, *field.shape)
        rate = own.sum() / max(np.count_nonzero(data.counts[field.columns]) * len(own), 1)
        structure = np.zeros((3,) * own.ndim, bool)
        for axis in range(own.ndim):
            along = np.moveaxis(own, axis, 0)
            if (along[1:] & along[:-1]).sum() > (rate + 0.3 * (1 - rate)) * along[1:].sum():
                structure[tuple(slice(None) if other == axis else 1 for other in range(own.ndim))] = True
        labels[:, field.columns] = ndimage.label(own, structure)[0].reshape(len(own), -1) + labels.max()
    return labels


def absent_gaps(
    data: Observations, given: Observations, query: Query, seed: int
) -> list[tuple[np.ndarray, Gaps]]:
    """Entries of empty rows between observed ones, by the length of their gap; and which they are."""
    rows, compact = query.by_row()
    brackets = Brackets(given, Query(rows, np.zeros_like(rows)), whole_rows=True)
    spans = np.add(*brackets.distances)
    spans = np.where(np.isfinite(spans), spans, 2 * brackets.nearest)
    level = np.floor(np.log(np.maximum(spans / data.spacing, 1)) / np.log(OUTAGE))
    levels = np.unique(level)
    for shorter, longer in zip(levels[:-1], levels[1:], strict=True):
        if spans[level == longer].mean() < ALIKE * spans[level == shorter].mean():
            level[level == shorter] = longer
    mean_spacing = np.append(np.diff(data.steps)[np.diff(data.run) == 0], data.spacing).mean()
    found = []
    for value in np.unique(level):
        members, span = np.flatnonzero((level == value)[compact.rows]), spans[level == value].mean()
        # Under random losses, hiding one row already makes a gap as long as a lost one sits in.
        is_short = span < min(3.2 * mean_spacing, OUTAGE * data.spacing)
        length = 1 if is_short else max(int(span / data.spacing - 0.9), 1)
        windows = hidden_windows(data, length, ENOUGH_ROWS, np.random.default_rng(seed))
        # A short record can spare only a window at a time, and can afford a fold for each.
        count = max(
            int(np.ceil(windows.size / len(data) / HIDDEN_SHARE)), 1 + (len(data) < 20 * windows.size)
        )
        count = len(windows) if len(data) <= 30 else min(count, len(windows))
        hidden = [windows[first::count].ravel() for first in range(count)]
        folds = [_hiding_rows(data, part) for part in hidden[: MOST_COSTLY_FOLDS if data.has_holes else None]]
        label = f"between times about {span:,.0f} steps apart"
        folds = [fold for fold in folds if len(fold.truth)]
        found.append((members, Gaps("absent", label, data, given, query.take(members), folds, length == 1)))
    return found


def hidden_windows(data: Observations, length: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """(window, row): about so many `rows`, in windows about `length` long between observed rows."""
    count = len(data)
    length = max(min(length, count // 4), 1)
    while True:
        starts = np.arange(1, count - length)
        starts = starts[data.run[starts - 1] == data.run[starts + length]]
        if length == 1:
            break
        # A window that touches a real outage would make a gap twice as long; leave room on both sides.
        for margin in (max(length // 4, 1), 1):
            before, after = (starts - margin).clip(0), (starts + length - 1 + margin).clip(max=count - 1)
            clear = starts[
                data.steps[after] - data.steps[before] <= data.spacing * (1.4 * (after - before) + 1)
            ]
            if len(clear):
                break
        if len(clear):
            starts = clear
            break
        length = max(int(0.7 * length), 1)
    most = max(ENOUGH_WINDOWS, rows // length)
    chosen: list[int] = []
    taken = np.zeros(count, bool)
    for start in rng.permutation(starts)[: 50 * most]:
        if len(chosen) < most and not taken[start : start + length].any():
            chosen.append(start)
            taken[start : start + length] = True
    return np.sort(chosen).astype(int)[:, None] + np.arange(length)


def future_gaps(data: Observations, longest: int = LONGEST_LEAD, refits: int = 1) -> Gaps:
    """Forecasts of the last third, from many origins, by estimators that learned from what came before.

    They learn `refits` times along the way, since a record can enter states that it never showed before.
    The folds do not depend on how far ahead anyone asks, so that one fit serves every horizon.
    """
    rows = np.arange(len(data))
    firsts, ends = np.searchsorted(data.run, data.run), np.searchsorted(data.run, data.run, side="right")
    split = max(len(data) - max(len(data) // 3, 2), 2)
    lead = int(np.clip((ends - firsts).max() // 3, 1, longest))
    origins = rows[(rows >= split) & (rows - firsts >= (ends - firsts) // 2) & (rows > firsts)]
    folds = []
    for group in np.array_split(evenly(origins, ENOUGH_ORIGINS), refits):
        training = data.subset(slice(group[0] if len(group) else 1)).with_columns(data.live)
        for origin in group:
            start = max(origin - CONTEXT, firsts[origin])
            stretch = data.subset(slice(start, min(origin + lead, ends[origin])))
            folds.append(_hiding_rows(stretch, slice(origin - start, None), training))
    ahead = Moments(data.steps[-1] + np.arange(1.0, lead + 1), np.full(lead, data.run[-1]))
    given, wanted = recent(data).including(ahead)
    query = Query.where(given.missing & np.isin(np.arange(len(given)), wanted)[:, None])
    return Gaps("future", "beyond the ends", data, given, query, [fold for fold in folds if len(fold.truth)])


def recent(data: Observations) -> Observations:
    """The end of the last run, which is what a forecast is given."""
    return data.subset(
        slice(max(len(data) - CONTEXT, np.searchsorted(data.run, data.run[-1])), None)
    ).with_columns(data.live)


def held_out_blocks(
    position: np.ndarray, length: np.ndarray | int, blocks: int, held: tuple[int, ...]
) -> np.ndarray:
    """Flags of the positions in the `held` ones of equal blocks. Single rows are like their neighbours."""
    return np.isin(blocks * position // length, held)
