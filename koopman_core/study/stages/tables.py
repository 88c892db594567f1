"""Gather the data sets' rows into the result tables, and compute the verdicts."""

from pathlib import Path

from koopman_core.files import atomic_path
from koopman_core.study.tables import as_markdown, ewe_summary, read_tables, write_table
from koopman_core.study.verdicts import claims_table

INTRODUCTION = """# Element-wise and relative errors

Medians over the shuffles; ewe.csv has a row for each. A source of `stand-in` marks generated data.

"""


def run(ewe: Path, markdown: Path, heldout: Path, claims: Path, *parts: Path) -> None:
    paper_rows = read_tables([part for part in parts if part.name == "ewe.csv"])
    heldout_rows = read_tables([part for part in parts if part.name == "heldout.csv"])
    write_table(paper_rows, ewe)
    write_table(heldout_rows, heldout)
    write_table(claims_table(paper_rows, heldout_rows), claims)
    with atomic_path(markdown) as scratch:
        scratch.write_text(f"{INTRODUCTION}{as_markdown(ewe_summary(paper_rows))}\n", encoding="utf-8")
