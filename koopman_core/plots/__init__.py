"""Figures. They take results and compute nothing."""
