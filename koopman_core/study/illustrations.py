"""Which figures each data set gets, numbered as in the paper, with their captions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from koopman_core.datasets.labels import axis
from koopman_core.numerics.kernels import kernel_matrix
from koopman_core.plots.paper import curves, fields, kernels, orbits
from koopman_core.plots.paper.labels import axis_label, mark_stand_in
from koopman_core.plots.paper.spectrum import verified_spectra
from koopman_core.study.config import Protocol
from koopman_core.study.findings import Findings
from koopman_core.study.kernels import KERNELS
from koopman_core.study.metrics import elementwise_error
from koopman_core.study.records import StudyRecord
from koopman_core.study.sampling import given_times

Illustration = tuple[int | None, str, Figure, str]  # the paper's number, a name, the figure, its caption

FEW_SENSORS = 6
ESTIMATES = "The scaled mode is fitted to its target by least squares. Errors are relative L2 errors."
SPECTRUM = (
    "Kernel EDMD eigenvalues of the record in time order. An oscillation is verified if it stands above the "
    "record's own background, or holds almost exactly on snapshots that the fit never saw."
)


@dataclass(frozen=True)
class Subject:
    """A record with the first trial's estimates, and the figures that most experiments have."""

    record: StudyRecord
    protocol: Protocol
    shown: xr.Dataset

    @property
    def number(self) -> int:
        return int(self.shown.attrs["shown"])

    def order(self, protocol: Protocol | None = None) -> np.ndarray:
        return given_times(len(self.record.data), protocol or self.protocol, self.shown.attrs["seed"])

    def heat_maps(
        self, number: int, template: xr.DataArray, actual: str = "", remark: str = ""
    ) -> Illustration:
        references = {"given": actual or f"Snapshot {self.number}"}
        if self.protocol.shuffle:
            references = {"true": f"True snapshot {self.number}", "given": f"Given snapshot {self.number}"}
        caption = f"{references['given']} and its estimates, on one colour scale{remark}. {ESTIMATES}"
        return number, "snapshot", fields.snapshot_fields(self.shown, template, references), caption

    def values(
        self,
        number: int | None,
        position: xr.DataArray,
        entries: np.ndarray | slice = slice(None),
        which: str = "",
    ) -> Illustration:
        shown = self.shown.assign(
            ewe=self.shown["estimate"].copy(
                data=elementwise_error(self.shown["estimate"].values, self.shown["given"].values)
            )
        )
        figure = curves.values_and_errors(shown.isel(entry=entries), position, axis_label(self.record.data))
        caption = f"Values of snapshot {self.number}{which}, and their element-wise error (EWE)."
        return number, "values", figure, f"{caption} The EWE is clipped to the range 1e-12 to 1e4."


def illustrate(
    record: StudyRecord, protocol: Protocol, shown: xr.Dataset, spectrum: pd.DataFrame
) -> Findings:
    draw = ILLUSTRATORS.get(record.name, _any_record)
    # The special figures assume the paper's arrangement of the matrix.
    if (protocol.transpose, bool(protocol.columns)) != (record.name == "seattle", record.name in PLANES):
        draw = _any_record
    figures, captions = {}, {}
    illustrations = list(draw(Subject(record, protocol, shown)))
    if len(spectrum):
        illustrations.append((None, "spectrum", verified_spectra(spectrum), SPECTRUM))
    for number, name, figure, caption in illustrations:
        stem = f"fig{number:02d}_{record.name}_{name}" if number else f"{record.name}_{name}"
        figures[stem] = figure
        captions[stem] = f"The paper's figure {number}. {caption}" if number else caption
        if record.source == "stand-in":
            mark_stand_in(figure)
    summary = ". ".join(
        record.provenance[key].rstrip(".") for key in ("method", "credit") if key in record.provenance
    )
    return Findings(record.provenance["title"], f"{summary}.", {}, figures, captions)


def _burgers(subject: Subject) -> Iterator[Illustration]:
    data = subject.record.data
    line = np.linspace(-3, 3, 61)
    plane = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    shapes = {name: kernel_matrix(name, plane, np.zeros((1, 2)), 1.0).reshape(61, 61) for name in KERNELS}
    yield 3, "kernels", kernels.kernel_shapes(line, shapes), "The two kernels: a cusp against a smooth top."

    times = {"centre": axis("centre", data["time"], "time of the centre"), "time": data["time"]}
    observables = {
        name: xr.DataArray(kernel_matrix(name, data.values, data.values, 1.0), times, list(times))
        for name in KERNELS
    }
    caption = "Each row of an outer panel is one observable, k(·, centre), along the record in the middle."
    yield 4, "observables", kernels.kernel_observables(data.T, observables), caption

    whole = subject.order(subject.protocol.model_copy(update={"keep": None}))
    orders = {"Ground truth": np.arange(len(data)), "Shuffled": whole, "Given": subject.order()}
    matrices = {
        title: data[order].assign_coords(time=_counting("time", len(order), "column")).T
        for title, order in orders.items()
    }
    caption = "The data matrix, its columns shuffled, and the first columns, which the method is given."
    yield 5, "matrices", fields.fields_side_by_side(matrices), caption

    square = _template(
        data, _counting("row", 16, "block of 16 points"), _counting("column", 16, "point in block")
    )
    yield subject.heat_maps(6, square, remark=", with the 256 points folded into a square")
    yield subject.values(7, data["x"])


def _cylinder(subject: Subject) -> Iterator[Illustration]:
    data = subject.record.data
    yield subject.heat_maps(8, data[0])
    row = np.abs(data["y"].values - 0.4).argmin()
    behind = np.flatnonzero(data["x"].values > 0.6)
    columns = np.unique(behind[np.linspace(0, len(behind) - 1, 100).astype(int)])
    which = f" at {len(columns)} points behind the cylinder, along y = {data['y'].values[row]:.1f}"
    yield subject.values(9, data["x"][columns], row * data.sizes["x"] + columns, which)


def _duffing(subject: Subject) -> Iterator[Illustration]:
    states = subject.record.values
    figure = orbits.phase_portraits(states, states[subject.order()[: subject.number]], subject.shown)
    caption = "The phase portrait. A few hundred centres stand for all pairs, so no shuffle can be replayed."
    yield 10, "portrait", figure, f"{caption} {ESTIMATES}"


def _seattle(subject: Subject) -> Iterator[Illustration]:
    data = subject.record.data
    yield 11, "data", fields.fields_side_by_side({"": data.T}), "Speeds. The paper's road map is left out."
    histories = curves.sensor_histories(data.sel(detector=[166, 186, 226]))
    yield 12, "detectors", histories, "Speeds at three detectors."
    time = data["time"][: subject.protocol.keep]
    if len(time) == 72:
        hours = axis("hour", np.arange(6, 12), "hour"), axis("minute", np.arange(0, 60, 5), "minute")
        detector = f"Detector {data['detector'].values[subject.number - 1]}"
        yield subject.heat_maps(13, _template(data, *hours), detector, ", with a row for each hour")
    yield subject.values(14, time, which=", which is a detector")


def _three_components(subject: Subject) -> Iterator[Illustration]:
    data, first = subject.record.data, {"lorenz": 15, "rossler": 19}[subject.record.name]
    yield first, "attractor", orbits.attractor(data.values), "The attractor and its three projections."
    yield first + 1, "series", curves.component_series(data), "The three components against time."
    # A column is a stretch of the sequence x, y, z, x, ..., and may begin and end inside a state.
    size = subject.shown.sizes["entry"]
    start = (subject.number - 1) * size
    entries = np.arange(-start % 3, size - 2, 3)[:, None] + np.arange(3)
    figure = orbits.snapshot_orbits(data.values, subject.shown, entries, PLANES[subject.record.name])
    caption = f"Column {subject.number} of the reshaped matrix is a piece of the orbit. "
    caption += f"A panel is empty where the estimate has collapsed to the origin. {ESTIMATES}"
    yield first + 2, "snapshot", figure, caption
    times = data["time"][(start + entries[:, 0]) // 3]
    yield subject.values(first + 3, times, entries[:, 0], " in its x entries")


def _noaa(subject: Subject) -> Iterator[Illustration]:
    data = subject.record.data
    field = data[subject.order()[subject.number - 1]]
    year = f"The year {field['time'].item()}"
    yield (
        23,
        "map",
        fields.fields_side_by_side({year: field}),
        "The annual mean anomaly, over land and ocean.",
    )
    yield subject.heat_maps(24, field, year)
    yield subject.values(25, xr.DataArray(_counting("cell", field.size, "grid cell, from south to north")))


def _any_record(subject: Subject) -> Iterator[Illustration]:
    data = subject.record.data
    if data.ndim == 2 and data.shape[1] <= FEW_SENSORS:
        yield None, "data", curves.component_series(data), "Each sensor against time."
    else:
        yield None, "data", fields.fields_side_by_side({"": _matrix(subject.record)}), "The data matrix."
    yield subject.values(None, xr.DataArray(_counting("entry", subject.shown.sizes["entry"], "entry")))


def _matrix(record: StudyRecord) -> xr.DataArray:
    """(sensor, snapshot), thinned to the few thousand rows and columns that a page can show."""
    values = record.values.T
    axes = _counting("sensor", len(values), "sensor"), _counting("time", values.shape[1], "snapshot")
    strides = tuple(slice(None, None, -(-size // 2000)) for size in values.shape)
    return _template(record.data, *axes).copy(data=values)[strides]


def _counting(name: str, count: int, long_name: str) -> xr.Variable:
    return axis(name, np.arange(1, count + 1), long_name)


def _template(data: xr.DataArray, rows: xr.Variable, columns: xr.Variable) -> xr.DataArray:
    coords = {coordinate.dims[0]: coordinate for coordinate in (rows, columns)}
    return xr.DataArray(np.zeros((len(rows), len(columns))), coords, list(coords), attrs=data.attrs)


PLANES = {"lorenz": "xz", "rossler": "xy"}
ILLUSTRATORS: dict[str, Callable[[Subject], Iterator[Illustration]]] = {
    "burgers": _burgers,
    "cylinder": _cylinder,
    "duffing": _duffing,
    "seattle": _seattle,
    "lorenz": _three_components,
    "rossler": _three_components,
    "noaa": _noaa,
}
