import numpy as np
import pytest
from operator_cases import DT, gap, phases, relative_error

import koopman_core as kc


def decaying_modes(sensors, times=60, noise=0.0):
    generator = np.random.default_rng(0)
    values = np.array([0.99 * np.exp(0.3j), 0.95 * np.exp(1.1j)])
    shapes = generator.normal(size=(2, sensors, 2)) @ [1, 1j]
    record = (values ** np.arange(times)[:, None] @ shapes).real
    return record + noise * generator.normal(size=record.shape), values


@pytest.mark.parametrize("sensors", [12, 400])
def test_eigenvalues_and_exact_modes_agree_with_pydmd(sensors):
    pydmd = pytest.importorskip("pydmd")
    record, _ = decaying_modes(sensors, noise=0.01)
    model, peer = kc.DMD(rank=4).fit(record), pydmd.DMD(svd_rank=4, exact=True).fit(record.T)
    for value, mode in zip(model.eigenvalues, model.modes, strict=True):
        match = np.abs(peer.eigs - value).argmin()
        assert abs(peer.eigs[match] - value) < 1e-8
        theirs = peer.modes[:, match]
        assert relative_error(theirs * np.vdot(theirs, mode) / np.vdot(theirs, theirs), mode) < 1e-8


@pytest.mark.parametrize("sensors", [5, 400])
def test_clean_modes_are_recovered_and_sum_to_the_record(sensors):
    record, values = decaying_modes(sensors, 110)
    model = kc.DMD().fit(record[:60])
    assert len(model.eigenvalues) == 4
    assert gap(model.eigenvalues, values) < 1e-10
    assert relative_error(model.eigenvalues ** np.arange(110)[:, None] @ model.modes, record) < 1e-9
    assert relative_error(model.forecast(50), record[60:]) < 1e-9


def test_the_default_rank_stops_at_the_noise():
    model = kc.DMD().fit(decaying_modes(400, noise=0.01)[0])
    assert len(model.eigenvalues) == 4
    assert "level of noise" in model.notes[-1]


def test_a_rank_past_the_data_is_lowered_with_the_reason():
    model = kc.DMD(rank=50).fit(np.random.default_rng(0).normal(size=(40, 5)))
    assert model.notes == ["Used rank 5: 50 was asked for, but the snapshots span only 5 directions."]


def test_predictions_between_steps_before_the_record_and_far_beyond_it():
    model = kc.DMD().fit(np.sin(phases()), dt=DT)
    for times in (np.array([-1.0, 0.013, 20.4]), DT * np.array([3, 2000])):
        truth = np.sin(phases()[0] - 2 * np.pi * 0.537 * times[:, None])
        np.testing.assert_allclose(model.predict(times), truth, atol=1e-9)


def test_a_defective_map_is_forecast_by_its_powers():
    steps = np.arange(40.0)[:, None]
    record = steps ** np.arange(3) * 0.9**steps
    assert relative_error(kc.DMD().fit(record[:30]).forecast(10), record[30:]) < 1e-10


def test_no_pair_spans_a_gap_and_modes_refer_to_the_first_snapshot():
    kept = np.r_[0, 5:8, 20:23, 31:34, 50:53, 77:80]
    record = np.sin(phases())
    model = kc.DMD().fit(record[kept], times=DT * kept)
    assert relative_error(model.eigenvalues ** np.arange(200)[:, None] @ model.modes, record) < 1e-9


@pytest.mark.parametrize("settings", [{"rank": 0}, {"rank": 2.5}, {"delays": -1}])
def test_bad_settings_are_named(settings):
    with pytest.raises(kc.KoopmanError, match=next(iter(settings))):
        kc.DMD(**settings)


def test_dead_sensors_do_not_hide_the_noise_floor():
    record = np.pad(decaying_modes(25, noise=0.01)[0], ((0, 0), (0, 30)))
    assert len(kc.DMD().fit(record).eigenvalues) == 4
