from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import koopman_core as kc
from koopman_core.ordering import tour
from koopman_core.ordering.api import order_series
from koopman_core.series.build import as_series
from koopman_core.study.ordering import attempt

X = np.arange(120) / 120


def pulse(t, width=0.08):
    return np.exp(-(((X - 0.15 - 0.7 * t[:, None]) / width) ** 2))


def front(t):
    return np.tanh((X - 0.2 - 0.5 * t[:, None] ** 1.3) / (0.05 + 0.1 * t[:, None]))


def ring(t):
    return np.exp(2 * np.cos(2 * np.pi * (X - t[:, None])))


def overtones(t):
    waves = np.exp(2j * np.pi * np.outer(t, [1, 2, 3])) * [1, 0.5, 0.25]
    return waves.view(float) @ np.random.default_rng(1).standard_normal((6, len(X)))


def noisy(values, share, rng, smoothing=0):
    noise = rng.standard_normal(values.shape)
    noise = gaussian_filter1d(noise, smoothing, mode="wrap") if smoothing else noise
    return values + share * (values - values.mean(axis=0)).std() * noise / noise.std()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("field", [pulse, front, lambda t: pulse(t) * np.exp(9j * X)])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_path_comes_back_exactly_from_its_named_start(field, noise, rng):
    t = rng.permutation(100)[:40] / 100
    snapshots = noisy(field(t), noise, rng)
    found = kc.order(snapshots, first=np.argsort(t)[5])
    assert found.attrs["shape"] == "path" and "direction of time" in found.attrs["summary"]
    np.testing.assert_array_equal(found["order"], np.argsort(t))
    np.testing.assert_array_equal(kc.order(snapshots, first=t.argmax())["order"], np.argsort(-t))
    assert found["phase"].isnull().all()


@pytest.mark.parametrize("smoothing", [0, 4])
def test_a_path_denser_than_its_noise_is_nearly_right_and_says_so(smoothing, rng):
    t = rng.random(1500)
    found = kc.order(noisy(pulse(t), 0.2, rng, smoothing), first=t.argmin())
    assert np.abs(t[found["order"]] - np.sort(t)).max() < 0.04
    assert "may be swapped" in found.attrs["summary"]


def test_a_long_spiral_is_exact_to_its_tiny_end(rng):
    t = rng.permutation(6000)[:4000] / 200
    spiral = np.exp((1j - 0.2) * t)[:, None].view(float)
    np.testing.assert_array_equal(kc.order(spiral, first=t.argmin())["order"], np.argsort(t))


def test_directions_bridge_a_gap_that_distances_get_wrong():
    # A helix with a piece missing: its start lies nearer the far side of the gap than the near side does.
    t = np.concatenate([np.linspace(0, 4.6, 30), np.linspace(6.4, 10.5, 30)])
    points = np.column_stack([np.cos(t), np.sin(t), 0.15 * t])
    shortest = tour.shortest_order(points)
    assert np.abs(np.diff(shortest)).max() > 1
    assert np.abs(np.diff(tour.smoothed(tour.Tour(points, shortest, False)).order)).max() == 1


@pytest.mark.parametrize("field", [ring, overtones])
@pytest.mark.parametrize(
    ("count", "noise", "smoothing", "most"), [(40, 0, 0, 0.001), (100, 0.5, 0, 0.012), (1000, 0.3, 4, 0.02)]
)
def test_phases_are_accurate_and_within_their_uncertainty(field, count, noise, smoothing, most, rng):
    t = rng.random(count)
    score = attempt(noisy(field(t), noise, rng, smoothing), t, 1)
    assert score.shape == "cycle" and score.phase_error < most and score.coverage > 0.85


def test_a_cycle_starts_at_the_named_snapshot_and_its_uncertainty_follows_the_noise(rng):
    t = rng.random(60)
    quiet, loud = (kc.order(noisy(ring(t), noise, rng), first=7) for noise in (0.02, 0.4))
    assert quiet["order"][0] == 7 and quiet["phase"][7] == 0
    assert (np.diff(quiet["phase"][quiet["order"]]) > 0).all()
    assert quiet["phase_std"].max() < 0.002 and 0.004 < loud["phase_std"].median() < 0.012


def test_crowding_reveals_an_uneven_pace(rng):
    t = rng.random(1000)
    score = attempt(ring(t + 0.1 * np.sin(2 * np.pi * t)), t, 1)  # the track alone is 0.07 cycles out
    assert score.phase_error < 0.02 and score.coverage > 0.85


def test_an_arc_is_no_cycle(rng):
    assert kc.order(ring(0.7 * rng.random(80))).attrs["shape"] == "path"


UNORDERED = {
    "white": lambda rng, t: rng.standard_normal((60, 200)),
    "coloured": lambda rng, t: gaussian_filter1d(rng.standard_normal((60, 200)), 50),
    "few": lambda rng, t: rng.standard_normal((10, 3)),
    "disc": lambda rng, t: rng.random((100, 2)),
    "washer": lambda rng, t: rng.uniform(0.3, 1, 3000) * np.exp(2j * np.pi * rng.random(3000)),
    "comes to rest": lambda rng, t: noisy(pulse(np.minimum(2 * rng.random(400), 1)), 0.1, rng),
    "one sensor": lambda rng, t: t,
    "constant": lambda rng, t: np.full((20, 100), 0.1),
    "standing wave": lambda rng, t: noisy(np.outer(np.sin(30 * t), np.sin(9 * X)), 0.05, rng),
    "clusters": lambda rng, t: noisy(rng.standard_normal((4, 50))[np.arange(80) % 4], 0.1, rng),
    "no overlap": lambda rng, t: pulse(t[:30], 0.005),
    "two pieces": lambda rng, t: pulse(np.where(t < 0.5, 0.6 * t, 0.4 + 0.6 * t), 0.04),
    "two tones": lambda rng, t: np.exp(1j * np.outer(300 * t, [1, np.sqrt(2)])),
    "figure of eight": lambda rng, t: noisy(np.sin(2 * np.pi * np.outer(t, [1, 2])), 0.03, rng),
    "there and back": lambda rng, t: noisy(pulse(np.sin(2.6 * t)) * (1 + 0.2 * t[:, None]), 0.1, rng),
}


@pytest.mark.parametrize("name", UNORDERED)
def test_noise_and_ambiguous_records_get_no_order(name):
    for rng in map(np.random.default_rng, range(3)):
        found = kc.order(UNORDERED[name](rng, rng.random(100)))
        assert found.attrs["shape"] == "none" and found["phase"].isnull().all()


def test_a_few_random_points_seldom_pass_for_a_curve(rng):
    assert sum(kc.order(rng.standard_normal((8, 2))).attrs["shape"] != "none" for _ in range(200)) <= 6


def test_many_sensors_outvote_noise_stronger_than_the_signal(rng):
    t = rng.random(60)
    assert attempt(noisy(np.tile(ring(t), 40), 3, rng), t, 1).phase_error < 0.012


def test_labels_holes_and_lists_change_nothing(rng):
    t = rng.permutation(40) / 40
    values = pulse(t) + 1000
    values[:, 3] = values[5, 60] = np.nan
    misleading = xr.DataArray(values.T, dims=("x", "time"), coords={"time": rng.integers(9, size=40)})
    for snapshots in (misleading, xr.DataArray(values, dims=("image", "x")), list(values)):
        np.testing.assert_array_equal(kc.order(snapshots, first=t.argmin())["order"], np.argsort(t))


def test_wide_stored_snapshots_are_read_once(rng):
    series, reads = as_series(np.tile(pulse(rng.random(30)), 10), scale="none"), []
    stored = replace(
        series.snapshots, in_memory=False, read=lambda part: reads.append(part) or series.snapshots.read(part)
    )
    assert order_series(replace(series, snapshots=stored)).attrs["shape"] == "path"
    assert reads == stored.blocks()


@pytest.mark.parametrize(
    ("rows", "damage", "first", "message"),
    [
        (5, 0, None, "8 to 200,000 snapshots, not 5"),
        (21, 0, 21, "0 to 20, not 21"),
        (21, 0, 10, "middle of the path"),
        (21, np.nan, None, "snapshot 2 has no values"),
        (21, np.inf, None, "snapshot 2 has an infinite value"),
    ],
)
def test_bad_requests_name_their_fix(rows, damage, first, message):
    snapshots = pulse(np.linspace(0, 1, rows))
    snapshots[2] += damage
    with pytest.raises(kc.KoopmanError, match=message):
        kc.order(snapshots, first=first)
