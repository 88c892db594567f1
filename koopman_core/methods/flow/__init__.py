"""Fill outages in a deterministic record with a learned map, run so that it meets both ends of each gap."""

from koopman_core.methods.flow.estimator import Flow

__all__ = ["Flow"]
