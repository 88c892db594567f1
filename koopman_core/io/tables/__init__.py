"""Text, Excel and Parquet: cells, then a table with a header, then a record; and the way back."""

from koopman_core.io.tables.reader import read
from koopman_core.io.tables.writer import check_size, write

__all__ = ["check_size", "read", "write"]
