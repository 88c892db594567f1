import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import koopman

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.series import snapshots


def sites(count=150, noise=0.1):
    rng, steps = np.random.default_rng(0), np.arange(count)[:, None]
    values = [1, 2, 3] * np.sin(0.3 * steps + [0, 1, 2]) + noise * rng.standard_normal((count, 3))
    return xr.DataArray(
        values, {"time": pd.date_range("2020-01-01", periods=count), "site": list("abc")}, name="u"
    )


def wide(count=60, sensors=3000):
    noise = 0.01 * np.random.default_rng(0).standard_normal((count, sensors))
    values = np.sin(np.linspace(0, 9, sensors) - 0.4 * np.arange(count)[:, None]) + noise
    return xr.DataArray(values, {"time": np.arange(count)}, ("time", "x"), "u")


@pytest.mark.parametrize(
    "record", [sites(), sites().where(sites(noise=1) < 2.5), wide()], ids=["whole", "holes", "wide"]
)
def test_every_route_to_a_forecast_is_one_computation(record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    direct = kc.forecast(record, 20)
    model = kc.Auto().fit(record)
    record.to_netcdf("in.nc")
    model.save("model.nc")
    koopman("forecast in.nc --steps 20 -o direct.nc")
    koopman("forecast model.nc --steps 20 -o saved.nc")
    routes = [kc.reconstruct(record, at=direct.time.values), *map(xr.load_dataset, ("direct.nc", "saved.nc"))]
    for values, std in [model.forecast(20, return_std=True), *((route.u, route.u_std) for route in routes)]:
        np.testing.assert_allclose(values, direct.u, atol=1e-8)
        np.testing.assert_allclose(std, direct.u_std, rtol=1e-5)
    assert list(direct) == ["u", "u_std"] and (direct.u_std > 0).all()


def test_chaos_is_forecast_as_well_as_it_is_filled_and_the_band_opens_to_the_climate():
    truth = lorenz_trajectory(3600, 0.01)[1][1000:]
    model = kc.Auto().fit(truth[:2000])
    values, std = model.forecast(6000, return_std=True)
    assert np.abs(values[:100] - truth[2000:2100]).max() < 1e-2
    assert std[0].max() < 1e-3 and std[-1] == pytest.approx(truth.std(axis=0), rel=0.4)
    assert np.abs(model.forecast(100, start=truth[2300:2500]) - truth[2500:]).max() < 1e-2


def test_the_band_of_a_random_walk_grows_and_covers():
    walks = np.random.default_rng(0).standard_normal((30, 124)).cumsum(axis=1)
    results = [kc.forecast(walk[:100], 24) for walk in walks]
    misses, std = (
        np.array([r["data"].values for r in results]) - walks[:, 100:],
        np.array([r.data_std for r in results]),
    )
    assert np.mean(np.abs(misses) < 1.96 * std) > 0.88
    assert np.median(std[:, -1] / std[:, 0]) > 3
    assert np.linalg.norm(misses) < 1.15 * np.linalg.norm(walks[:, 100:] - walks[:, 99:100])


@pytest.mark.parametrize(
    "method", [kc.Auto(), kc.DMD(), kc.HankelDMD(delays=4)], ids=lambda method: method.name
)
def test_a_start_is_matched_by_its_labels(method):
    record = sites(200, noise=0)
    model, start = method.fit(record[:120]), record[100:180]
    expected = model.forecast(20, start=start)
    xr.testing.assert_allclose(expected, record[180:], atol=1e-6)
    for same in (start[:, ::-1], start[::-1].T, start.to_pandas()[["c", "a", "b"]], start.to_dataset()):
        xr.testing.assert_allclose(model.forecast(20, start=same), expected)
    with pytest.raises(kc.KoopmanError, match="no site 'c'"):
        model.forecast(20, start=start.assign_coords(site=list("abd")))


@pytest.mark.parametrize("method", ["auto", "dmd"])
def test_a_forecast_starts_after_the_last_row_even_if_that_is_empty(method):
    record = sites(160, noise=0)
    result = kc.forecast(record[:150].where(record.time < record.time[120]), 10, method=method)
    xr.testing.assert_allclose(result.u, record[150:], atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "dmd"])
def test_a_record_of_weekdays_is_continued_on_weekdays(method):
    record = sites(200, noise=0)
    record = record[record.time.dt.dayofweek.values < 5]
    result = kc.forecast(record[:130].where(record.time > record.time[1]), 12, method=method)
    xr.testing.assert_allclose(result.u, record[130:142], atol=1e-6)


@pytest.mark.parametrize("method", [kc.Auto(), kc.DMD(rank=2)], ids=lambda method: method.name)
@pytest.mark.parametrize("make", [sites, wide])
def test_a_model_owns_its_record(method, make):
    record = make()
    model, untouched = method.fit(record), method.fit(make())
    record[:] = record.values[::-1, ::-1] + 1
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(
            each.forecast(5, return_std=True), untouched.forecast(5, return_std=True), atol=1e-9
        )
        np.testing.assert_allclose(each.modes, untouched.modes, atol=1e-9)


def test_a_model_notices_a_change_to_a_record_too_large_to_copy(monkeypatch):
    monkeypatch.setattr(snapshots, "COPIED_ENTRIES", 1000)
    record = wide()
    model = kc.DMD(rank=2).fit(record)
    before, copy = model.forecast(5), pickle.loads(pickle.dumps(model))
    record[7, 1234] += 1e-6
    with pytest.raises(kc.KoopmanError, match="has changed"):
        model.forecast(5)
    xr.testing.assert_allclose(copy.forecast(5), before)
