"""The sequence of snapshots that come without times."""
