"""Fill outages in a deterministic record with a learned map, run so that it meets both ends of each gap.

`values` is (time, coordinate) on a regular grid, with rows of NaN at missing times; `run` is (time,).
"""

from koopman_core.reconstruction.flow.choice import choose_flow
from koopman_core.reconstruction.flow.fill import fill_with_flow
from koopman_core.reconstruction.flow.settings import FlowSettings

__all__ = ["FlowSettings", "choose_flow", "fill_with_flow"]
