import subprocess
import sys
import tracemalloc
from itertools import count

import numpy as np
import pytest
import xarray as xr

import koopman_core as kc
from koopman_core.reconstruction.api import plan_reconstruction
from koopman_core.series import build, snapshots
from koopman_core.series.build import as_series


def field(times=40, shape=(60, 100)):
    phase = np.linspace(0, 9, np.prod(shape)).reshape(shape) - 0.37 * np.arange(times)[:, None, None]
    array = xr.DataArray(np.exp(np.sin(phase)), {"time": np.arange(times)}, ("time", "y", "x"), "u")
    return array.drop_isel(time=[3, 4, 11, 20, 21, 30])


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "IN_MEMORY_ENTRIES", 0)
    monkeypatch.setattr(snapshots, "STORED_BLOCK", 10_000)
    field().to_netcdf(tmp_path / "u.nc")
    with xr.open_dataarray(tmp_path / "u.nc") as array:
        yield array


def test_a_file_read_in_blocks_gives_the_answer_in_memory(stored):
    assert not as_series(stored).snapshots.in_memory
    xr.testing.assert_allclose(kc.reconstruct(stored).u, kc.reconstruct(field()).u, atol=1e-6)


def test_chunked_input_gives_a_lazy_result():
    given = field().transpose("x", "time", "y")
    lazy = kc.reconstruct(given.chunk(x=30))
    assert lazy.u.chunks and lazy.u_std.chunks
    xr.testing.assert_allclose(lazy.compute(), kc.reconstruct(given), atol=1e-6)


def test_a_cluster_gives_the_same_answer_when_a_worker_dies_midway(stored):
    from distributed import Client, LocalCluster

    from koopman_core.progress import showing_progress

    alone, blocks = kc.reconstruct(stored), count()
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        command = ["-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        with subprocess.Popen(
            [sys.executable, *command, "--no-nanny", "--no-dashboard", "--nthreads=1"]
        ) as doomed:

            def killing(items, description, total):
                for item in items:
                    if next(blocks) == 30:
                        doomed.kill()
                    yield item

            try:
                client.wait_for_workers(2, timeout=120)
                with snapshots.on_cluster(client), showing_progress(killing):
                    together = plan_reconstruction(as_series(stored)).result.load()
                assert doomed.poll() is not None
            finally:
                doomed.kill()
    xr.testing.assert_allclose(together, alone, atol=1e-9)


@pytest.mark.parametrize("shape", [(200_000, 3), (100, 200_000)])
def test_no_array_is_square_in_the_long_dimension(shape):
    truth = np.sin(np.linspace(0, 5, shape[1]) - 0.11 * np.arange(shape[0])[:, None], dtype="f8").astype("f4")
    given = truth.copy()
    given[5::7] = np.nan
    tracemalloc.start()
    filled = kc.reconstruct(given)["data"].values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
    assert np.abs(filled - truth).max() < 1e-5


def test_holes_in_a_stored_file_are_filled_once_and_reused(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "IN_MEMORY_ENTRIES", 0)
    monkeypatch.setattr(snapshots, "STORED_BLOCK", 10_000)
    truth = field(shape=(30, 100))
    truth.where(np.random.default_rng(0).random(truth.shape) > 0.2).to_netcdf(tmp_path / "u.nc")
    with xr.open_dataarray(tmp_path / "u.nc") as array:
        result = kc.reconstruct(array)
    assert abs(result.u - truth).max() < 0.01
    assert result.u.notnull().all() and (result.u_std >= 0).all()
