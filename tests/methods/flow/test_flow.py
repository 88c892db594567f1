import numpy as np
import pytest
from scipy.signal import lfilter

from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.errors import KoopmanError
from koopman_core.methods.flow import fill as filling
from koopman_core.methods.flow.choice import choose_flow

LORENZ = lorenz_trajectory(3000, 0.01)[1]


def outages(count, length=60, period=250):
    return (np.arange(count) + 100) % period < length


def hide(values, hidden):
    return np.where(hidden[:, None], np.nan, values)


def one_run(values):
    return np.zeros(len(values), int)


def fill_with_flow(settings, values, run):
    return filling.fill_with_flow(settings, filling.learn_maps(settings, values, run), values, run)


def fill(values, hidden, run=None, **options):
    given, run = hide(values, hidden), one_run(values) if run is None else run
    filled, std = fill_with_flow(choose_flow(given, run, **options), given, run)
    assert np.isfinite(filled).all() and (std[hidden] > 0).all() and np.isfinite(std).all()
    assert (filled[~hidden] == values[~hidden]).all()
    return filled, std


def error(filled, truth, hidden):
    return np.linalg.norm((filled - truth)[hidden]) / np.linalg.norm((truth - truth.mean(axis=0))[hidden])


def henon(count, start=0.1):
    states = [(start, 0.1)]
    for _ in range(count + 20):
        x, y = states[-1]
        states.append((1 - 1.4 * x * x + y, 0.3 * x))
    return np.array(states[-count:])


def test_whole_state():
    values, hidden = lorenz_trajectory(10_000, 0.01)[1], outages(10_000, 100, 300)
    assert error(fill(values, hidden)[0], values, hidden) < 1e-6


def test_one_sensor():
    hidden, x = outages(3000, 50), LORENZ[:, :1]
    assert error(fill(x, hidden)[0], x, hidden) < 1e-3


def test_a_law_that_is_no_polynomial():
    pendulum = rk4(lambda x, v: (v, -np.sin(x) - 0.01 * v), 1500, 0.1, (2.8, 0))[1]
    hidden = outages(1500)
    assert error(fill(pendulum, hidden)[0], pendulum, hidden) < 1e-4


def test_noise_gives_an_error_of_its_own_size_and_an_honest_band():
    hidden = outages(3000)
    noisy = LORENZ + 0.02 * LORENZ.std(axis=0) * np.random.default_rng(0).standard_normal(LORENZ.shape)
    filled, std = fill(noisy, hidden)
    assert error(filled, LORENZ, hidden) < 0.02
    assert 0.9 < np.mean((abs(filled - noisy) < 1.96 * std)[hidden]) < 0.99


def test_the_band_is_widest_inside_a_gap_and_grows_past_an_open_end():
    values, hidden = henon(1000), outages(1000, 8, 50)
    hidden[-150:] = True
    filled, std = fill(values, hidden, kernel="matern")
    gaps = std[50:800, 0].reshape(-1, 50)[:, :8]
    assert np.median(gaps[:, 3:5]) > 1.5 * np.median(gaps[:, -1])
    assert std[850, 0] < 0.01
    assert std[-50:, 0].mean() == pytest.approx(values[:, 0].std(), rel=0.4)
    # One more trajectory on the attractor would have an error of 1.4.
    assert error(filled, values, np.arange(1000) >= 950) < 1.15


def test_a_leading_gap_is_filled_backward():
    # Only on the attractor: the record cannot tell what came before a transient that has died away.
    settled, hidden = LORENZ[1000:], np.arange(2000) < 30
    assert error(fill(settled, hidden)[0], settled, hidden) < 1e-3


def test_dropped_samples_of_a_map():
    values, hidden = henon(1500), np.random.default_rng(1).random(1500) < 0.5
    hidden[[0, -1]] = False
    assert error(fill(values, hidden)[0], values, hidden) < 1e-6


def test_runs_are_not_joined():
    values = np.concatenate([henon(40, start) for start in np.linspace(0, 0.3, 15)])
    hidden = np.arange(600) % 40 >= 36
    assert error(fill(values, hidden, np.arange(600) // 40)[0], values, hidden) < 1e-6


def test_a_finely_sampled_record_is_thinned():
    values, hidden = lorenz_trajectory(20_000, 0.001)[1], outages(20_000, 500, 2500)
    hidden[:500] = False
    given = hide(values, hidden)
    settings = choose_flow(given, one_run(given))
    assert settings.thinning > 1
    assert error(fill_with_flow(settings, given, one_run(given))[0], values, hidden) < 1e-5


def test_minor_coordinates_are_read_from_the_major_ones():
    state = (LORENZ - LORENZ.mean(axis=0)) / LORENZ.std(axis=0)
    values = np.column_stack([state, 0.1 * np.sin(state), 0.01 * state**2])
    hidden = outages(3000)
    given = hide(values, hidden)
    settings = choose_flow(given, one_run(given))
    assert settings.readout is not None
    assert error(fill_with_flow(settings, given, one_run(given))[0][:, 6:], values[:, 6:], hidden) < 1e-2


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_any_scale_with_constant_and_repeated_coordinates(scale):
    values, hidden = henon(600), outages(600, 5, 40)
    values = np.column_stack([values, values[:, 0], np.full(600, 0.1)])
    assert error(fill(values * scale, hidden)[0] / scale, values, hidden) < 1e-6


@pytest.mark.parametrize("size", [1, 3, 20])
@pytest.mark.parametrize("memory", [[1], [1, -0.95], [1, -1.9, 0.95]])
def test_stochastic_records_get_no_flow(memory, size):
    values = lfilter([1], memory, np.random.default_rng(0).standard_normal((3000, size)), axis=0)
    assert choose_flow(hide(values, outages(3000)), one_run(values)) is None


def test_too_few_pairs_get_no_flow():
    assert choose_flow(LORENZ[:20], one_run(LORENZ[:20])) is None
    assert choose_flow(hide(LORENZ, np.arange(3000) % 2 == 1), one_run(LORENZ)) is None


def test_a_named_kernel_is_used_even_on_noise_and_stays_bounded():
    values, hidden = np.random.default_rng(0).standard_normal((200, 2)), outages(200, 5, 20)
    assert error(fill(values, hidden, kernel="laplacian")[0], values, hidden) < 1.3


def test_given_settings_are_kept():
    values = henon(300)
    form = choose_flow(values, one_run(values), kernel="laplacian", bandwidth=2.0, delays=2).form
    assert (form.kernel, form.delays) == ("laplacian", 2)
    assert form.bandwidth * values[:, 0].std() == pytest.approx(2.0)


@pytest.mark.parametrize("option", [{"kernel": "cubic"}, {"bandwidth": -1}, {"delays": 0}, {"delays": 999}])
def test_bad_settings_are_refused(option):
    with pytest.raises(KoopmanError, match=next(iter(option))):
        choose_flow(LORENZ, one_run(LORENZ), **option)


def test_settings_serve_a_record_with_almost_nothing_left():
    values = henon(300)
    settings = choose_flow(values, one_run(values))
    maps = filling.learn_maps(settings, values, one_run(values))
    for kept in ([], [7], [7, 8, 100]):
        given = hide(values, ~np.isin(np.arange(300), kept))
        assert np.isfinite(filling.fill_with_flow(settings, maps, given, one_run(given))).all()
