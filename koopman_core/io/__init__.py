"""Data files and model files."""

from koopman_core.io.read import read_record
from koopman_core.io.record import Record
from koopman_core.io.write import write_result

__all__ = ["Record", "read_record", "write_result"]
