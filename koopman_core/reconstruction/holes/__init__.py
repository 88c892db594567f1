"""Filling entries that are missing at times when other sensors were observed."""

from koopman_core.reconstruction.holes.filling import HoleFill
from koopman_core.reconstruction.holes.fitting import fit_holes

__all__ = ["HoleFill", "fit_holes"]
