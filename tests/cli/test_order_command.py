from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import failure, koopman, wave

TIMES = np.random.default_rng(0).random(60)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cycle = wave(2 * TIMES).drop_vars("time").rename(time="snapshot")
    cycle.assign(laser=("snapshot", TIMES)).to_netcdf("cycle.nc")
    pd.DataFrame(wave(TIMES).u.values).add_prefix("s").to_csv("path.csv", index=False)


def test_a_cycle_is_written_in_order_with_its_numbers_and_has_frequency_one():
    assert "around a cycle" in koopman("order cycle.nc --var u -o out.nc --first 4")
    given, out = xr.load_dataset("cycle.nc"), xr.load_dataset("out.nc")
    assert out.attrs["shape"] == "cycle" and out.order[0] == 4 and sorted(out.order) == list(range(60))
    for name in ("u", "laser"):
        np.testing.assert_array_equal(out[name], given[name].values[out.order])
    np.testing.assert_allclose(
        np.cos(2 * np.pi * out.phase), np.cos(2 * np.pi * (out.laser - TIMES[4])), atol=1e-3
    )
    koopman("spectrum out.nc --var u -o spectrum.csv")
    assert abs(pd.read_csv("spectrum.csv").frequency[0]) == pytest.approx(1, abs=1e-3)


def test_a_table_has_its_numbers_beside_it_and_can_be_reconstructed():
    assert "direction of time" in koopman(f"order path.csv -o out.csv --first {TIMES.argmin()}")
    np.testing.assert_array_equal(pd.read_csv("out.order.csv")["order"], np.argsort(TIMES))
    koopman("reconstruct out.csv -o filled.csv")
    np.testing.assert_allclose(pd.read_csv("filled.csv").iloc[:, 1:], wave(np.sort(TIMES)).u, atol=1e-12)


def test_the_mean_cycle_is_cleaner_than_the_snapshots_even_at_phase_zero():
    clean = xr.load_dataset("cycle.nc").u
    (clean + 0.1 * np.random.default_rng(1).standard_normal(clean.shape)).to_netcdf("noisy.nc")
    koopman("order noisy.nc -o mean.nc --phases 8")
    mean = xr.load_dataset("mean.nc")
    np.testing.assert_allclose(mean.snapshot, np.arange(8) / 8)
    either_way = [wave(2 * TIMES[0] + way * np.arange(8) / 4).u.values - mean.u.values for way in (1, -1)]
    misses = min(either_way, key=np.linalg.norm)
    assert misses.std(axis=1).max() < 0.07 and (np.abs(misses) < 2 * mean.u_std).mean() > 0.95


def test_a_camera_locked_to_the_cycle_repeats_its_phases():
    times = np.random.default_rng(0).permutation(48) / 8
    wave(times).to_netcdf("locked.nc")
    koopman("order locked.nc -o out.nc")
    out = xr.load_dataset("out.nc")
    np.testing.assert_allclose(out.time, np.arange(48) / 16, atol=1e-4)
    np.testing.assert_array_equal(out.u, wave(times).u.values[out.order])
    koopman("order locked.nc -o mean.nc --phases 10")
    mean = xr.load_dataset("mean.nc").u.values
    assert min(abs(wave(times[0] + way * np.arange(10) / 5).u - mean).max() for way in (1, -1)) < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("noise.npy --time-axis 0", "as noise does"),
        ("path.csv --phases 8", "Leave out --phases"),
        ("path.csv --first 60", "0 to 59"),
        ("path.csv --dt 2", "no --dt"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(arguments, message):
    np.save("noise.npy", np.random.default_rng(0).standard_normal((50, 30)))
    assert message in failure(f"order {arguments} -o out.csv")
    assert not list(Path().glob("*out*"))
