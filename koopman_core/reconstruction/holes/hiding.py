"""Choosing observed entries to hide, in the pattern of the real holes."""

import numpy as np
from scipy import ndimage

from koopman_core.reconstruction.holes.sheet import Entries, Sheet

# Hiding much more than this share at once would make the record sparser than it really is.
SHARE = 0.1
MOST_SHIFTS = 200
OUTAGE = 25


def hide_like_holes(sheet: Sheet, folds: int, parts: int, rng: np.random.Generator) -> list[Entries]:
    """For each fold, the observed entries under some whole holes, moved in time.

    Holes stay with their sensors, whose errors may be unlike the others', unless those have too few
    observations; then they move sideways too. Each `parts` consecutive fields are hidden together.
    """
    if not sheet.holes.any():
        return []
    holes = Entries.where(sheet.holes)
    labels = _label_holes(sheet)[holes]
    times, sensors = sheet.values.shape
    share = SHARE / parts * (sheet.counts.sum() + len(labels)) / len(labels)
    affected = sheet.counts[sheet.holes.any(axis=0)].sum()
    sideways = affected < 0.3 * len(labels)
    wanted = min(0.6 * SHARE / parts * (sheet.counts.sum() if sideways else affected), 20_000)
    rare = _rare_holes(sheet)
    hidden = []
    for _ in range(folds):
        mask = np.zeros_like(sheet.observed)
        found = 0
        for _ in range(MOST_SHIFTS):
            rows, columns = holes.take((rng.random(labels.max() + 1) < share)[labels])
            moved = Entries(
                (rows + rng.integers(times)) % times, (columns + sideways * rng.integers(sensors)) % sensors
            )
            moved = moved.take(sheet.observed[moved] & ~mask[moved])
            mask[moved] = True
            found += len(moved.rows)
            if found >= wanted:
                break
        moved = Entries(
            (rare.rows + rng.integers(times)) % times, (rare.columns + rng.integers(sensors)) % sensors
        )
        mask[moved] = True
        if parts == 2:
            for real, imaginary in zip(sheet.fields[::2], sheet.fields[1::2], strict=True):
                mask[:, real.columns] |= mask[:, imaginary.columns]
                mask[:, imaginary.columns] = mask[:, real.columns]
        # As in the real record, every time and every sensor keeps an observation.
        mask &= sheet.observed
        for seen, hiding in ((sheet.observed, mask), (sheet.observed.T, mask.T)):
            emptied = np.flatnonzero(~(seen & ~hiding).any(axis=1))
            hiding[emptied, np.argmax(seen[emptied] * rng.random(seen.shape[1]), axis=1)] = False
        if mask.any():
            hidden.append(Entries.where(mask))
    return hidden


def _rare_holes(sheet: Sheet) -> Entries:
    """A few long outages or nearly empty times among smaller holes. Every fold gets a copy of them."""
    outages = ndimage.maximum_filter1d(ndimage.minimum_filter1d(sheet.holes, OUTAGE, axis=0), OUTAGE, axis=0)
    rare = sheet.holes & (outages | sheet.thin_times[:, None])
    return Entries.where(rare & (rare.sum() < max(0.2 * sheet.holes.sum(), 0.03 * sheet.counts.sum())))


def _label_holes(sheet: Sheet) -> np.ndarray:
    """Number the holes. Entries join up only along axes in which being missing is contagious."""
    labels = np.zeros(sheet.values.shape, np.int32)
    for field in sheet.fields:
        holes = sheet.holes[:, field.columns].reshape(-1, *field.shape)
        rate = holes.sum() / max(np.count_nonzero(sheet.counts[field.columns]) * len(holes), 1)
        structure = np.zeros((3,) * holes.ndim, bool)
        for axis in range(holes.ndim):
            along = np.moveaxis(holes, axis, 0)
            if (along[1:] & along[:-1]).sum() > (rate + 0.3 * (1 - rate)) * along[1:].sum():
                structure[tuple(slice(None) if other == axis else 1 for other in range(holes.ndim))] = True
        labels[:, field.columns] = ndimage.label(holes, structure)[0].reshape(len(holes), -1) + labels.max()
    return labels
