"""Parquet files. A result keeps the input's types, metadata and compression."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from koopman_core.errors import KoopmanError
from koopman_core.io.tables.cells import Grid
from koopman_core.io.tables.numbers import TEXT
from koopman_core.io.tables.style import TableStyle


def read_parquet(path: Path) -> Grid:
    table = pq.read_table(path)
    cells = np.empty((table.num_rows + 1, table.num_columns), TEXT)
    cells[0] = table.column_names
    for number, column in enumerate(table.columns):
        if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
            cells[1:, number] = column.cast(pa.string()).fill_null("").to_pylist()
        else:
            values = column.to_pandas()
            cells[1:, number] = values.astype(str).where(values.notna(), "").tolist()

    def typed(number: int) -> np.ndarray:
        return np.fromiter([None, *table.column(number).to_pylist()], object)

    lines, widths = np.arange(len(cells)) + 1, np.full(len(cells), table.num_columns)
    return Grid(cells, lines, widths, {"schema": table.schema}, typed=typed)


def write_parquet(body: np.ndarray, filled: dict[int, np.dtype], path: Path, style: TableStyle) -> None:
    """`filled` has the type of each column of `body` that holds results."""
    if any(dtype.kind == "c" for dtype in filled.values()):
        raise KoopmanError("Parquet has no complex numbers. Write .nc or .csv.")
    known = {field.name: field for field in style.schema or ()}
    names = style.schema.names if style.schema and len(style.schema) == len(style.names) else style.names
    fields, arrays = [], []
    for number, name in enumerate(names):
        field = known.get(name)
        values: Any = [None if isinstance(cell, str) and not cell else cell for cell in body[:, number]]
        if number in filled and (field is None or not pa.types.is_floating(field.type)):
            field = pa.field(name, pa.from_numpy_dtype(filled[number]), metadata=field and field.metadata)
        try:
            array = pa.array(values, from_pandas=True)
        except pa.ArrowException:  # numbers among text
            array = pa.array([None if cell is None else str(cell) for cell in values])
        if field is not None and not (pa.types.is_integer(field.type) and _has_fractions(array)):
            array = (
                pa.array(values, field.type, from_pandas=True)
                if pa.types.is_nested(field.type) or pa.types.is_dictionary(field.type)
                else array.cast(field.type)
            )
        fields.append(pa.field(name, array.type, metadata=field and field.metadata))
        arrays.append(array)
    metadata, compression = dict(style.schema.metadata or {}) if style.schema else {}, "snappy"
    if b"pandas" in metadata:  # pandas would turn the filled columns back into the integers that they were
        described, types = json.loads(metadata[b"pandas"]), {field.name: field.type for field in fields}
        described["columns"] = [
            each
            for each in described["columns"]
            if types.get(each["field_name"]) == known[each["field_name"]].type
        ]
        described["index_columns"] = [each for each in described["index_columns"] if isinstance(each, str)]
        metadata[b"pandas"] = json.dumps(described).encode()
    if style.schema and style.source:
        stated = pq.read_metadata(style.source).row_group(0).column(0).compression
        compression = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4"}.get(stated, stated)
    pq.write_table(
        pa.Table.from_arrays(arrays, schema=pa.schema(fields, metadata)), path, compression=compression
    )


def _has_fractions(array: Any) -> bool:
    return pa.types.is_floating(array.type) and bool((array.to_numpy(zero_copy_only=False) % 1 > 0).any())
