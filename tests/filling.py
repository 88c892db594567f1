"""Filling a file in tests of readers and writers, where the fit is not the point."""

import numpy as np

from koopman_core.io import read_record
from koopman_core.io.write import Outputs
from koopman_core.reconstruction.api import OUTPUTS
from koopman_core.reconstruction.schedule import make_schedule

FILLED = 7.25


def fill(source, target, step=None, **options):
    """Write `source` to `target` with FILLED wherever it has no value. Return the record and the notes."""
    record = read_record(source, **options)
    series = record.series(scale="none")
    schedule = make_schedule(series, step)
    values = np.where(schedule.source[:, None] < 0, np.nan, series.snapshots.load()[schedule.source])
    absent = np.isnan(values)
    parts = [np.where(absent, FILLED, values), 0.5 * absent, absent]
    result = series.layout.blocked(
        schedule.rows,
        schedule.row_dims,
        OUTPUTS,
        lambda columns: [part[:, columns] for part in parts],
        series.snapshots.blocks(),
    )
    with Outputs() as outputs:
        outputs.write(result, target, record)
    return record, " ".join([*record.notes, *outputs.notes])
