"""`scripts/test --refresh-baselines` accepts an intended change."""

import pytest
from matplotlib.testing.compare import compare_images
from workflow_baselines import (
    BASELINES,
    FIGURE_TOLERANCE,
    as_figure,
    assert_tables_agree,
    compared,
    thumbnail,
)

from koopman_core.study.config import parse_config
from koopman_core.study.experiment import run_experiment
from koopman_core.study.illustrations import illustrate
from koopman_core.study.kernels import KernelChoice
from koopman_core.study.launch import config_files, read_config_files
from koopman_core.study.records import StudyRecord
from koopman_core.study.tables import read_tables

pytestmark = pytest.mark.xdist_group("workflow")


def compared_figure(name):
    mark = pytest.mark.mpl_image_compare(
        baseline_dir="baselines", filename=name, tolerance=FIGURE_TOLERANCE, style="default"
    )
    return pytest.param(name, marks=mark)


def test_every_table_and_figure_has_a_baseline(quick_run):
    made = [*quick_run.glob("results/figures/*"), *quick_run.glob("results/tables/*.csv")]
    assert {path.name for path in made} == {path.name for path in BASELINES.iterdir()}


@pytest.mark.parametrize("name", compared(".csv"))
def test_table_matches_its_baseline(quick_run, name):
    assert_tables_agree(read_tables([quick_run / "results/tables" / name]), read_tables([BASELINES / name]))


@pytest.mark.parametrize("name", [compared_figure(name) for name in compared(".png")])
def test_figure_matches_its_baseline(quick_run, name):
    return as_figure(thumbnail(quick_run / "results/figures" / name))


def test_swapping_the_kernels_fails_both_comparisons(quick_run, tmp_path, monkeypatch):
    config = parse_config(read_config_files(config_files(quick=True)))
    record, protocol = StudyRecord.open(quick_run / "data/burgers.nc"), config.chosen["burgers"].protocol
    baseline = read_tables([BASELINES / "ewe.csv"]).query("dataset == 'burgers'")
    experiment = record, protocol, config.fitting, config.seeds("burgers")
    assert_tables_agree(run_experiment(*experiment)[0], baseline)

    other = {"laplacian": "gaussian", "gaussian": "laplacian"}
    swapped = property(lambda choice: {"kernel": other[choice.kernel], "bandwidth": choice.sigma})
    monkeypatch.setattr(KernelChoice, "settings", swapped)
    table, shown = run_experiment(*experiment)
    with pytest.raises(AssertionError):
        assert_tables_agree(table, baseline)

    figures = illustrate(record, protocol, shown, spectrum=[]).figures
    for stem in ["fig06_burgers_snapshot", "fig07_burgers_values"]:
        path = tmp_path / f"{stem}.png"
        figures[stem].savefig(path)
        thumbnail(path).save(path)
        assert compare_images(str(BASELINES / path.name), str(path), FIGURE_TOLERANCE) is not None
