"""Write the report, and the settings that it was made with."""

from pathlib import Path

import yaml

from koopman_core.files import atomic_path
from koopman_core.study.config import Config
from koopman_core.study.report import render_report
from koopman_core.study.sections import read_section
from koopman_core.study.tables import read_tables


def run(
    page: Path, saved: Path, ewe: Path, heldout: Path, claims: Path, *indexes: Path, config: Config
) -> None:
    paper, hidden, verdicts = [read_tables([path]) for path in (ewe, heldout, claims)]
    sections = {index.stem: read_section(index) for index in indexes}
    settings = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, default_flow_style=None)
    for path, text in [(saved, settings), (page, render_report(config, paper, hidden, verdicts, sections))]:
        with atomic_path(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
