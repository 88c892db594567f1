import numpy as np
import pytest
from operator_cases import fixed_point_pairs, gap, phases, relative_error

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory


@pytest.mark.parametrize("dictionary", ["monomial", "legendre"])
def test_an_invariant_space_gives_its_eigenvalues_and_exact_forecasts(dictionary):
    model = kc.EDMD(dictionary, degree=2).fit_pairs(*fixed_point_pairs())
    assert gap(model.eigenvalues, [1, 0.9, 0.81, 0.5]) < 1e-11
    steps = np.arange(1, 11)
    truth = np.column_stack([0.7 * 0.9**steps, 0.49 * 0.81**steps + (0.2 - 0.49) * 0.5**steps])
    np.testing.assert_allclose(model.forecast(10, start=[0.7, 0.2]), truth, atol=1e-11)


def test_eigenvalues_agree_with_deeptime():
    deeptime = pytest.importorskip("deeptime")
    x, y = fixed_point_pairs(200)
    peer = deeptime.decomposition.EDMD(deeptime.basis.Monomials(3, 2)).fit((x, np.sin(y))).fetch_model()
    model = kc.EDMD("monomial", degree=3).fit_pairs(x, np.sin(y))
    assert len(model.eigenvalues) == len(peer.eigenvalues)
    assert gap(model.eigenvalues, peer.eigenvalues) < 1e-8


def test_a_weight_of_two_equals_a_repeated_pair():
    x, y = fixed_point_pairs()
    counts = 1 + np.arange(len(x)) % 2
    method = kc.EDMD("monomial", degree=2)
    repeated = method.fit_pairs(np.repeat(x, counts, axis=0), np.repeat(y, counts, axis=0))
    assert gap(method.fit_pairs(x, y, counts).eigenvalues, repeated.eigenvalues) < 1e-11


@pytest.mark.parametrize("dictionary", ["fourier", "rbf"])
def test_other_dictionaries_approximate_a_nonlinear_eigenvalue(dictionary):
    assert gap(kc.EDMD(dictionary).fit_pairs(*fixed_point_pairs(400)).eigenvalues, [0.5, 0.81]) < 2e-3


def test_chaos_is_forecast_by_lifting_anew():
    states = lorenz_trajectory(2100, 0.01)[1]
    assert relative_error(kc.EDMD().fit(states[:2000]).forecast(100), states[2000:]) < 1e-3


def test_a_function_sees_the_sensors_of_wide_data_and_gives_real_forecasts():
    record = np.sin(phases(400, times=70))
    model = kc.EDMD(lambda x: np.column_stack([x[:, 0] + 1j * x[:, 100], x[:, 0] - 1j * x[:, 100]])).fit(
        record[:60]
    )
    assert relative_error(model.forecast(10), record[60:]) < 1e-10
    with pytest.raises(kc.KoopmanError, match="holds no code"):
        model.dynamics.to_arrays()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dictionary": "chebyshev"}, "choose one of monomial"),
        ({"centers": 5}, "belong to the dictionary rbf"),
        ({"degree": 500}, "past the limit"),
        ({"dictionary": lambda x: x[:, 0]}, r"returns \(snapshot, observable\)"),
        ({"dictionary": lambda x: x * np.nan}, "NaN"),
    ],
)
def test_bad_dictionaries_are_refused(settings, message):
    with pytest.raises(kc.KoopmanError, match=message):
        kc.EDMD(**settings).fit_pairs(*fixed_point_pairs())
