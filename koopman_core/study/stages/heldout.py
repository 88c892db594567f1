"""Run the held-out reading on a data set."""

from pathlib import Path

from koopman_core.study.config import Hiding, Thinning
from koopman_core.study.heldout import heldout_table
from koopman_core.study.records import StudyRecord
from koopman_core.study.tables import write_table


def run(
    rows: Path,
    data: Path,
    *,
    hiding: Hiding,
    thinning: Thinning,
    sigma: float,
    seeds: list[int],
) -> None:
    write_table(heldout_table(StudyRecord.open(data).thinned(thinning), hiding, sigma, seeds), rows)
