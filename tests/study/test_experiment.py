"""The readings against a direct implementation, and the held-out reading's blindness."""

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist

from koopman_core.study import heldout
from koopman_core.study.config import Fitting, Hiding, Protocol
from koopman_core.study.experiment import run_experiment
from koopman_core.study.records import StudyRecord
from koopman_core.study.sampling import kept_mask

FITTING = Fitting(sigma=1, centers=100, residual_tolerance=0.1)


def record_of(values):
    data = xr.DataArray(values, {"time": 0.5 * np.arange(len(values))}, ("time", "x"))
    return StudyRecord("test", data, {"source": "simulated"})


def errors_of(table, **labels):
    rows = table[(table[list(labels)] == list(labels.values())).all(axis=1)]
    return rows.set_index("reading")["relative_l2"]


@pytest.mark.parametrize("sensors", [5, 40])
@pytest.mark.parametrize(("kernel", "power"), [("laplacian", 1), ("gaussian", 2)])
def test_readings_equal_a_direct_computation(sensors, kernel, power):
    values = 1 + np.random.default_rng(0).standard_normal((20, sensors))
    table, _ = run_experiment(record_of(values), Protocol(shuffle=True, keep=12, shown=7), FITTING, [3])
    errors = errors_of(table, method="kedmd", kernel=kernel, bandwidth="median")

    given = values[np.random.default_rng(3).permutation(20)[:12]]
    x, y, target = given[:-1], given[1:], given[6]
    sigma = np.median(cdist(x, x)[np.triu_indices(11, 1)] ** power)
    gram, shifted = (np.exp(-(cdist(side, x) ** power) / sigma) for side in (x, y))
    eigenvalues, vectors = np.linalg.eig(np.linalg.solve(gram, shifted))
    mode = np.linalg.solve(gram @ vectors, x)[np.abs(eigenvalues - 1).argmin()].real
    cosine = mode @ target / np.linalg.norm(mode) / np.linalg.norm(target)
    assert errors["mode"] == pytest.approx(np.sqrt(1 - cosine**2))
    # Even noise is replayed exactly, so the replay is as far from the true snapshot as the given one is.
    assert max(errors["replay"], errors["replay-powers"]) < 1e-9
    assert errors["replay-true"] == pytest.approx(
        np.linalg.norm(target - values[6]) / np.linalg.norm(values[6])
    )


def test_the_filtered_and_havok_rows_recover_a_clean_wave():
    values = 2 + np.sin(np.arange(90)[:, None] * 2 * np.pi / 15 + np.linspace(0, 3, 8))
    table, _ = run_experiment(record_of(values), Protocol(), FITTING, [0])
    assert errors_of(table, method="resdmd", kernel="laplacian", bandwidth="median")["replay"] < 1e-6
    assert errors_of(table, method="havok")["replay"] < 1e-4


def test_held_out_methods_see_only_the_kept_snapshots(monkeypatch):
    record = record_of(np.random.default_rng(0).standard_normal((12, 3)))
    kept = kept_mask(record.times, 0.5, Hiding(), 4)
    real = heldout.reconstruct

    def watched(data, times, *, at, **settings):
        np.testing.assert_array_equal(data, record.values[kept])
        np.testing.assert_array_equal(at, record.times[~kept])
        return real(data, times, at=at, method="linear")

    monkeypatch.setattr(heldout, "reconstruct", watched)
    table = heldout.heldout_table(record, Hiding(shares=[0.5]), 1.0, [4])
    lines = np.transpose([np.interp(record.times, record.times[kept], row[kept]) for row in record.values.T])
    misses, fluctuation = lines - record.values, record.values - record.values.mean(axis=0)
    np.testing.assert_allclose(table["error"], np.linalg.norm(misses) / np.linalg.norm(fluctuation[~kept]))
