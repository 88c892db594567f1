"""Labelled data as a (time, sensor) matrix, and back."""
