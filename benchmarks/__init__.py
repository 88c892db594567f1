"""Accuracy and speed, measured beside the rivals. Run them with scripts/benchmark."""
