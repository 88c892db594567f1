"""Pseudospectra and spectral measures."""
