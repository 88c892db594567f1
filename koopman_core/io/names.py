"""What the names of columns and arrays, and their order, say about them."""

import re
from collections.abc import Iterable

import numpy as np

TIME_NAME = re.compile(
    r"(tt?|ts|t_?(vec|span|obs|s|ms|sec|eval|star|data)|\w*time(s|stamps?|_?steps?|_?vec(tor)?|_\w{1,7})?"
    r"|\w*dates?|datum|datenum|zeit|temps|tiempo|fecha|epoch|steps?|frames?|years?|months?|weeks?|days?"
    r"|hours?|minutes?|sec(onds?)?)\s*([(\[/,].*)?",
    re.IGNORECASE,
)
COMPANIONS = ("_std", "_filled")


def names_time(name: str) -> bool:
    return TIME_NAME.fullmatch(name) is not None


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
