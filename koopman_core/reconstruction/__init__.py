"""Filling what was never observed: estimators, validation and blending."""
