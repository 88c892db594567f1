"""A record's kernel eigenvalues, each with its verdict and held-out residual."""

import logging

import pandas as pd

from koopman_core.errors import KoopmanError
from koopman_core.methods.resdmd import ResDMD
from koopman_core.study.config import Fitting
from koopman_core.study.kernels import KERNELS, RAW
from koopman_core.study.records import StudyRecord

COLUMNS = ["kernel", "real", "imag", "residual", "verified"]


def spectrum_table(record: StudyRecord, fitting: Fitting) -> pd.DataFrame:
    """Both kernels at the median bandwidth, in time order; empty if no snapshots are one step apart."""
    tables = []
    for kernel in KERNELS:
        method = ResDMD(kernel=kernel, centers=fitting.centers)
        try:
            model = method.fit(record.values.astype(float), record.times, **RAW)
        except KoopmanError as error:
            logging.getLogger(__name__).warning("%s gets no spectrum: %s", record.name, error)
            return pd.DataFrame(columns=COLUMNS)
        tables.append(model.spectrum_table().assign(kernel=kernel)[COLUMNS])
    return pd.concat(tables, ignore_index=True)
