"""What is written reads back, whole or in pieces."""

import pickle
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from koopman_core.io import read_record, write_result
from koopman_core.series.layout import Output

TABLES = (".csv", ".tsv", ".xlsx")


@st.composite
def records(draw):
    dtype = np.dtype(draw(st.sampled_from(["f4", "f8", "c8", "c16"])))
    steps = np.cumsum(draw(st.lists(st.integers(1, 3), min_size=5, max_size=7)))
    tick = draw(st.sampled_from([0.1, 1e-9, np.timedelta64(1, "D"), np.timedelta64(250, "ms")]))
    times = steps * tick + (0 if isinstance(tick, float) else np.datetime64("1999-12-30", "ms"))
    space = draw(st.lists(st.integers(2, 4), max_size=2))
    real = np.finfo(dtype).dtype
    numbers = st.floats(-(2.0**100), 2.0**100, width=8 * real.itemsize).filter(
        lambda value: not -1e5 < value < -998
    )
    parts = draw(arrays(real, (2, len(times), *space), elements=numbers))
    values = parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]
    values[draw(st.integers(0, len(times) - 1))] = np.nan
    dims = ["time", *"yx"[: len(space)]]
    return xr.Dataset({"u": (dims, values)}, {"time": times}).transpose(*draw(st.permutations(dims)))


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".mat", ".npz", ".zarr", *TABLES])
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(data=records())
def test_what_is_written_reads_back(suffix, data):
    with tempfile.TemporaryDirectory() as folder:
        (path,) = write_result(data, Path(folder) / f"out{suffix}")
        series = read_record(path).series(scale="none")
    expected, values = (
        data.u.transpose("time", ...).values.reshape(data.sizes["time"], -1),
        series.snapshots.load(),
    )
    values = values.astype(expected.dtype) if suffix in TABLES else values
    np.testing.assert_array_equal(values, expected, strict=True)
    np.testing.assert_array_equal(series.labels, data.time)


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".mat", ".npy"])
def test_a_large_record_streams_in_and_out(tmp_path, monkeypatch, suffix):
    for name in (
        "io.read.IN_MEMORY_ENTRIES",
        "series.build.IN_MEMORY_ENTRIES",
        "io.matlab.LARGEST_VERSION_5",
    ):
        monkeypatch.setattr(f"koopman_core.{name}", 0)
    for name in ("series.snapshots", "io.pieces"):
        monkeypatch.setattr(f"koopman_core.{name}.STORED_BLOCK", 2**16)
    values = np.random.default_rng(0).random((40, 150, 250), "f4")
    data = xr.Dataset(
        {"u": (("time", "y", "x"), values)}
        | ({} if suffix == ".npy" else {"v": (("time", "y", "x"), -values)})
    )
    paths = [tmp_path / f"{half}{suffix}" for half in "ab"]
    for path, half in zip(paths, (slice(20), slice(20, 40)), strict=True):
        write_result(data.isel(time=half), path)
    tracemalloc.start()
    record = read_record(paths, time_axis=0, var=None if suffix == ".npy" else "u")
    series = record.series(scale="none")
    layout, stored = series.layout, series.snapshots
    doubled = layout.blocked(
        layout.time_rows(series.labels),
        (layout.time_dim,),
        [Output("")],
        lambda part: [2 * stored.read(part)],
        stored.blocks(),
    )
    write_result(doubled, tmp_path / f"out{suffix}", record)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    written = read_record(tmp_path / f"out{suffix}", time_axis=0).dataset
    np.testing.assert_array_equal(written[record.variables[0]].values, 2 * values, strict=True)
    if suffix != ".npy":
        np.testing.assert_array_equal(written["v"], -values)
    sent = pickle.loads(pickle.dumps(record.dataset))  # as to a dask worker
    np.testing.assert_array_equal(sent[record.variables[0]][19:21, 3], values[19:21, 3])


@pytest.mark.parametrize("suffix", [".nc", ".h5"])
def test_a_large_compressed_file_is_unpacked_once(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("koopman_core.io.read.IN_MEMORY_ENTRIES", 0)
    monkeypatch.setattr("koopman_core.io.spool.STORED_BLOCK", 50)
    values, path = np.random.default_rng(0).random((7, 5, 6), "f4"), tmp_path / f"in{suffix}"
    data = xr.Dataset({"u": (("time", "y", "x"), values)}, {"time": np.arange(7)})
    data.to_netcdf(path, encoding={"u": {"zlib": True, "chunksizes": (2, 3, 4)}})
    record = read_record(path, var="u")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(record.dataset.u))[:, 1], values[:, 1])
    np.testing.assert_array_equal(record.dataset.u[:, 0], values[:, 0])
    path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(record.dataset.u, values, strict=True)
