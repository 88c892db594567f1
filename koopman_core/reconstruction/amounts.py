"""Sensors that cannot be negative."""

import numpy as np


def amount_sensors(observed: np.ndarray) -> np.ndarray:
    """The columns that rest at exactly 0 and never pass it, as counts and rainfall do."""
    if np.iscomplexobj(observed):
        return np.zeros(0, int)
    touching = np.flatnonzero(np.fmin.reduce(observed, axis=0) == 0)
    return touching[(observed[:, touching] == 0).sum(axis=0) >= 3]
