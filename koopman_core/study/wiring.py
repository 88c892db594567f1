"""What the Snakefile asks of the package while it plans a run. Importing this loads no numerical library."""

import json
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from koopman_core.datasets import DOWNLOADED, real_file_available
from koopman_core.errors import KoopmanError
from koopman_core.study.config import Config
from koopman_core.study.launch import as_typed


def as_json(**settings: Any) -> str:
    """A stage's settings as one argument, which also lets Snakemake see when they change."""
    return to_json(settings).decode()


def check_files(config: Config) -> None:
    """Refuse a `path` that is absent, or that a rule would overwrite: Snakemake deletes outputs first."""
    outputs = {Path("data", f"{name}.nc").resolve() for name in config.chosen}
    for name, dataset in config.chosen.items():
        if dataset.path is None:
            continue
        file = as_typed(dataset.path)
        if not file.is_file():
            raise KoopmanError(f"datasets.{name}.path: there is no file {file}. Correct the path.")
        if file.resolve() in outputs:
            raise KoopmanError(f"datasets.{name}.path: the workflow writes {file} itself. Rename your file.")


def put_interpreter_on_path() -> None:
    """Let the jobs' `python` be Snakemake's own, whether or not its environment is activated."""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


@cache
def needs_stand_in(name: str, made: Path) -> bool:
    """Whether a data set has to be generated. Real data that an earlier run wrote to `made` is kept."""
    if name not in DOWNLOADED:
        return False
    if made.exists():
        from netCDF4 import Dataset

        with suppress(OSError, AttributeError), Dataset(made) as file:
            if file.source == "measured":
                return False
    return not real_file_available(name)


def forget_damaged_sections(folder: Path) -> None:
    """Remove the index of each section that has lost a table or figure, so that its rule runs again.

    Which files a section has is known only once it has run, so Snakemake tracks the index in their place.
    """
    for index in folder.glob("[!.]*.json"):
        if not all(Path(item["path"]).exists() for item in json.loads(index.read_bytes())["items"]):
            index.unlink()
