import numpy as np
import pandas as pd
import pytest
import xarray as xr

from koopman_core import KoopmanError
from koopman_core.series.build import as_series
from koopman_core.series.layout import slabs
from koopman_core.series.reduction import reduce_snapshots
from koopman_core.series.snapshots import Snapshots


def ramp(times):
    return as_series(np.arange(len(times), dtype=float), times)


@pytest.mark.parametrize(
    ("times", "dt"),
    [
        (np.arange(200_000) * 0.001, 0.001),
        (np.cumsum(np.full(5000, 0.1)), 0.1),
        ((np.arange(3000) * 0.05).astype("f4"), 0.05),
        (np.round(np.arange(300) / 30, 3), 1 / 30),
        (np.array([0, 2, 5, 7, 10, 14, 16, 19, 25, 27.0]), 1),
        (1.7e9 + np.arange(500) * 0.01, 0.01),
    ],
)
def test_rounding_is_not_irregularity(times, dt):
    series = ramp(times)
    assert series.on_grid
    assert series.clock.dt == pytest.approx(dt, rel=1e-4)
    assert np.array_equal(series.steps, np.rint((times - times[0]) / dt))


@pytest.mark.parametrize("seed", range(10))
def test_random_times_lie_on_no_grid(seed):
    assert not ramp(np.random.default_rng(seed).uniform(0, 10, 5 + 12 * seed)).on_grid


@pytest.mark.parametrize(
    ("frequency", "calendar", "unit", "dt"),
    [
        ("MS", "standard", "months", 1),
        ("ME", "standard", "months", 1),
        ("ME", "noleap", "months", 1),
        ("QS", "360_day", "months", 3),
        ("YS", "standard", "years", 1),
        ("7D", "standard", "days", 7),
        ("D", "360_day", "days", 1),
        ("6h", "noleap", "hours", 6),
        ("50ms", "standard", "seconds", 0.05),
    ],
)
def test_dates_continue_in_their_own_calendar(frequency, calendar, unit, dt):
    dates = xr.date_range("2001-01-01", periods=70, freq=frequency, calendar=calendar).values
    clock = ramp(np.delete(dates[:40], [3, 4, 11])).clock
    assert (clock.unit, clock.dt) == (unit, pytest.approx(dt))
    assert list(clock.step_labels(np.arange(70.0))) == list(dates)


def test_a_repeated_time_is_merged_only_if_its_values_agree():
    values = np.array([[1, np.nan], [3, 4], [np.nan, 2], [5, 6]])
    assert as_series(values, [0, 1, 0, 2]).snapshots.load().tolist() == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(KoopmanError, match=r"time 7\.5 occurs twice"):
        as_series(np.arange(4.0), [0, 7.5, 7.5, 9])


def test_an_unlabelled_square_names_the_option():
    with pytest.raises(KoopmanError, match="--time-axis"):
        as_series(xr.DataArray(np.eye(5)))


def test_an_infinite_value_names_its_time():
    frame = pd.DataFrame({"a": [1, np.inf, 3]}, pd.date_range("2020-01-01", periods=3))
    with pytest.raises(KoopmanError, match="infinite value at time 2020-01-02"):
        _ = as_series(frame).coverage


def test_a_field_with_nodes_is_not_rescaled_but_mixed_units_are():
    field = np.outer(np.cos(np.arange(50)), np.sin(np.linspace(0, 2 * np.pi, 65))) + 1e-9
    assert as_series(field).factors is None
    field[:, 40:] *= 1e6
    assert as_series(field).factors is not None


def test_latitude_grids_are_weighted_by_area():
    array = xr.DataArray(np.ones((3, 2, 1)), {"lat": [0, 60]}, ("time", "lat", "lon"))
    factors = as_series(array).factors
    assert (factors[1] / factors[0]) ** 2 == pytest.approx(0.5)


@pytest.mark.parametrize(("start", "stop"), [(0, 60), (7, 8), (3, 47), (20, 40), (19, 21)])
def test_slabs_cover_a_flat_range_in_order(start, stop):
    numbers = np.arange(60).reshape(3, 4, 5)
    assert [n for box in slabs(numbers.shape, start, stop) for n in numbers[box].ravel()] == [
        *range(start, stop)
    ]


@pytest.mark.parametrize("shape", [(40, 5000), (1600, 1700)])
def test_reduction_keeps_weak_directions_under_a_large_offset(shape):
    rng = np.random.default_rng(0)
    sizes = np.logspace(0, -9 if shape[0] < 100 else -4, 10)
    values = 1e3 + (rng.normal(size=(shape[0], 10)) * sizes) @ rng.normal(size=(10, shape[1]))
    reduction = reduce_snapshots(Snapshots.of(values), np.ones(shape[1], bool), None)
    found, exact = (
        np.linalg.svd(m[:60] - m[:60].mean(0), compute_uv=False) for m in (reduction.coordinates, values)
    )
    assert found[:10] == pytest.approx(exact[:10], rel=1e-3)
    assert np.abs(reduction.basis.lift(reduction.coordinates).load() - values).max() < 1e-8


def test_dates_know_their_day_and_year_in_steps():
    assert ramp(pd.date_range("2001", periods=9, freq="6h")).clock.natural_cycles() == pytest.approx(
        (4, 1460.97)
    )
    assert ramp(pd.date_range("2001", periods=9, freq="QS")).clock.natural_cycles() == (4,)


def test_pandas_nullable_numbers_and_text():
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": pd.array([0.5, 1, None], "Float64")})
    series = as_series(frame.assign(site=["x", None, "z"], when=pd.date_range("2020", periods=3)))
    np.testing.assert_array_equal(series.snapshots.load(), [[1, 0.5], [np.nan, 1], [3, np.nan]])
    assert series.clock.unit == "days" and series.along_time.site[2] == "z"
    labelled = as_series(frame.rename_axis("time").to_xarray())
    np.testing.assert_array_equal(labelled.snapshots.load(), series.snapshots.load())
    np.testing.assert_array_equal(as_series(frame.a).snapshots.load()[:, 0], [1, np.nan, 3])


@pytest.mark.parametrize(("frequency", "unit"), [("D", "days"), ("h", "hours")])
def test_a_zone_with_daylight_saving_keeps_even_steps(frequency, unit):
    times = pd.date_range("2021-03-27", periods=40, freq=frequency, tz="Europe/Berlin")
    column = pd.Series(np.arange(40.0), times.rename("time"))
    for series in (as_series(column), as_series(column.to_xarray()), ramp(times)):
        assert (series.on_grid, series.clock.unit, list(series.times)) == (True, unit, list(range(40)))


def test_a_variable_without_time_is_never_the_record():
    data = xr.Dataset({"bed": (("y", "x"), np.eye(3)), "u": ("time", np.arange(5.0))})
    assert [variable.name for variable in as_series(data).layout.variables] == ["u"]


def test_a_large_file_stays_on_disk_and_a_large_array_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("koopman_core.series.build.IN_MEMORY_ENTRIES", 0)
    data = xr.Dataset({"u": (("time", "x"), np.eye(4))})
    data.to_netcdf(tmp_path / "in.nc")
    with xr.open_dataset(tmp_path / "in.nc") as stored:
        assert as_series(data).snapshots.in_memory and not as_series(stored).snapshots.in_memory
