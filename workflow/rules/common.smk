import sys
from importlib.util import find_spec
from pathlib import Path

from koopman_core.datasets import NAMES
from koopman_core.errors import KoopmanError
from koopman_core.study.config import parse_config
from koopman_core.study.digests import source_digest
from koopman_core.study.launch import as_typed
from koopman_core.study.wiring import (
    as_json,
    check_files,
    forget_damaged_sections,
    needs_stand_in,
    put_interpreter_on_path,
)

try:
    SETTINGS = parse_config(config)
    check_files(SETTINGS)
except KoopmanError as error:
    sys.exit(f"Error: {error}")

DATASETS = SETTINGS.chosen
SHUFFLED = [name for name, dataset in DATASETS.items() if dataset.protocol.shuffle]
LEARNED = "results/sections/topic-learned.json"
ENVIRONMENT = "../../environment.yml"

put_interpreter_on_path()

if workflow.is_main_process:
    forget_damaged_sections(Path("results/sections"))


wildcard_constraints:
    dataset="|".join(DATASETS),


def stage(name):
    """The command of koopman_core.study.stages.NAME. It shows its messages as well as logging them."""
    return f"python -m koopman_core.study.stages {name} {{params.settings:q}} {{output:q}} {{input:q}} 2>&1 | tee {{log:q}}"


def stage_digest(name, *modules):
    """Kept in a rule's params beside its settings, so that a change to either reruns the rule."""
    return source_digest(f"study.stages.{name}", *modules)


def configured_file(wildcards):
    path = DATASETS[wildcards.dataset].path
    return [] if path is None else str(as_typed(path))


def is_stand_in(name):
    try:
        return DATASETS[name].path is None and needs_stand_in(
            name, Path("data", f"{name}.nc")
        )
    except KoopmanError as error:
        sys.exit(f"Error: {error}")


def announce_stand_ins():
    if names := " and ".join(filter(is_stand_in, DATASETS)):
        logger.warning(
            f"Generated stand-ins replace the real data for {names}. Their rows and figures are marked "
            "and get no verdict. A run with the network or KOOPMAN_DATA_MIRROR replaces them."
        )


def wake_memory(wildcards):
    """Only the wake and a user's own file are large."""
    small = wildcards.dataset in NAMES and wildcards.dataset != "cylinder"
    return 700 if small else 2000


def report_sections(wildcards):
    """The learned models join the report when they are asked for, and stay in it while JAX is there."""
    sections = expand("results/sections/dataset-{name}.json", name=DATASETS)
    sections.append("results/sections/heldout.json")
    if SHUFFLED:
        sections.append("results/sections/ordering.json")
    sections += expand("results/sections/topic-{name}.json", name=SETTINGS.topics)
    asked = "learned" in workflow.dag_settings.targets
    if asked or (Path(LEARNED).exists() and find_spec("jax")):
        sections.append(LEARNED)
    return sections
