"""Estimators of whole snapshots at times that were not observed."""
