import numpy as np
import pytest

from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.pieces import Pieces
from koopman_core.methods.flow.settings import Errors, MapForm
from koopman_core.methods.flow.smoother import Smoother
from koopman_core.numerics.kernels import KERNELS


def random_map(kernel, rng, curvature=1.0):
    form = MapForm(kernel, stride=2, delays=2, metric=np.array([1.0, 0.5]), bandwidth=3.0)
    weights = 0.2 * rng.standard_normal((12, 2))
    weights[5:] *= curvature
    return KernelMap(form, rng.standard_normal((7, 4)), weights, np.eye(12))


@pytest.mark.parametrize("kernel", KERNELS)
def test_jacobians_match_finite_differences(kernel):
    rng = np.random.default_rng(0)
    flow, history = random_map(kernel, rng), rng.standard_normal((5, 4))
    slopes = [(flow(history + nudge) - flow(history - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(flow.jacobians(history), np.stack(slopes, axis=2), atol=1e-6)


def test_a_linear_map_gives_the_dense_gaussian_posterior():
    rng = np.random.default_rng(1)
    flow, values = random_map("gaussian", rng, curvature=0), 0.1 * rng.standard_normal((30, 2))
    values[12:16], values[16:20, 0] = np.nan, np.nan
    record = Grid.of(values, np.zeros(30, int))
    errors = Errors(np.array([0.01, 0.02]), np.array([0.03, 0.01]), np.array([0.1, 0.2]))

    def residuals(flat):
        path = flat.reshape(30, 2)
        model = (path[4:] - flow(np.hstack([path[:-4], path[2:-2]]))) / errors.model
        misfit = ((path - values) / errors.noise)[record.observed]
        return np.r_[model.ravel(), misfit, (np.diff(path, 3, axis=0) / errors.roughness).ravel()]

    offset = residuals(np.zeros(60))
    matrix = np.column_stack([residuals(unit) - offset for unit in np.eye(60)])
    pieces = Pieces.around(record, ~record.seen, margin=30)
    smoother = Smoother(flow, errors, pieces, np.array([[-9.0, -9], [9, 9]]), np.ones(30))
    path, _ = smoother.solve(np.zeros((30, 2)), 5)
    np.testing.assert_allclose(path.ravel(), np.linalg.lstsq(matrix, -offset)[0], atol=1e-6)
    exact_std = np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix)))
    np.testing.assert_allclose(smoother.std(path).ravel(), exact_std, rtol=0.35)
