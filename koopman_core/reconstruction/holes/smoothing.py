"""Weighted averages of the observed entries nearby."""

import numpy as np
from scipy import ndimage

from koopman_core.reconstruction.holes.sheet import Entries, Sheet


def local_average(
    sheet: Sheet,
    zeroed: np.ndarray,
    entries: Entries,
    *,
    time: float = 0,
    space: float = 0,
    prior: float = 1e-3,
) -> np.ndarray:
    """Gaussian weights, `time` steps and `space` cells wide, plus the weight `prior` on zero.

    `zeroed` is shaped like the sheet, with 0 where that is missing.
    """
    average = np.zeros(len(entries.rows))
    for field in sheet.fields:
        index, (rows, columns) = entries.inside(field)
        widths = (time, *(space,) * len(field.shape))
        total, weight = (
            ndimage.gaussian_filter(
                sheet.grid(matrix, field, 0), widths, output=np.float32, mode="constant", truncate=3
            ).reshape(-1, np.prod(field.shape))[sheet.timeline.slots[rows], columns]
            for matrix in (zeroed, sheet.observed)
        )
        average[index] = total / (weight + prior)
    return average
