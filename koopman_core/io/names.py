"""What the names of columns and arrays, and their order, say about them."""

from collections.abc import Iterable

import numpy as np

COMPANIONS = ("_std", "_filled")


def is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return values.dtype.kind in "iuf" and len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


def without_companions(names: Iterable[str]) -> list[str]:
    """`names`, less the NAME_std and NAME_filled that an earlier reconstruction wrote beside NAME."""
    names = list(names)
    written = {name + end for name in names if name + "_filled" in names for end in COMPANIONS}
    return [name for name in names if name not in written]


def listing(names: Iterable[object], most: int = 30) -> str:
    shown = [" ".join(str(name).split()) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more if shown else "none"


def unused(name: str, taken: Iterable[object]) -> str:
    """`name`, with underscores added until it is none of `taken`."""
    taken = set(taken)
    while name in taken:
        name += "_"
    return name
