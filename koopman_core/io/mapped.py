"""Parts of an array that is mapped from a file. Mapped pages count as memory, so few are held at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from koopman_core.io.lazy import Key

MAPPED_BYTES = 2**25


def read_mapped(open_map: Callable[[], Any], key: Key) -> np.ndarray:
    part = open_map()[(*key, ...)]
    values = np.empty(part.shape, part.dtype.newbyteorder("="))
    for stretch in _stretches(part):
        values[stretch] = open_map()[(*key, ...)][stretch]
    return values


def write_mapped(open_map: Callable[[], np.ndarray], key: Key, values: np.ndarray) -> None:
    for stretch in _stretches(open_map()[key]):
        open_map()[key][stretch] = values[stretch]


def _stretches(part: np.ndarray) -> list[Key]:
    if not part.ndim:
        return [()]
    axis = int(np.argmax(np.abs(part.strides) * (np.array(part.shape) > 1)))
    count = max(MAPPED_BYTES // max(abs(part.strides[axis]), 1), 1)
    return [(*[slice(None)] * axis, slice(at, at + count)) for at in range(0, part.shape[axis], count)]
