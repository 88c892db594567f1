"""Order the paper's own shuffles."""

from pathlib import Path

from koopman_core.study.ordering import ordering_findings
from koopman_core.study.records import StudyRecord
from koopman_core.study.sections import write_section


def run(index: Path, *data: Path, keep: dict[str, int | None], seeds: list[int]) -> None:
    write_section(ordering_findings(map(StudyRecord.open, data), keep, seeds), index)
