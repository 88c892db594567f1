import numpy as np
import pytest

from koopman_core.errors import KoopmanError
from koopman_core.study.config import Hiding, Protocol
from koopman_core.study.sampling import as_snapshots, given_times, kept_mask, shown_row


def test_the_sample_is_the_start_of_a_seeded_shuffle():
    whole = given_times(101, Protocol(shuffle=True), 3)
    assert sorted(whole) == list(range(101)) != list(whole)
    assert list(given_times(101, Protocol(shuffle=True, keep=40), 3)) == list(whole[:40])
    assert list(given_times(101, Protocol(shuffle=True), 4)) != list(whole)


def test_the_reshape_is_column_major():
    values = np.arange(60.0).reshape(20, 3) ** 2
    paper = values.T.reshape(15, 4, order="F")
    np.testing.assert_array_equal(as_snapshots(values, Protocol(columns=4)), paper.T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: given_times(10, Protocol(keep=11), 0), "keep is 11"),
        (lambda: shown_row(10, Protocol(shown=11)), "shown is 11"),
        (lambda: as_snapshots(np.ones((10, 1)), Protocol(columns=3)), "3 columns"),
        (lambda: kept_mask(np.arange(9), 0.5, Hiding(outage_period=10), 0), "outage_period"),
    ],
)
def test_settings_that_do_not_fit_the_record_are_refused(call, message):
    with pytest.raises(KoopmanError, match=message):
        call()


@pytest.mark.parametrize(("share", "count"), [(0.4, 40), (0.001, 2), (0.999, 100)])
def test_a_random_mask_keeps_both_ends_and_hides_something(share, count):
    kept = kept_mask(np.arange(101), share, Hiding(), 0)
    assert (kept[0], kept[-1], kept.sum()) == (True, True, count)


def test_outages_have_one_length_and_end_in_time():
    times = 0.01 * np.arange(2500)
    kept = kept_mask(times, 2 / 3, Hiding(outage_period=300, before=15), 1)
    edges = np.flatnonzero(np.diff(kept))
    assert list(edges[1::2] - edges[::2]) == [100] * 5
    assert kept[0] and kept[times >= 15].all()
