"""CSV, TSV and Excel: cells, then a table with a header, then a record; and the way back."""

from koopman_core.io.tables.reader import read
from koopman_core.io.tables.writer import write

__all__ = ["read", "write"]
