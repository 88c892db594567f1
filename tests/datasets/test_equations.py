import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.io import loadmat
from scipy.special import erfc

from koopman_core.datasets import make_dataset
from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.errors import KoopmanError

SYSTEMS = {
    "duffing": (50_000, 0.0005, [-1.876, 1.7868], lambda x, y: [y, x - x**3 - y / 2]),
    "lorenz": (
        200_000,
        0.001,
        [-8, 8, 27],
        lambda x, y, z: [10 * (y - x), 28 * x - x * z - y, x * y - 8 * z / 3],
    ),
    "rossler": (64_000, 0.01, [1, 1, 0], lambda x, y, z: [-y - z, x + y / 5, 0.2 + x * z - 5.7 * z]),
}


def test_rk4_is_of_fourth_order():
    def error(steps):
        time, state = rk4(lambda x, y: (y, -x), steps + 1, 2 / steps, (0, 1))
        return np.abs(state - np.column_stack([np.sin(time), np.cos(time)])).max()

    assert np.log2(error(40) / error(80)) == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize("name", SYSTEMS)
def test_odes_have_the_papers_size_and_agree_with_an_adaptive_solver(name):
    steps, dt, start, rate = SYSTEMS[name]
    state = make_dataset(name)[name]
    assert state.shape == (steps, len(start))
    np.testing.assert_allclose(state.time, dt * np.arange(steps))
    time = state.time.values[:2000]
    reference = solve_ivp(lambda _, x: rate(*x), (0, time[-1]), start, "DOP853", time, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(state[:2000], reference.y.T, atol=1e-5)


def test_miniatures_reshape_as_the_paper_does():
    assert make_dataset("lorenz", quick=True).sizes["time"] % 30 == 0
    steps = make_dataset("rossler", quick=True).sizes["time"]
    assert steps % 18 == 0 and steps * 15 / 16 % 18 == 0


def test_lorenz_miniature_does_not_hang_on_rounding():
    state = make_dataset("lorenz", quick=True).lorenz
    _, nudged = lorenz_trajectory(len(state), float(state.time[1]), state.values[0] * (1 + 1e-15))
    np.testing.assert_allclose(nudged, state, atol=1e-5)


@pytest.mark.parametrize(("steps", "dt"), [(0, 0.01), (10, 0), (10, np.nan), (100, 1.0)])
def test_impossible_steps_are_refused(steps, dt):
    with pytest.raises(KoopmanError, match="dt"):
        lorenz_trajectory(steps, dt)


def test_burgers_matches_the_cole_hopf_solution():
    u = make_dataset("burgers").burgers.sel(time=2.0)
    origin = np.linspace(-14, 14, 2801)
    offset = u.x.values[:, None] - origin
    weight = np.exp(-(offset**2 / (2 * 2.0) - np.sqrt(np.pi) / 2 * erfc(origin + 2)) / (2 * 0.1))
    np.testing.assert_allclose(u, (offset / 2.0 * weight).sum(1) / weight.sum(1), atol=1e-6)


def test_burgers_matches_the_published_file(real_file):
    published = loadmat(real_file("burgers.mat"))
    u = make_dataset("burgers").burgers
    np.testing.assert_allclose(u, published["usol"].real.T, rtol=0, atol=1e-6)
    np.testing.assert_allclose(u.x, published["x"].ravel())
    np.testing.assert_allclose(u.time, published["t"].ravel())
