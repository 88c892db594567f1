"""Run one of the further studies."""

from importlib import import_module
from pathlib import Path

import xarray as xr

from koopman_core.study.sections import write_section


def run(index: Path, *data: Path, name: str, quick: bool) -> None:
    topic = import_module(f"koopman_core.study.topics.{name}")
    write_section(topic.run(quick, *map(xr.load_dataarray, data)), index)
