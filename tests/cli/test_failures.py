"""Each failure is a line or two that names the file and the fix, and leaves every file as it was."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from commands import KEPT, T, failure, wave

from koopman_core.io import write_result
from koopman_core.series.blocked import BlockedDataset

FILL = "reconstruct in.nc --method linear"


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def with_a_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wave().isel(time=KEPT).to_netcdf("in.nc")
    Path("out.nc").write_text("an earlier result")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reconstruct absent.nc -o out.nc", "absent.nc: there is no such file"),
        (f"{FILL} -o out.nc --var w", "in.nc: there is no variable 'w'; choose from u"),
        (f"{FILL} -o ./in.nc", "in.nc is an input"),
        (f"{FILL} -o link.nc", "link.nc is an input"),
        ("reconstruct a.std.csv -o a.csv", "a.std.csv is an input"),
        (f"{FILL} --at a.std.csv -o a.std.csv", "a.std.csv is an input"),
        ("spectrum in.nc --modes in.nc", "in.nc is an input"),
        ("fit in.nc -o in.nc", "in.nc is an input"),
        (f"{FILL} -o out.doc", "out.doc: the suffix"),
        (f"{FILL} -o out.nc --plot out.doc", "must end in .png"),
        (f"{FILL} -o nowhere/out.nc", "no folder nowhere"),
        (f"{FILL} -o out.nc --step 1e-12", "larger --step"),
        (f"{FILL} -o out.nc --dt nan", "not a positive number"),
        (f"{FILL} -o out.nc --rank 2", "linear has no --rank"),
        ("spectrum in.nc --method dmd --kernel gaussian", "dmd has no --kernel"),
        ("forecast in.nc --steps 100000000000 -o out.nc", "at most"),
        ("reconstruct square.mat -o out.nc", "--time-axis"),
    ],
)
def test_bad_requests(line, message):
    Path("link.nc").symlink_to("in.nc")
    Path("a.std.csv").write_text("t,a\n0,1\n1,2\n")
    scipy.io.savemat("square.mat", {"u": np.eye(9)})
    before = contents()
    assert message in failure(line)
    assert contents() == before


@pytest.mark.parametrize("name", ["bad.nc", "bad.h5", "bad.mat", "bad.npy", "bad.npz", "bad.csv", "bad.xlsx"])
def test_bad_files(name):
    line, data = f"reconstruct {name} --time-axis 0 -o out.nc", wave(T[:12])
    write_result(data, name)
    whole = Path(name).read_bytes()
    for damaged, message in [(b"", "empty"), (whole[: len(whole) * 3 // 5], "truncated")]:
        Path(name).write_bytes(damaged)
        assert (text := failure(line)).startswith(name) and message in text
    for values, message in [(data * np.nan, "missing"), (data.where(data.u < 0.99, np.inf), "infinite")]:
        write_result(values, name)
        assert (text := failure(line)).startswith(name) and message in text


def test_an_unwritable_folder_is_refused_before_reading(monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)  # root may write anywhere
    assert "new.nc: no permission" in failure("reconstruct absent.nc -o new.nc")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.distributed", None)
    assert "pip install '.[dask]'" in failure(f"{FILL} -o out.nc --scheduler unused")


@pytest.mark.parametrize("name", ["out.h5", "out.csv"])
def test_a_full_disk(name):
    before = contents()
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (30000, 30000)); import koopman_core.__main__"
    run = [sys.executable, "-B", "-c", limit, *FILL.split(), "-o", name]
    result = subprocess.run(run, capture_output=True, text=True)
    assert result.returncode == 1 and f"Error: {name}: writing failed" in result.stderr
    assert len(result.stderr.partition("Error")[2].splitlines()) == 1 and "Traceback" not in result.stderr
    assert contents() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stop_while_writing_leaves_no_trace(monkeypatch, stop):
    pieces = BlockedDataset.pieces

    def stopped_midway(result):
        yield next(pieces(result))
        signal.raise_signal(stop)

    monkeypatch.setattr(BlockedDataset, "pieces", stopped_midway)
    before, handler = contents(), signal.signal(signal.SIGINT, signal.default_int_handler)
    hangup = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    assert "Interrupted" in failure(f"{FILL} -o out.nc")
    signal.signal(signal.SIGHUP, hangup)
    signal.signal(signal.SIGINT, handler)
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("two.nc -o out.npy", "one variable"),
        ("two.nc -o out.parquet", "complex"),
        ("in.nc -o out.xlsx --step 9e-6", "1,048,576 rows"),
        ("in.nc -o out.csv --step 6e-6", "too many for a table"),
        ("months.csv -o out.csv --step 0.5", "months cannot hold"),
        ("in.nc -o folder.zarr", "no Zarr store"),
    ],
)
def test_what_cannot_be_written_fails_before_the_fit(monkeypatch, line, message):
    wave().assign(v=1j * wave().u).to_netcdf("two.nc", auto_complex=True)
    Path("months.csv").write_text("year,month,a\n" + "".join(f"2020,{n},{n % 3}.5\n" for n in range(1, 9)))
    Path("folder.zarr").mkdir()
    monkeypatch.delattr("koopman_core.reconstruction.api.fill")
    before = contents()
    assert message in failure(f"reconstruct {line}")
    assert contents() == before


@pytest.mark.parametrize("extra", ["parquet", "zarr"])
def test_a_format_without_its_extra_gives_the_install_command(monkeypatch, extra):
    monkeypatch.setattr("koopman_core.io.formats.find_spec", lambda name: None)
    assert f"pip install '.[{extra}]'" in failure(f"reconstruct absent.nc -o out.{extra}")


@pytest.mark.parametrize("command", ["reconstruct -o out.nc", "forecast --steps 1 -o out.nc"])
def test_a_stray_stamp_is_refused_with_its_line(command):
    stamps = [f"{2014 if day == 9 else 2024}-03-{day:02}" for day in range(1, 29)]
    Path("in.csv").write_text("date,a\n" + "".join(f"{stamp},1.5\n" for stamp in stamps))
    assert "2014-03-09 00:00:00 on line 10" in failure(f"{command} in.csv")


def test_a_failed_plot_takes_the_other_outputs_with_it(monkeypatch):
    def no_space(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", no_space)
    before = contents()
    assert "out.png: writing failed (No space left" in failure(f"{FILL} -o out.csv --plot out.png")
    assert contents() == before
