"""A few sensors of a result, kept for a plot while the whole of it streams past to its file."""

import numpy as np

from koopman_core.io.names import companions
from koopman_core.io.pieces import Relayed
from koopman_core.series.blocked import BlockedDataset, Piece
from koopman_core.series.layout import BARE_NAME, Layout, Variable

MOST_SENSORS, MOST_ENTRIES = 256, 2**21


class Preview:
    """Once `result` is written, `values[suffix]` is (time, sensor) for NAME + suffix, in the first run."""

    def __init__(self, result: BlockedDataset, layout: Layout, run_name: str = "") -> None:
        skeleton, self.layout = result.skeleton, layout
        runs = (
            skeleton[run_name].values
            if run_name in skeleton.coords
            else np.zeros(skeleton.sizes[layout.time_dim])
        )
        self.rows = np.flatnonzero(runs == runs[0])
        self.times = skeleton[layout.time_name].values[self.rows]
        count = min(layout.sensors, MOST_SENSORS, max(MOST_ENTRIES // len(self.rows), 3))
        self.sensors = np.linspace(0, layout.sensors - 1, count).round().astype(int)
        self.roles = {name: (name, "") for name in result.pending} | companions(skeleton)
        self.values = {end: np.full((len(self.rows), count), np.nan) for _, end in self.roles.values()}
        self.result = Relayed.of(result, self._keep)

    def _keep(self, piece: Piece) -> Piece:
        name, region, values = piece
        described, suffix = self.roles[name]
        for variable in self.layout.variables:
            if variable.name == described:
                dims = self.result.skeleton[name].dims
                box = dict(zip(dims, region, strict=True))
                for kept, sensor in enumerate(self.sensors):
                    place = _place(variable, sensor)
                    if place is not None and all(
                        box[dim].start <= at < box[dim].stop for dim, at in place.items()
                    ):
                        index = {dim: at - box[dim].start for dim, at in place.items()}
                        index |= {self.layout.time_dim: slice(None)}  # type: ignore[dict-item]
                        column = values[tuple(index.get(str(dim), 0) for dim in dims)]
                        self.values[suffix][:, kept] = column[self.rows].real
        return piece

    def labels(self) -> list[str]:
        """What each sensor that is kept is called, with its unit."""
        labels = []
        for variable in self.layout.variables:
            for place in filter(lambda place: place is not None, (_place(variable, s) for s in self.sensors)):
                where = [self._coordinate(dim, at) for dim, at in (place or {}).items()]
                name = "" if variable.name == BARE_NAME and where else variable.name
                unit = f" ({variable.attrs['units']})" if variable.attrs.get("units") else ""
                part = "real part of " if np.dtype(variable.dtype).kind == "c" else ""
                labels.append(part + ", ".join(filter(None, [name + unit, *where])))
        return labels

    def _coordinate(self, dim: str, index: int) -> str:
        label = self.result.skeleton[dim].values[index]
        return f"{dim} {label:.4g}" if isinstance(label, np.number) else str(label)


def _place(variable: Variable, sensor: int) -> dict[str, int] | None:
    if not variable.columns.start <= sensor < variable.columns.stop:
        return None
    index = np.unravel_index(sensor - variable.first_column, variable.space_shape or (1,))
    return dict(zip(variable.space_dims, map(int, index), strict=False))
