import dataclasses

import pytest

from koopman_core.errors import KoopmanError
from koopman_core.io.options import Reading as FileReading
from koopman_core.study.config import Reading, parse_config
from koopman_core.study.launch import config_files, read_config_files
from koopman_core.study.wiring import check_files


def load(tmp_path, text):
    (tmp_path / "changes.yaml").write_text(text)
    return parse_config(read_config_files(config_files(False, [tmp_path / "changes.yaml"])))


def test_a_file_changes_only_its_own_keys(tmp_path):
    config = load(tmp_path, "seed: 5\nshuffles: 2\nfitting: {sigma: 1e-2}\ndatasets: {noaa: null}")
    assert (config.fitting.sigma, config.chosen["burgers"].protocol.keep) == (0.01, 40)
    assert (config.seeds("burgers"), config.seeds("lorenz")) == ([5, 6], [5])
    assert "noaa" not in config.chosen


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shufles: 3", "shufles: unknown key"),
        ("datasets: {burgers: {protocol: {kep: 3}}}", "datasets.burgers.protocol.kep: unknown key"),
        ("fitting: {sigma: -1}", "fitting.sigma: .* not -1"),
        ("fitting: {sigma: .inf}", "fitting.sigma"),
        ("datasets: {noaa: {heldout: {shares: [1.5]}}}", "datasets.noaa.heldout.shares.0"),
        ("datasets: {burger: {}}", "datasets.burger: give its path"),
        ("datasets: {lorenz: {path: a.nc}}", "lorenz takes no file"),
        ("datasets: {lorenz: {protocol: {shuffle: true}}}", "datasets.lorenz.protocol: shuffle cannot"),
        ("datasets: {'a; b': {path: a.nc}}", "datasets.a; b"),
        ("datasets: {cylinder: null}", "wake_modes needs"),
        ("topics: [havoc]", "topics.0"),
        ("seed: [", "not valid YAML"),
        ("- seed", "no keys and values"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(KoopmanError, match=message):
        load(tmp_path, text)


def test_reading_takes_the_readers_options_except_runs():
    assert {*Reading.model_fields, "run"} == {field.name for field in dataclasses.fields(FileReading)}


@pytest.mark.parametrize(
    ("path", "message"), [("data/mine.nc", "writes .* itself"), ("absent.nc", "no file")]
)
def test_a_file_that_is_absent_or_would_be_overwritten_is_refused(tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine.nc").touch()
    with pytest.raises(KoopmanError, match=message):
        check_files(load(tmp_path, f"datasets: {{mine: {{path: {path}}}}}"))
