"""Where each sensor sits in the user's labelled variables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from koopman_core.series.blocked import BlockedDataset, Piece

BARE_NAME = "data"


def unused(name: str, taken: Iterable[object]) -> str:
    """`name`, or if that is taken the first of NAME_2, NAME_3, ... that is not."""
    taken = set(taken)
    numbered = (f"{name}_{number}" for number in count(2))
    return name if name not in taken else next(other for other in numbered if other not in taken)


def slabs(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """The few boxes that make up entries `start:stop` of a C-ordered array, in order."""
    if start >= stop:
        return
    if not shape:
        yield ()
        return
    size = prod(shape[1:])
    while start < stop:
        row, within = divmod(start, size)
        whole_rows = 0 if within else (stop - start) // size
        if whole_rows:
            yield (slice(row, row + whole_rows), *(slice(0, length) for length in shape[1:]))
            start += whole_rows * size
        else:
            end = min(size, stop - row * size)
            yield from ((slice(row, row + 1), *box) for box in slabs(shape[1:], within, end))
            start = row * size + end


@dataclass(frozen=True)
class Variable:
    """One of the user's variables. Its sensors are `columns` of the matrix, in C order of `space_dims`."""

    name: str
    dims: tuple[str, ...]
    space_dims: tuple[str, ...]
    space_shape: tuple[int, ...]
    first_column: int
    dtype: str
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + prod(self.space_shape))

    def boxes(self, columns: slice) -> Iterator[tuple[dict[str, slice], slice]]:
        """This variable's part of `columns`: boxes in space, and where each lies within `columns`."""
        start, stop = max(columns.start, self.columns.start), min(columns.stop, self.columns.stop)
        position = start - columns.start
        for box in slabs(self.space_shape, start - self.first_column, stop - self.first_column):
            size = prod(side.stop - side.start for side in box)
            yield dict(zip(self.space_dims, box, strict=True)), slice(position, position + size)
            position += size


@dataclass(frozen=True)
class Output:
    """A result with a value for each row and sensor, named NAME + `suffix`."""

    suffix: str
    dtype: Callable[[np.dtype], Any] = lambda dtype: dtype
    attrs: Callable[[Variable], dict[str, Any]] = lambda variable: variable.attrs


@dataclass(frozen=True)
class Layout:
    variables: tuple[Variable, ...]
    static: xr.Dataset  # coordinates that do not depend on time, and the attributes
    time_dim: str
    time_name: str  # the coordinate that holds the times
    time_attrs: dict[str, Any] = field(default_factory=dict)
    time_encoding: dict[str, Any] = field(default_factory=dict)
    run_dim: str = ""
    container: str = "dataset"  # what the user gave: "array", "dataarray" or "dataset"

    @property
    def sensors(self) -> int:
        return self.variables[-1].columns.stop

    def time_rows(self, labels: np.ndarray) -> xr.Dataset:
        """The coordinate of rows that are snapshots at `labels`."""
        coordinate = xr.Variable(self.time_dim, labels, self.time_attrs, dict(self.time_encoding))
        return xr.Dataset(coords={self.time_name: coordinate})

    def blocked(
        self,
        rows: xr.Dataset,
        row_dims: tuple[str, ...],
        outputs: list[Output],
        compute: Callable[[slice], list[np.ndarray]],
        blocks: list[slice],
    ) -> BlockedDataset:
        """Label the (row, sensor) matrices, one per output, that `compute(columns)` gives.

        `row_dims` is (run, time), or one dimension in the place of time; `rows` has their coordinates.
        An output whose name the user has taken gets another. Its encoding says what it `describes`.
        """
        row_shape = tuple(rows.sizes[dim] for dim in row_dims)
        rows = rows.drop_vars(self.run_dim, errors="ignore")  # its labels, if it has any, are static
        dims = {variable.name: self._dims(variable, row_dims) for variable in self.variables}
        placeholders: dict[str, xr.Variable] = {}
        taken, names = {*dims, *self.static.variables, *rows.variables}, {}
        for variable in self.variables:
            sizes = dict(zip(row_dims + variable.space_dims, row_shape + variable.space_shape, strict=True))
            for output in outputs:
                nothing = np.zeros((), output.dtype(np.dtype(variable.dtype)))
                placeholder = np.broadcast_to(nothing, [sizes[dim] for dim in dims[variable.name]])
                name, encoding = variable.name, {}
                if output.suffix:
                    encoding["describes"] = name, output.suffix
                    taken.add(name := unused(name + output.suffix, taken))
                names[variable.name, output.suffix] = name
                placeholders[name] = xr.Variable(
                    dims[variable.name], placeholder, output.attrs(variable), encoding
                )
        dtypes = {name: placeholder.dtype for name, placeholder in placeholders.items()}
        variables = self.variables

        def pieces(columns: slice) -> list[Piece]:
            found = []
            for output, matrix in zip(outputs, compute(columns), strict=True):
                for variable in variables:
                    name, order = names[variable.name, output.suffix], dims[variable.name]
                    axes = [(row_dims + variable.space_dims).index(dim) for dim in order]
                    for box, part in variable.boxes(columns):
                        shape = row_shape + tuple(side.stop - side.start for side in box.values())
                        values = matrix[:, part] if dtypes[name].kind == "c" else matrix[:, part].real
                        values = values.astype(dtypes[name], copy=False).reshape(shape).transpose(axes)
                        found.append((name, tuple(box.get(dim, slice(None)) for dim in order), values))
            return found

        static = (
            self.static if self.run_dim in row_dims else self.static.drop_dims(self.run_dim, errors="ignore")
        )
        skeleton = xr.Dataset(
            placeholders, {**static.coords.variables, **rows.coords.variables}, static.attrs
        )
        return BlockedDataset(skeleton, tuple(placeholders), blocks, pieces)

    def _dims(self, variable: Variable, row_dims: tuple[str, ...]) -> tuple[str, ...]:
        kept = (dim for dim in variable.dims if dim != self.run_dim or dim in row_dims)
        return tuple(row_dims[-1] if dim == self.time_dim else dim for dim in kept)

    def unwrap(self, dataset: xr.Dataset) -> Any:
        """`dataset` as the kind of thing that the user gave."""
        if self.container == "dataset":
            return dataset
        only = dataset[self.variables[0].name]
        return only.values if self.container == "array" else only
