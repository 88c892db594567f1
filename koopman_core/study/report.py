"""The report: one page that holds its own figures and needs no network."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from koopman_core.study.config import Config
from koopman_core.study.opening import opening_sentences
from koopman_core.study.tables import ewe_summary, heldout_summary, read_tables, readable

MOST_ROWS = 60  # of a further study's table; the CSV file has all


def render_report(
    config: Config,
    ewe: pd.DataFrame,
    heldout: pd.DataFrame,
    claims: pd.DataFrame,
    sections: dict[str, dict[str, Any]],
) -> str:
    """`sections` are keyed "dataset-NAME", "heldout", "ordering" and "topic-NAME", in the page's order."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"readable": readable, "embedded": _embedded, "table": _table}
    tables = {"claims": claims, "ewe": ewe_summary(ewe), "heldout": heldout_summary(heldout)}
    experiments = [
        {
            "name": name,
            "source": claims.loc[claims["dataset"] == name, "source"].iloc[0],
            "settings": settings,
        }
        | sections[f"dataset-{name}"]
        | {
            key: table[table["dataset"] == name].drop(columns=["dataset", "source"])
            for key, table in tables.items()
        }
        for name, settings in config.chosen.items()
    ]
    return environment.get_template("report.html").render(
        config=config,
        claims=claims,
        experiments=experiments,
        heldout=sections["heldout"],
        topics={key: section for key, section in sections.items() if key.startswith(("ordering", "topic-"))},
        opening=opening_sentences(claims, _ordering_table(sections)),
        most_rows=MOST_ROWS,
    )


def _ordering_table(sections: dict[str, dict[str, Any]]) -> pd.DataFrame | None:
    paths = [item["path"] for item in sections.get("ordering", {}).get("items", [])]
    return next((_table(path) for path in paths if path.endswith(".csv")), None)


def _embedded(path: str) -> str:
    return f"data:image/png;base64,{b64encode(Path(path).read_bytes()).decode()}"


def _table(path: str) -> pd.DataFrame:
    return read_tables([Path(path)])
