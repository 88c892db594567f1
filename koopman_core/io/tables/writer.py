"""A result as a table: laid out as the input was, or else with a column for each sensor."""

from dataclasses import replace
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import DateStyle, are_dates, as_texts
from koopman_core.io.formats import format_of
from koopman_core.io.names import without_companions
from koopman_core.io.tables.cells import inert, write_excel, write_text
from koopman_core.io.tables.numbers import format_numbers
from koopman_core.io.tables.style import Column, TableStyle
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.layout import BARE_NAME

MOST_CELLS = 50_000_000


def write(
    result: BlockedDataset,
    path: Path,
    style: Any,
    row_dims: tuple[str, ...],
    time: str,
    std_path: Path | None = None,
) -> None:
    """`row_dims` are the dimensions that run down the table: time, after the run if that is one."""
    names = without_companions(result.pending)
    cells = sum(result.skeleton[name].size for name in names)
    if cells > MOST_CELLS:
        raise KoopmanError(f"{cells:,} values are too many for a table (at most {MOST_CELLS:,}). Write .nc.")
    dataset = result.load()
    if not isinstance(style, TableStyle):
        style = _plain_style(dataset, names, row_dims, time)
    style = _with_times_if_needed(style, dataset[time].values, time)
    row_dims += (style.sensor_dim,) if style.sensor_dim else ()
    excel, suffix = format_of(path) == "Excel", path.suffix.lower()
    if suffix != style.suffix:
        style = replace(style, separator={".tsv": "\t"}.get(suffix, ","), decimal=".")
    errors = {name: dataset[name + "_std"] for name in names if name + "_std" in dataset}
    others = [name for name, array in dataset.data_vars.items() if array.dtype.kind in "fc"]
    tables = [
        _rows(each, style, row_dims, time, excel)
        for each in [dataset, dataset.drop_vars(others).assign(errors)][: 1 + bool(errors)]
    ]
    if excel:
        write_excel(
            dict(
                zip(
                    ["data" if style.sheet in (None, "std") else str(style.sheet), "std"],
                    tables,
                    strict=False,
                )
            ),
            path,
        )
    else:
        for rows, target in zip(tables, filter(None, [path, std_path]), strict=False):
            write_text(rows, target, style.separator or ",", style.encoding)


def _with_times_if_needed(style: TableStyle, times: np.ndarray, time: str) -> TableStyle:
    """A table whose rows were just steps needs a time column once its rows are other times."""
    if any(column.variable == time for column in style.columns):
        return style
    steps = np.diff(times)
    if np.allclose(steps[steps > 0], style.step, atol=0):
        return style
    preamble = [[time, *row] if len(row) == len(style.columns) else row for row in style.preamble]
    return replace(style, columns=[Column(time), *style.columns], preamble=preamble)


def _plain_style(dataset: xr.Dataset, names: list[str], row_dims: tuple[str, ...], time: str) -> TableStyle:
    along = [str(name) for name in dataset.coords if dataset[name].dims == row_dims[-1:] and name != time]
    titles = [*row_dims[:-1], time, *along]
    columns = [Column(name) for name in titles]
    for name in names:
        space = [dataset[dim].values.astype(str) for dim in dataset[name].dims if dim not in row_dims]
        labels = [" ".join(position) for position in product(*space)]
        alone = len(names) == 1 and len(space) == 1 and (name == BARE_NAME or not labels[0][:1].isdigit())
        titles += labels if alone else [f"{name} {label}".strip() for label in labels]
        columns += [Column(name, part) for part in range(len(labels))]
    return TableStyle(columns, [titles])


def _rows(
    dataset: xr.Dataset, style: TableStyle, row_dims: tuple[str, ...], time: str, excel: bool
) -> list[list[Any]]:
    sizes = {dim: dataset.sizes[dim] for dim in row_dims}
    count = int(np.prod(list(sizes.values())))
    matrices = {}
    for name in {column.variable for column in style.columns}:
        if name not in dataset.variables and name not in sizes:
            matrices[name] = np.full((count, 1), "", object)
            continue
        variable = dataset[name].variable
        cells = xr.Variable(
            (*variable.dims, "|"),
            _cells(variable.values, style if name == time else replace(style, dates=None), excel),
        )
        spread = cells.set_dims(sizes | dict(cells.sizes))
        matrices[name] = spread.transpose(*row_dims, ...).values.reshape(count, -1)
    body = np.empty((count, len(style.columns)), object)
    for index, column in enumerate(style.columns):
        body[:, index] = matrices[column.variable][:, column.part or 0]
    rows = [[cell if excel else inert(cell) for cell in row] for row in style.preamble] + body.tolist()
    return [list(row) for row in zip_longest(*rows, fillvalue="")] if style.transposed else rows


def _cells(values: np.ndarray, style: TableStyle, excel: bool) -> np.ndarray:
    """Text, or typed cells for Excel, with a last axis for the parts of a date."""
    flat = values.ravel()
    if flat.dtype.kind == "m":
        flat = flat / np.timedelta64(1, "s")
    if are_dates(flat):
        dates = style.dates or DateStyle()
        if excel and flat.dtype.kind == "M" and dates.is_plain:
            cells = flat.astype("M8[D]" if (flat.astype("M8[D]") == flat).all() else "M8[us]").astype(object)
        else:
            cells = np.array([text.split("|") for text in dates.text(flat).tolist()], object)
    elif flat.dtype.kind in "fc":
        cells = flat.astype(object) if excel else format_numbers(flat, style.decimal).astype(object)
    elif excel:
        cells = np.array([_typed(cell) for cell in flat.tolist()], object)
    else:
        cells = np.array([inert(text) for text in as_texts(flat)], object)
    return cells.reshape(*values.shape, -1)


def _typed(cell: Any) -> Any:
    """Columns that were carried along as text go back into a workbook as the numbers they were."""
    try:
        number = float(cell)
    except ValueError:
        return cell
    return number if str(cell) in (str(number), str(number).removesuffix(".0")) else cell
