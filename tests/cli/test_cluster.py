import numpy as np
import pytest
import xarray as xr
from commands import KEPT, koopman, wave


def test_a_cluster_gives_the_answer_of_one_process(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.chdir(tmp_path)
    for name in ("io.read", "series.build"):
        monkeypatch.setattr(f"koopman_core.{name}.IN_MEMORY_ENTRIES", 0)
    monkeypatch.setattr("koopman_core.series.snapshots.STORED_BLOCK", 2000)
    wave().isel(time=KEPT).to_netcdf("in.nc")
    koopman("reconstruct in.nc -o alone.nc --method optdmd")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        koopman(f"reconstruct in.nc -o shared.nc --method optdmd --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 3
    np.testing.assert_allclose(xr.load_dataset("shared.nc").u, xr.load_dataset("alone.nc").u, atol=1e-12)
