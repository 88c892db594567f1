"""How badly the low rank fits around a hole: a sign of how badly any estimator will fill it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from koopman_core.methods.low_rank import remainder_of
from koopman_core.selection.estimator import Fitted, Prediction
from koopman_core.series.observations import Observations, Query

NEARBY = (1.0, 1.3)  # the width of a neighbourhood, in rows and in cells


@dataclass(frozen=True)
class Misfit(Fitted):
    """The mean size of the remainder, leaning on that of the whole record where there are few values."""

    around: Literal["column", "row", "entry"]

    def predict(self, given: Observations, query: Query) -> Prediction:
        sizes = np.abs(given.shared(remainder_of))
        typical = sizes.sum(dtype=float) / given.counts.sum()
        if self.around == "column":
            return Prediction(((sizes.sum(axis=0) + 2 * typical) / (given.counts + 2))[query.columns])
        if self.around == "row":
            return Prediction(((sizes.sum(axis=1) + 5 * typical) / (given.coverage + 5))[query.rows])
        from scipy.ndimage import gaussian_filter

        nearby = np.zeros(len(query.rows))
        for field in given.fields:
            index, inside = query.inside(field)
            widths = (NEARBY[0], *NEARBY[1:] * len(field.shape))
            total, weight = (
                gaussian_filter(
                    matrix[:, field.columns].reshape(-1, *field.shape), widths, output=np.float32, truncate=2
                ).reshape(len(given), -1)[inside]
                for matrix in (sizes, given.observed)
            )
            nearby[index] = (total + 0.03 * typical) / (weight + 0.03)
        return Prediction(nearby)
