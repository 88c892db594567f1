"""What validation settles about a flow. The maps themselves are fitted to each fold's own record."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Both are shares of a coordinate's standard deviation.
NOISY = 1e-3
LEAST_ERROR = 1e-11


@dataclass(frozen=True, eq=False)
class MapForm:
    """The form of v[t] = F(v[t - stride], ..., v[t - delays * stride])."""

    kernel: str
    stride: int
    delays: int
    metric: np.ndarray  # (coordinate,) weights of the standardised coordinates in distances
    bandwidth: float = 1.0
    ridge: float = 1e-6
    centers: int = 120
    examples: int = 1500
    seed: int = 0

    @property
    def reach(self) -> int:
        return self.stride * self.delays

    @property
    def pool(self) -> int:
        """How many pairs the examples and centres are picked from."""
        return 4 * self.examples

    @cached_property
    def input_metric(self) -> np.ndarray:
        return np.tile(self.metric, self.delays)

    @property
    def lags(self) -> np.ndarray:
        """Oldest first."""
        return np.arange(self.reach, 0, -self.stride)


@dataclass(frozen=True, eq=False)
class Errors:
    """Standard deviations, each (coordinate,), that weigh the terms of a path's cost."""

    model: np.ndarray  # of one application of the map
    noise: np.ndarray  # of an observation
    roughness: np.ndarray  # of the third difference of the clean signal

    @property
    def noisy(self) -> bool:
        return bool(self.noise.max() > NOISY)


@dataclass(frozen=True, eq=False)
class Readout:
    drives: np.ndarray  # (coordinate,) flags of those that the flow runs on
    form: MapForm  # of the regression of the others on them
    error: np.ndarray  # its typical held-out error for each of the others


@dataclass(frozen=True, eq=False)
class FlowSettings:
    form: MapForm
    errors: Errors
    pace: int  # the steps, after thinning, in about a tenth of a cycle
    refits: int = 0  # rounds of smoothing the record with the map and fitting the map to the result
    fallbacks: tuple["FlowSettings", ...] = ()  # sturdier maps, for gaps in which this one is lost
    thinning: int = 1
    averaged: bool = False  # whether thinning takes means of blocks, against noise
    readout: Readout | None = None
    scale: np.ndarray | float = 1.0
    forecasts: bool = False  # whether its paths are free runs, which meet no far end

    @property
    def short_gap(self) -> int:
        """Gaps up to this length are first guessed by interpolation. Longer ones are outages."""
        return self.pace // 2
