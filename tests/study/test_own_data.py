import numpy as np
import pandas as pd
import pytest

from koopman_core.errors import KoopmanError
from koopman_core.study.config import Reading, parse_config
from koopman_core.study.launch import config_files, read_config_files
from koopman_core.study.own_data import read_own_dataset
from koopman_core.study.records import StudyRecord
from koopman_core.study.stages import figures, heldout, heldout_figure, own_dataset, readings, report, tables
from koopman_core.study.tables import read_tables


def test_a_dated_table_with_a_hole_gets_tables_figures_and_a_report(tmp_path):
    name = r"<i>$\level$"
    level = np.sin(np.arange(30) / 2)
    level[11] = np.nan
    file = tmp_path / "<b>tide.csv"
    pd.DataFrame({"date": pd.date_range("2020-01-01", periods=30), name: level}).to_csv(file, index=False)
    mine = {"path": file, "heldout": {"shares": [0.7]}}
    config = parse_config(read_config_files(config_files(True)) | {"datasets": {"mine": mine}, "topics": []})
    settings, sections = config.chosen["mine"], tmp_path / "sections"
    data, rows, estimates, spectrum, hidden = (
        tmp_path / file for file in ["mine.nc", "ewe.csv", "estimates.nc", "spectrum.csv", "heldout.csv"]
    )
    ewe, markdown, all_hidden, claims, page, saved = (tmp_path / f"out{number}" for number in range(6))
    indexes = sections / "dataset-mine.json", sections / "heldout.json"

    own_dataset.run(data, file, name="mine", reading=settings.reading)
    shared = {"thinning": settings.thinning, "seeds": [0]}
    readings.run(
        rows, estimates, spectrum, data, protocol=settings.protocol, fitting=config.fitting, **shared
    )
    heldout.run(hidden, data, hiding=settings.heldout, sigma=1, **shared)
    figures.run(indexes[0], data, estimates, spectrum, protocol=settings.protocol)
    tables.run(ewe, markdown, all_hidden, claims, rows, hidden)
    heldout_figure.run(indexes[1], all_hidden)
    report.run(page, saved, ewe, all_hidden, claims, *indexes, config=config)

    assert list(StudyRecord.open(data).data["sensor"]) == [name]
    verdicts = read_tables([claims]).set_index(["reading", "bandwidth"])
    assert verdicts.loc[("held-out", "median"), "auto_error"] < 0.01
    assert set(read_tables([ewe])["given"]) == {29}
    assert {path.stem for path in tmp_path.glob("figures/mine*")} == {
        "mine_data",
        "mine_values",
        "mine_spectrum",
    }
    assert "&lt;b&gt;tide.csv" in page.read_text() and "<b>tide" not in page.read_text()


def test_a_record_with_holes_everywhere_is_sent_to_compare(tmp_path):
    values = np.ones((10, 10))
    np.fill_diagonal(values, np.nan)
    np.save(tmp_path / "holes.npy", values)
    with pytest.raises(KoopmanError, match="0 snapshots without holes.*koopman compare"):
        read_own_dataset("mine", tmp_path / "holes.npy", Reading(time_axis=0))
