"""Where a few coordinates determine the others, the flow runs on those few and the rest are read from them.

A map on all of them would be slow, and unstable in the many directions that the record never explores.
"""

import numpy as np

from koopman_core.methods.flow.diagnosis import noise_ceiling, rms, split, typical
from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.kernel_map import KernelMap
from koopman_core.methods.flow.regression import Cases, Examples, Regression, tuned
from koopman_core.methods.flow.settings import MapForm, Readout
from koopman_core.numerics.windows import evenly

DRIVER_COUNTS = (4, 6)
ADEQUATE = 3e-3
FEWEST_ROWS = 200


def _pairs(record: Grid, rows: np.ndarray, drives: np.ndarray) -> Cases:
    return Cases(record.values[rows][:, drives], record.values[rows][:, ~drives])


def choose_readout(record: Grid, weights: np.ndarray, seed: int) -> Readout | None:
    """A readout from the largest coordinates, if one is about as good as the noise allows."""
    rows = np.flatnonzero(record.seen)
    if len(rows) < FEWEST_ROWS:
        return None
    training, tested = split(rows)
    noise, total = noise_ceiling(record) * weights, np.linalg.norm(weights)
    for count in (count for count in DRIVER_COUNTS if count + 2 <= len(weights)):
        drives = np.argsort(np.argsort(-weights)) < count
        form = MapForm("gaussian", 1, 1, weights[drives], centers=300, examples=2000, seed=seed)
        examples = Examples(form, _pairs(record, evenly(training, form.pool), drives))
        held_out = _pairs(record, evenly(tested, 500), drives)
        reader, residuals, _ = tuned(form, examples, held_out, weights[~drives], 1.0)
        allowed = np.clip(1.5 * np.linalg.norm(noise[~drives]), ADEQUATE * total, 0.1 * total)
        if np.linalg.norm(rms(residuals) * weights[~drives]) < allowed:
            return Readout(drives, reader.form, typical(residuals))
    return None


def fit_reader(readout: Readout, record: Grid) -> KernelMap:
    rows = evenly(np.flatnonzero(record.seen), readout.form.pool)
    return Regression(readout.form, Examples(readout.form, _pairs(record, rows, readout.drives))).at(
        readout.form.ridge
    )


def read_out(
    readout: Readout, reader: KernelMap, record: Grid, drivers: np.ndarray, drivers_std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All the coordinates and their standard deviations, from those of the drivers."""
    drives, lost = readout.drives, np.flatnonzero(~record.seen)
    filled, std = record.zeroed.copy(), np.zeros(record.values.shape)
    filled[:, drives], std[:, drives] = drivers, drivers_std
    followers = np.ix_(lost, ~drives)
    # Far from the record's states the reading means nothing, and gives way to the mean.
    variance = readout.error**2 * (1 + reader.novelty(drivers[lost])[:, None]) / 2
    carried = np.sum((reader.output_slopes(drivers[lost]) * drivers_std[lost, None]) ** 2, axis=2)
    filled[followers] = reader.outputs(drivers[lost]) / (1 + (variance - readout.error**2).clip(0))
    std[followers] = np.sqrt(variance + carried)
    return filled, std
