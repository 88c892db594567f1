"""Find the workflow's files, in a checkout or a wheel, and run Snakemake on them."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from koopman_core.errors import KoopmanError

START = "KOOPMAN_START_FOLDER"


def workflow_root() -> Path:
    """The folder with Snakefile, workflow/ and config/."""
    package = Path(__file__).resolve().parents[1]
    packaged = package / "_workflow"
    return packaged if packaged.is_dir() else package.parent


def config_files(quick: bool, others: Sequence[Path] = ()) -> list[Path]:
    """The config files, each of which overrides those before it."""
    names = ["config.yaml", "quick.yaml"] if quick else ["config.yaml"]
    return [workflow_root() / "config" / name for name in names] + [file.resolve() for file in others]


def read_config_files(files: Sequence[Path]) -> dict[str, Any]:
    """The files merged as Snakemake merges them, which is too slow to import for this alone."""
    merged: dict[str, Any] = {}
    for file in files:
        try:
            values = yaml.safe_load(file.read_bytes())
        except yaml.YAMLError as error:
            raise KoopmanError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(values, dict):
            raise KoopmanError(f"{file} holds no keys and values. Write it like config/config.yaml.")
        merged = _overlaid(merged, values)
    return merged


def _overlaid(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _overlaid(base.get(key), value) for key, value in changes.items()}


def run_workflow(directory: Path, configs: Sequence[Path], profile: str, arguments: Sequence[str]) -> int:
    """Run the workflow in `directory` and return Snakemake's exit status."""
    root, directory = workflow_root(), directory.resolve()
    command: list[str | Path] = [
        sys.executable,
        "-m",
        "snakemake",
        "--configfile",
        *configs,
        "--snakefile",
        root / "Snakefile",
    ]
    command += ["--workflow-profile", root / "workflow" / "profiles" / profile, "--directory", directory]
    (directory / ".snakemake").mkdir(parents=True, exist_ok=True)
    # Snakemake's own lock outlives a killed run and blocks the next. This one ends with its process.
    with (directory / ".snakemake" / "running").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KoopmanError(f"Another run is working in {directory}. Wait for it, or change -d.") from None
        except OSError:  # A cluster's file system may have no locks.
            return subprocess.call([*command, *arguments], env=_environment())
        return subprocess.call(
            [*command, "--nolock", *arguments], env=_environment(), pass_fds=[lock.fileno()]
        )


def _environment() -> dict[str, str]:
    """Snakemake moves into the run's directory, but relative paths count from where the command was typed."""
    folders = {name: os.environ.get(name) for name in ("KOOPMAN_DATA_MIRROR", "KOOPMAN_DATA_CACHE")} | {
        START: "."
    }
    return os.environ | {
        name: str(Path(path).expanduser().resolve()) for name, path in folders.items() if path
    }


def as_typed(path: Path) -> Path:
    """A path of the config, inside a run."""
    return Path(os.environ.get(START, "."), path.expanduser()).absolute()
