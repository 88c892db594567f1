import re

import pandas as pd
import pytest
from click.testing import CliRunner

from koopman_core.cli import main
from koopman_core.datasets import NAMES
from koopman_core.study.tables import read_tables

pytestmark = pytest.mark.xdist_group("workflow")


def test_each_of_the_papers_figures_has_a_counterpart(quick_run):
    numbers = [int(path.name[3:5]) for path in quick_run.glob("results/figures/fig*.png")]
    assert sorted(numbers) == list(range(3, 26))
    assert all((quick_run / f"results/figures/{name}_spectrum.png").exists() for name in NAMES)


def test_stand_ins_are_announced_marked_and_get_no_verdict(quick_run):
    assert "stand-ins replace the real data for seattle and noaa" in (quick_run / "printed.txt").read_text()
    for name in ["ewe", "heldout", "claims"]:
        table = read_tables([quick_run / f"results/tables/{name}.csv"])
        assert list(table["dataset"].unique()) == list(NAMES)
        assert (table["source"] == "stand-in").equals(table["dataset"].isin(["seattle", "noaa"]))
    assert set(table.loc[table["source"] == "stand-in", "verdict"]) == {"undetermined"}


def test_a_row_without_an_error_gives_the_reason(quick_run):
    for name, error in [("ewe", "relative_l2"), ("heldout", "error")]:
        table = read_tables([quick_run / f"results/tables/{name}.csv"])
        assert (table[error].notna() | table["note"].notna()).all()


def test_the_report_holds_every_figure_and_loads_nothing(quick_run):
    page = (quick_run / "results/report.html").read_text()
    links = re.findall(r'(?:src|href)="([^"]{0,22})', page)
    assert links.count("data:image/png;base64,") == len(list(quick_run.glob("results/figures/*.png")))
    assert all(link.startswith(("#", "data:")) for link in links)
    assert re.search(r"<h2[^>]*>(\w+)", page)[1] == "Verdicts"


@pytest.mark.parametrize(
    ("name", "kernel", "bandwidth", "seed"),
    [("burgers", "gaussian", "median", 1), ("rossler", "laplacian", "1", 0)],
)
def test_a_single_experiment_equals_its_rows(quick_run, tmp_path, name, kernel, bandwidth, seed):
    options = ["--quick", "--kernel", kernel, "--bandwidth", bandwidth, "--seed", str(seed)]
    result = CliRunner().invoke(main, ["experiment", name, *options, "-o", str(tmp_path / "rows.csv")])
    assert result.exit_code == 0, result.output
    rows = read_tables([quick_run / "results/tables/ewe.csv"]).query(
        "dataset == @name and method == 'kedmd' and kernel == @kernel "
        "and bandwidth == @bandwidth and seed == @seed"
    )
    single = read_tables([tmp_path / "rows.csv"])
    pd.testing.assert_frame_equal(single, rows.reset_index(drop=True), check_dtype=False)


def test_the_report_opens_with_what_the_ordering_study_found(quick_run):
    table = read_tables([quick_run / "results/tables/ordering.csv"]).set_index("dataset")
    assert table["shape"].to_dict() == {"burgers": "path", "cylinder": "cycle", "duffing": "path"}
    opening = re.search(r"</h1>\s*<p[^>]*>(.*)</p>", (quick_run / "results/report.html").read_text())[1]
    assert f"cylinder wake to {table.loc['cylinder', 'phase_error']:.2g} of a cycle" in opening
    assert "exact sequence of the Duffing oscillator in 2 of 2 shuffles" in opening
