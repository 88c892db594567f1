"""One experiment outside the workflow, under the workflow's own settings."""

from pathlib import Path

import pandas as pd

from koopman_core.datasets import make_dataset
from koopman_core.study.config import parse_config
from koopman_core.study.experiment import kernel_table, make_trials
from koopman_core.study.kernels import KERNELS, KernelChoice
from koopman_core.study.launch import config_files, read_config_files
from koopman_core.study.records import StudyRecord


def single_experiment(
    name: str,
    *,
    kernel: str | None = None,
    bandwidth: str | float | None = None,
    keep: int | None = None,
    seed: int | None = None,
    quick: bool = False,
    data: Path | None = None,
) -> pd.DataFrame:
    """The kernel EDMD rows of ewe.csv for one seed. None takes the config's value, or all of its choices."""
    config = parse_config(read_config_files(config_files(quick)))
    protocol = config.chosen[name].protocol
    if keep is not None:
        # With too few snapshots to reach the paper's, the last but one is shown.
        too_few = not (protocol.transpose or protocol.columns) and keep <= (protocol.shown or 0)
        protocol = protocol.model_copy(update={"keep": keep, "shown": None if too_few else protocol.shown})
    kernels = KERNELS if kernel is None else ["gaussian" if kernel == "grbf" else kernel]
    rules: list[str | float] = [config.fitting.sigma, "median"] if bandwidth is None else [bandwidth]
    choices = [
        KernelChoice(one, None if rule == "median" else float(rule)) for rule in rules for one in kernels
    ]
    record = StudyRecord.open(data, name) if data else StudyRecord.of(name, make_dataset(name, quick=quick))
    (trial,) = make_trials(record, protocol, [config.seed if seed is None else seed])
    return kernel_table(record, trial, choices, config.fitting.centers)
