"""Draw the held-out error against the share kept."""

from pathlib import Path

from koopman_core.plots.heldout import error_against_share
from koopman_core.study.findings import Findings
from koopman_core.study.sections import write_section
from koopman_core.study.tables import heldout_summary, read_tables

SUMMARY = (
    "The paper scores snapshots that the method was given. Here each method gets the kept snapshots with "
    "their times, and is scored on the others. An error of 1 is that of the whole record's mean."
)
CAPTION = (
    "Median error on hidden snapshots against the share kept. Duffing, Lorenz and Rössler lose outages, the "
    "others single snapshots. A missing point means that the method does not apply; heldout.csv says why."
)


def run(index: Path, heldout: Path) -> None:
    figure = error_against_share(heldout_summary(read_tables([heldout])))
    stem = "heldout_error"
    write_section(Findings("Snapshots never seen", SUMMARY, {}, {stem: figure}, {stem: CAPTION}), index)
