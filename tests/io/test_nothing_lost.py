"""Whatever was not filled reads as it did, with its type, in generated files of each format."""

import datetime
import zipfile

import h5py
import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
from filling import FILLED, fill
from numpy.testing import assert_array_equal, assert_equal

from koopman_core.errors import KoopmanError
from koopman_core.io import read_record

KEPT = [0, 1, 2, 4, 5, 6, 7, 8, 9]  # of ten times
U = np.sin(np.arange(27.0)).reshape(9, 3)
NUMBERS = ["i1", "u1", "i2", "u4", "i8", "f4", "f8"]
PAIR = np.dtype([("lat", "f4"), ("n", "i4")])
seeds = pytest.mark.parametrize("seed", range(8))


def neighbours(seed, kinds):
    """Arrays of random kinds and shapes, by their paths: (dimensions, kind, whole numbers)."""
    rng = np.random.default_rng(seed)
    for number in range(10):
        dims = [(), ("x",), ("time",), ("time", "x"), ("x", "time"), ("z",)][rng.integers(6)]
        shape = [{"time": 9, "x": 3, "z": 5}[dim] for dim in dims]
        yield (
            rng.choice(["", "aux/", "aux/deep/"]) + f"v{number}",
            dims,
            rng.choice(kinds),
            rng.integers(0, 100, shape),
        )


def at_old_times(values, dims):
    return values[tuple(KEPT if dim == "time" else slice(None) for dim in dims)] if "time" in dims else values


def as_kind(values, kind):
    if kind == "text":
        return np.char.mod("Zürich %d", values)
    return values % 2 == 0 if kind == "?" else np.asarray(values).astype(PAIR if kind == "pair" else kind)


@seeds
def test_netcdf(tmp_path, seed):
    cases = list(neighbours(seed, [*NUMBERS, "text", "S1", "pair", "packed", "enum", "ragged"]))
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.setncatts({"title": "é", "levels": np.array([1, 2], "u1"), "people": ["a", "b"]})
        for dim, size in {"time": None, "x": 3, "z": 5, "history": None}.items():
            file.createDimension(dim, size)
        file.createVariable("time", "i4", "time")[:] = KEPT
        file["time"].units = "hr since 2000-1-1"
        file.createVariable("u", "f8", ("time", "x"), zlib=True)[:] = U
        file.createVariable("log", "f4", ("history", "time"))
        file.createGroup("empty").note = np.float32(0.1)
        types = {
            "text": str,
            "packed": "i2",
            "pair": file.createCompoundType(PAIR, "pair"),
            "enum": file.createEnumType("u1", "state", {"off": 0, "on": 1, "unknown": 255}),
            "ragged": file.createVLType("i4", "ragged"),
        }
        for name, dims, kind, values in cases:
            variable = file.createVariable(name, types.get(kind, kind), dims, zlib=kind in NUMBERS)
            variable.comment = np.int16(seed)
            if kind == "packed":
                variable.setncatts({"scale_factor": np.float32(0.5), "valid_max": np.int16(150)})
            for index in np.ndindex(values.shape):
                value = np.asarray(values[index])
                special = {"packed": value, "enum": value % 2, "ragged": np.arange(value % 3 + 1, dtype="i4")}
                cell = special[kind] if kind in special else as_kind(value, kind)
                variable[index or ...] = cell.item() if kind == "text" and dims else cell
    fill(tmp_path / "in.nc", tmp_path / "out.nc", var="u")
    with netCDF4.Dataset(tmp_path / "in.nc") as before, netCDF4.Dataset(tmp_path / "out.nc") as after:
        assert after["time"][:].tolist() == list(range(10)) and after.dimensions["time"].isunlimited()
        assert after["u_std"].filters()["zlib"] and after["log"].shape == (0, 10)
        assert_equal((after.__dict__, after["empty"].note), (before.__dict__, before["empty"].note))
        for name, dims, kind, _ in [*cases, ("time", ("time",), "i4", None)]:
            old, new = before[name], after[name]
            assert (str(new.datatype), new.dimensions, new.filters()) == (
                str(old.datatype),
                dims,
                old.filters(),
            )
            assert repr({key: new.getncattr(key) for key in old.ncattrs()}) == repr(old.__dict__)
            assert_equal(np.ma.array(at_old_times(new[...], dims)).tolist(), np.ma.array(old[...]).tolist())
            if "time" in dims and kind in (*NUMBERS, "packed") and name != "time":
                added = new[:].take(3, dims.index("time"))
                assert np.ma.getmaskarray(added).all() or np.isnan(added).all()


@seeds
def test_hdf5(tmp_path, seed):
    cases = list(neighbours(seed, [*NUMBERS, ">i2", "?", "S4", "text", "pair", "c8"]))
    with h5py.File(tmp_path / "raw.h5", "w") as file:
        file.create_dataset("u", data=U, compression="gzip").attrs["units"] = np.bytes_("K")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["time"], file["u"] = np.array(KEPT, "u2"), h5py.ExternalLink("raw.h5", "u")
        file["latest"], file["lost"] = h5py.SoftLink("/u"), h5py.ExternalLink("absent.h5", "u")
        file["none"], file.attrs["origin"] = np.empty((0, 2)), file["time"].ref
        file["time"].make_scale("time")
        for name, dims, kind, values in cases:
            values = as_kind(values, kind)
            file[name] = np.asarray(values).astype(h5py.string_dtype()) if kind == "text" else values
            file[name].attrs.update({"fixed": np.bytes_("a"), "matrix": np.eye(2, dtype="f4"), "text": "é"})
            if "time" in dims:
                file[name].dims[dims.index("time")].attach_scale(file["time"])
    (tmp_path / "elsewhere").mkdir()
    _, notes = fill(tmp_path / "in.h5", tmp_path / "elsewhere/out.h5", var="u")
    with h5py.File(tmp_path / "in.h5") as before, h5py.File(tmp_path / "elsewhere/out.h5") as after:
        assert_array_equal(after["time"], np.arange(10, dtype="u2"), strict=True)
        assert after["latest"].shape == (10, 3) and after["none"].shape == (0, 2) and "absent.h5" in notes
        assert after[after.attrs["origin"]].name == "/time" and after["u"].attrs["units"] == b"K"
        assert after["u"].compression == after["u_std"].compression == "gzip"
        for name, dims, _, _ in cases:
            assert_array_equal(at_old_times(after[name][()], dims), before[name][()])
            assert after[name].dtype == before[name].dtype
            for key in ("fixed", "matrix", "text"):
                assert repr(after[name].attrs[key]) == repr(before[name].attrs[key])
            assert "time" not in dims or after[name].dims[dims.index("time")][0].name == "/time"


@seeds
@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_matlab_and_numpy(tmp_path, seed, suffix):
    cases = [(name.replace("/", "_"), *rest) for name, *rest in neighbours(seed, [*NUMBERS, "?", "c16"])]
    arrays = {"t": np.array(KEPT, float), "u": U} | {
        name: as_kind(each, kind) for name, _, kind, each in cases
    }
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    if suffix == ".mat":
        others = {"M": scipy.sparse.eye(4).tocsc() > 0, "cells": np.array([1j, "a"], object), "s": {"a": []}}
        scipy.io.savemat(source, arrays | others, do_compression=seed % 2)
    else:
        (np.savez_compressed if seed % 2 else np.savez)(source, **arrays)
    _, notes = fill(source, target, var="u")
    before, after = ((scipy.io.loadmat if suffix == ".mat" else np.load)(path) for path in (source, target))
    for name, dims, _, _ in cases:
        is_row = suffix == ".mat" and len(dims) == 1
        assert_array_equal(at_old_times(after[name], ("", *dims) if is_row else dims), before[name])
        assert after[name].dtype == before[name].dtype or ("time" in dims and name in notes)
    if suffix == ".mat":
        assert set(scipy.io.whosmat(target)) > {
            each for each in scipy.io.whosmat(source) if each[0] in others
        }
        assert target.read_bytes()[128] == source.read_bytes()[128] and after["cells"][0, 0] == 1j
    else:
        assert {entry.compress_type for entry in zipfile.ZipFile(target).infolist()} == {8 * (seed % 2)}


def test_a_double_that_matlab_stored_as_a_byte_stays_a_double(tmp_path):
    scipy.io.savemat(tmp_path / "in.mat", {"s": {"Re": np.uint8(100), "t": KEPT, "u": 1j * U}})
    data = (tmp_path / "in.mat").read_bytes()
    flags = bytes([6, 0, 0, 0, 8, 0, 0, 0])
    (tmp_path / "in.mat").write_bytes(data.replace(flags + b"\x09", flags + b"\x06"))
    fill(tmp_path / "in.mat", tmp_path / "out.mat")
    struct = scipy.io.loadmat(tmp_path / "out.mat")["s"][0, 0]
    assert_array_equal(struct["Re"], [[100.0]], strict=True)
    assert_array_equal(struct["u"][KEPT], 1j * U)


def test_sparse_matrices_and_cells_of_matlab_7_3(tmp_path):
    with h5py.File(tmp_path / "in.mat", "w", userblock_size=512) as file:
        file["u"], file["t"], file["M/data"], file["#refs#/a"] = U.T, [KEPT], np.ones(9), [[2.0]]
        file["M"].attrs.update({"MATLAB_class": np.bytes_("double"), "MATLAB_sparse": np.uint64(9)})
        file.create_dataset("c", data=[[file["#refs#/a"].ref]], dtype=h5py.ref_dtype)
        file["c"].attrs["MATLAB_class"] = np.bytes_("cell")
    fill(tmp_path / "in.mat", tmp_path / "out.mat")
    with h5py.File(tmp_path / "out.mat") as file:
        assert (
            file["u"].shape == (3, 10) and file["M/data"].shape == (9,) and file[file["c"][0, 0]][0, 0] == 2
        )
        assert dict(file["M"].attrs) == {"MATLAB_class": b"double", "MATLAB_sparse": 9}
    assert "Not carried into NetCDF: M, c" in fill(tmp_path / "in.mat", tmp_path / "out.nc")[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_zarr(tmp_path, seed):
    cases = list(neighbours(seed, [*NUMBERS, "?", "text"]))
    groups = {"": xr.Dataset({"u": (("time", "x"), U)}, {"time": pd.to_datetime(KEPT, unit="D")}, {"a": [1]})}
    for path, dims, kind, values in cases:
        group, _, name = path.rpartition("/")
        groups.setdefault(group, xr.Dataset(attrs={"group": group}))[name] = (
            dims,
            as_kind(values, kind),
            {"n": 1},
        )
    for group, dataset in sorted(groups.items()):
        dataset.to_zarr(tmp_path / "in.zarr", group=group, mode="a", zarr_format=2 + seed % 2)
    for _ in range(2):  # the second replaces the first
        fill(tmp_path / "in.zarr", tmp_path / "out.zarr", var="u")
    before, after = (
        xr.open_groups(tmp_path / name, engine="zarr", mask_and_scale=False)
        for name in ("in.zarr", "out.zarr")
    )
    assert {name: each.attrs for name, each in after.items()} == {
        name: each.attrs for name, each in before.items()
    }
    for path, dims, _, _ in cases:
        group, _, name = path.rpartition("/")
        assert_array_equal(
            at_old_times(after[f"/{group}"][name].values, dims), before[f"/{group}"][name], strict=True
        )
    result = xr.open_dataset(tmp_path / "out.zarr", engine="zarr")
    assert (result.u.sel(time="1970-01-04") == FILLED).all() and result.u_filled.dtype == bool
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.zarr", "out.zarr"]


def typed_table(seed):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2021-03-24") + pd.to_timedelta(KEPT, "D")
    columns = {
        "site_id": [f"{n:05}" for n in rng.integers(0, 99, 9)],
        "serial": ["1234567890123456789"] * 9,
        "qc": rng.integers(0, 3, 9),
        "ok": rng.random(9) < 0.5,
        "note": rng.permutation(["1.50", *["=1+1", "a, b", 'say "x"', "é"] * 2]),
        "checked": days + pd.to_timedelta(rng.integers(99, size=9), "h"),
    }
    others = {name: columns[name] for name in rng.permutation(list(columns))[:4]}
    return pd.DataFrame({"date": days, "u": U[:, 0], **others})


@seeds
def test_text(tmp_path, seed):
    head = ['"Lake, north","2021"', "", "# logger 7; battery 12.5 V", ""][: 1 + seed % 4]
    separator, newline, encoding = (
        ",;\t"[seed % 3],
        ["\n", "\r\n"][seed % 2],
        ["utf-8", "cp1252", "utf-16"][seed // 3],
    )
    names, *rows = typed_table(seed).replace("=1+1", "'=1+1").to_csv(sep=separator, index=False).splitlines()
    lines = [*head, names, *rows[:5], "# the sensor was cleaned", *rows[5:], "End of file"]
    (tmp_path / "in.csv").write_bytes((newline.join(lines) + newline).encode(encoding))
    fill(tmp_path / "in.csv", tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_bytes().decode(encoding).split(newline)[:-1]
    assert written.pop(len(head) + 4).startswith(f"2021-03-27{separator}{FILLED}")
    assert [line.replace(f"{separator}0{separator}", "") for line in written[len(head) + 2 :]] == [
        line.replace(f"{separator}0{separator}", "") for line in lines[len(head) + 2 :]
    ]
    assert written[: len(head) + 1] == lines[: len(head) + 1]


@seeds
def test_parquet(tmp_path, seed):
    table = typed_table(seed).assign(u=U[:, 0].astype("f4"), count=pd.array(KEPT, "Int16") ** 2)
    table["date"] = table.date.dt.tz_localize([None, "Europe/Berlin"][seed % 2])
    table = table.astype({name: "category" for name in table if name == "note"})
    table.attrs["source"] = "a lake"
    indexed = table.set_index("date") if seed % 4 > 1 else table
    indexed.to_parquet(tmp_path / "in.parquet", compression="zstd")
    fill(tmp_path / "in.parquet", tmp_path / "out.parquet")
    old, new = (pq.read_table(tmp_path / name) for name in ("in.parquet", "out.parquet"))
    assert new.drop("count").take(KEPT).to_pylist() == old.drop("count").to_pylist()
    assert new.drop("count").schema.types == old.drop("count").schema.types
    assert pq.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "ZSTD"
    result = pd.read_parquet(tmp_path / "out.parquet")
    assert result.attrs == table.attrs and result.index.name == indexed.index.name
    assert list(result.reset_index().loc[3, ["date", "u", "count"]]) == [
        table.date[2] + pd.DateOffset(1),
        FILLED,
        FILLED,
    ]
    assert list(pd.read_parquet(tmp_path / "out.std.parquet").u[2:4]) == [0, 0.5]


@seeds
def test_excel(tmp_path, monkeypatch, seed):
    if seed == 7:
        monkeypatch.setattr("koopman_core.io.tables.workbook.MOST_EDITED_CELLS", 0)
    book, table = openpyxl.Workbook(), typed_table(seed)
    sheet, notes = book.active, book.create_sheet("std")
    for row in [["Lake levels"], [], list(table), *table.to_numpy().tolist()[:: -1 if seed % 2 else 1]]:
        sheet.append(row)
    for cell in (cell for row in sheet.iter_rows(min_row=4) for cell in row):
        cell.data_type = "s" if cell.data_type == "f" else cell.data_type
        cell.number_format = "0.00" if cell.column == 2 else cell.number_format
    sheet.merge_cells("A1:B1")
    notes.append(["gain", 0.1, "=B1*2", datetime.time(6)])
    book.save(tmp_path / "in.xlsx")
    _, said = fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    before, after = (openpyxl.load_workbook(tmp_path / name) for name in ("in.xlsx", "out.xlsx"))
    old, new = (list(each.active.values) for each in (before, after))
    assert new.pop(6)[:2] == (datetime.datetime(2021, 3, 27), FILLED) and new == old[:3] + sorted(old[3:])
    assert list(after["std"].values) == list(before["std"].values) and "std_2" in said
    assert after["std_2"]["B7"].value == 0.5 and all(
        cell.data_type != "f" for row in after.active for cell in row
    )
    if seed != 7:
        assert {cell.number_format for cell in after.active["B"][3:]} == {
            "0.00"
        } and after.active.merged_cells


def test_formulas_without_values_are_named_and_are_no_holes(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["t", "a", "b"],
        *([time, time / 2, f"=B{n + 2}*2" if n > 5 else time / 4] for n, time in enumerate(KEPT)),
    ]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    record, notes = fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    assert "formulas in C8, C9, C10" in notes and list(record.dataset.sensor) == ["a"]
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["C11"].value == "=B11*2"
    with pytest.raises(KoopmanError, match="formulas in C8"):
        read_record(tmp_path / "in.xlsx", var="b")


def test_files_that_are_packed_differently_are_joined_by_their_values(tmp_path):
    data = xr.Dataset({"u": (("time", "x"), U), "w": ("time", np.arange(9.0))}, {"time": KEPT})
    for name, rows, scale in (("a.nc", slice(4), 0.5), ("b.nc", slice(4, 9), 0.25)):
        packing = {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}
        data.isel(time=rows).to_netcdf(tmp_path / name, encoding={"w": packing})
    fill([tmp_path / "b.nc", tmp_path / "a.nc"], tmp_path / "out.nc", var="u")
    assert_array_equal(xr.load_dataset(tmp_path / "out.nc").w, [0, 1, 2, np.nan, 3, 4, 5, 6, 7, 8])
