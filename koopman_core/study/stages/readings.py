"""Run the paper's protocol on a data set, and find its spectrum."""

from pathlib import Path

from koopman_core.files import atomic_path
from koopman_core.study.config import Fitting, Protocol, Thinning
from koopman_core.study.experiment import run_experiment
from koopman_core.study.records import StudyRecord
from koopman_core.study.spectrum import spectrum_table
from koopman_core.study.tables import write_table


def run(
    rows: Path,
    estimates: Path,
    spectrum: Path,
    data: Path,
    *,
    protocol: Protocol,
    thinning: Thinning,
    fitting: Fitting,
    seeds: list[int],
) -> None:
    record = StudyRecord.open(data)
    table, shown = run_experiment(record, protocol, fitting, seeds)
    write_table(table, rows)
    with atomic_path(estimates) as scratch:
        shown.to_netcdf(scratch, engine="netcdf4")
    write_table(spectrum_table(record.thinned(thinning), fitting), spectrum)
