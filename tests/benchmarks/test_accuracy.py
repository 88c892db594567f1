import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks import accuracy, records, rivals
from benchmarks.bands import score_band
from benchmarks.cases import CASES, Holes, KeptTimes, Outages


def test_masks_hide_what_they_say():
    rng, record = np.random.default_rng(0), np.zeros((900, 10))
    lost = KeptTimes(0.4).hide(record, rng)
    assert (~lost).sum() == 360 and not lost[[0, -1]].any()
    assert 298 <= Outages(100, 300).hide(record, rng).sum() <= 300
    assert Holes(cloudy=True).hide(record, rng).mean() == pytest.approx(0.3, abs=1e-3)


def test_the_error_is_one_for_the_mean_and_is_taken_against_the_clean_record():
    trial = CASES["torus-noisy"].trial(0)
    truth = trial.truth.values
    assert trial.error(np.broadcast_to(truth.mean(axis=0), truth.shape)) == pytest.approx(1)
    assert trial.error(trial.measured) == pytest.approx(0.02, rel=0.05)
    assert (np.isnan(trial.given.values) == trial.hidden).all()


def test_rivals_in_rotated_coordinates_match_the_sensors_own(tmp_path, monkeypatch):
    monkeypatch.setattr(rivals, "CACHE", tmp_path)
    monkeypatch.setattr(rivals, "BOPDMD_RANKS", ())
    trial = CASES["fisher-front"].trial(0)
    errors = rivals.rival_errors(trial)
    assert errors["linear"] == pytest.approx(trial.error(trial.given.interpolate_na("time").values))
    assert list(errors.values()) == sorted(errors.values())
    assert rivals.rival_errors(trial) == errors


def test_a_band_that_follows_the_error_beats_a_constant_one():
    std = np.linspace(0.1, 3, 20_000)
    residual = std * np.random.default_rng(0).standard_normal(len(std))
    right, backwards = score_band(residual, std), score_band(residual, std[::-1])
    assert right.coverage == pytest.approx(0.95, abs=0.01)
    assert right.over_best_constant < 1 < backwards.over_constant


@pytest.mark.parametrize(("ratio", "verdict"), [(0.4, "met"), (0.6, "**missed**"), (np.nan, "**missed**")])
def test_the_report_judges_the_target(ratio, verdict):
    figures = dict.fromkeys(["rival_error", "error", "seconds", "coverage", "over_constant"], 1.0)
    row = {"case": "burgers", "rival": "cubic", "ratio": ratio, "over_best_constant": 1.0, **figures}
    assert f"0.5: {verdict}" in accuracy.report(pd.DataFrame([row]))


def test_a_case_without_its_file_is_skipped_with_the_reason(tmp_path, monkeypatch):
    records.seattle.cache_clear()
    monkeypatch.setenv("KOOPMAN_DATA_MIRROR", str(tmp_path))
    result = CliRunner().invoke(accuracy.main, ["--only", "seattle", "--rivals-only"])
    assert "toy_data.npy is not in the folder" in result.output
