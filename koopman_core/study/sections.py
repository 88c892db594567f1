"""A section of the report on disk: its tables, its figures and an index of them."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

from koopman_core.files import atomic_path
from koopman_core.study.findings import Findings
from koopman_core.study.tables import write_table


def write_section(findings: Findings, index: Path) -> None:
    """Write into tables/ and figures/ beside the index's folder. The index comes last and marks it done."""
    results = index.parent.parent
    items = []
    for stem, figure in findings.figures.items():
        path = _place(results / "figures" / f"{stem}.png")
        with atomic_path(path) as scratch:
            figure.savefig(scratch)
        items.append(_item(path, findings))
    for stem, table in findings.tables.items():
        path = _place(results / "tables" / f"{stem}.csv")
        write_table(table, path)
        items.append(_item(path, findings))
    section = {"title": findings.title, "summary": findings.summary, "items": items}
    with atomic_path(_place(index)) as scratch:
        scratch.write_text(json.dumps(section, indent=1))


def read_section(index: Path) -> dict[str, Any]:
    return json.loads(index.read_bytes())


def _place(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _item(path: Path, findings: Findings) -> dict[str, str]:
    # With the checksum in it, the index changes whenever a file does, and the report follows.
    checksum = sha256(path.read_bytes()).hexdigest()
    return {"path": str(path), "caption": findings.captions.get(path.stem, ""), "sha256": checksum}
