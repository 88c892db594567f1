"""The times of a result are those that a person would expect."""

import numpy as np
import pandas as pd
import pytest

from koopman_core import KoopmanError
from koopman_core.reconstruction.schedule import make_schedule
from koopman_core.series.build import as_series

HOURS = pd.date_range("2024-03-01", periods=120, freq="h")
LOST = [30, 31, 77]


def schedule(times, **options):
    return make_schedule(as_series(np.arange(len(times), dtype=float), times), **options)


def result_times(times, **options):
    return pd.Index(schedule(times, **options).rows.time.values)


@pytest.mark.parametrize("seconds", [83, 300, 900, -1200, 1700])
@pytest.mark.parametrize("late", [[50], [0], [119], [29, 32, 60, 61, 100]])
def test_late_stamps_keep_their_places(seconds, late):
    times = HOURS + pd.to_timedelta(np.isin(range(120), late) * seconds, "s")
    assert list(result_times(times.delete(LOST))) == list(times)
    assert as_series(np.ones(117), times.delete(LOST)).on_grid


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("low", "high", "unit"), [(-90, 90, "s"), (0, 240, "s"), (-12, 13, "min")])
def test_jitter_leaves_new_times_on_the_hour(seed, low, high, unit):
    jitter = np.random.default_rng(seed).integers(low, high, 120)
    jitter[LOST] = 0
    times = HOURS + pd.to_timedelta(jitter, unit)
    assert list(result_times(times.delete(LOST))) == list(times)


@pytest.mark.parametrize("minutes", [17, 30])
def test_an_extra_reading_or_a_restart_adds_no_rows(minutes):
    shift = pd.Timedelta(minutes, "min")
    for times in (HOURS.insert(91, HOURS[90] + shift), HOURS[:60].append(HOURS[60:] + shift)):
        assert list(result_times(times.delete(LOST))) == list(times)


@pytest.mark.parametrize(
    "times",
    [
        pd.bdate_range("2021-01-06", periods=60),
        pd.bdate_range("2021-01-06", periods=60, freq="C", weekmask="Sun Mon Tue Wed Thu"),
        pd.date_range("2021-01-04 09:00", periods=200, freq="bh"),
        HOURS.append(HOURS + pd.Timedelta(5, "D"))[np.tile(np.arange(24) >= 12, 10)],
    ],
)
def test_weekends_and_nights_off_are_no_gaps(times):
    given = times.delete([9, 10, 41])
    assert list(result_times(given)) == list(times) and "--step" in schedule(given).notes[0]
    assert np.ptp(np.diff(result_times(given, step=times[1] - times[0]))) == np.timedelta64(0)


@pytest.mark.parametrize("period", [3, 7, 24])
def test_a_row_that_is_lost_again_and_again_is_a_gap(period):
    assert list(result_times(HOURS[np.arange(120) % period != 2].union(HOURS[-1:]))) == list(HOURS)


@pytest.mark.parametrize("stray", ["2014-03-03 02:00", "2024-04-03 02:00", "1970-01-01 00:00"])
def test_a_stray_stamp_is_refused(stray):
    with pytest.raises(KoopmanError, match=f"the time {stray}:00 lies far"):
        schedule(HOURS.delete(50).insert(50, pd.Timestamp(stray)))


@pytest.mark.parametrize(
    "times",
    [
        np.sort(np.random.default_rng(0).uniform(0, 9, 80)),
        np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 80)),
        np.pi * 2.1 ** np.arange(30),
    ],
)
def test_uneven_times_say_so(times):
    plan = schedule(times)
    (said,) = plan.summary([])
    assert "uneven" in said and "--step" in said and list(plan.rows.time) == list(times)
