"""Decide whether a flow can help, and prepare the record for the search."""

from dataclasses import replace

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.flow import diagnosis
from koopman_core.methods.flow.diagnosis import FEWEST_EXAMPLES
from koopman_core.methods.flow.grid import Grid
from koopman_core.methods.flow.readout import choose_readout
from koopman_core.methods.flow.search import Search
from koopman_core.methods.flow.settings import NOISY, FlowSettings, MapForm
from koopman_core.methods.flow.thinning import thinned
from koopman_core.numerics.kernels import KERNELS, check_kernel

FINEST_PACE = 12
MOST_INPUTS = 250
PAIRS_PER_COORDINATE = 8  # with fewer, a kernel map only interpolates


def choose_flow(
    values: np.ndarray,
    run: np.ndarray,
    *,
    seed: int = 0,
    kernel: str | None = None,
    bandwidth: float | None = None,
    delays: int | None = None,
    forecasts: bool = False,
) -> FlowSettings | None:
    """The best settings found, keeping any that are given. `bandwidth` is in the units of `values`.

    None if there are too few complete examples or, unless a kernel is named, no sign of a nonlinear law.
    """
    check_kernel(kernel or "gaussian", bandwidth)
    if delays is not None and not 1 <= delays <= MOST_INPUTS // values.shape[1]:
        most = MOST_INPUTS // values.shape[1]
        raise KoopmanError(
            f"A flow takes 1 to {most} delays of this record, not {delays}. Leave it out to have it chosen."
        )
    seen = values[np.isfinite(values).all(axis=1)]
    pairs = Grid.of(values, run).complete_rows(np.array([1]))
    if len(seen) < 12 or (not kernel and len(pairs) < PAIRS_PER_COORDINATE * values.shape[1]):
        return None
    mean, peak = seen.mean(axis=0), abs(seen).max(axis=0).clip(np.finfo(float).tiny)
    spread = peak * (seen / peak).std(axis=0)  # squares of the raw values could overflow
    varies = spread > 1e-12 * peak
    if not varies.any():
        return None
    scale = np.where(varies, spread, spread[varies].min())
    record = Grid.of((values - mean) / scale, run)
    # Coordinates may be in different units, or be principal components whose small ones are noise.
    natural = scale / scale.max()
    metrics = [natural] if bandwidth else [np.ones_like(scale), natural][: 1 + (natural.min() < 0.3)]
    pace = diagnosis.pace(record, natural)
    thinning = (pace // FINEST_PACE - 1) | 1 if pace >= 3 * FINEST_PACE else 1
    if not forecasts and diagnosis.gap_length(record) < 2 * thinning:
        thinning = 1
    averaged = thinning > 1 and diagnosis.noise_ceiling(record).max() > NOISY
    record, pace = thinned(record, thinning, averaged), max(pace // thinning, 1)

    forms = [MapForm(kernel or "gaussian", 1, delays or 1, metric, seed=seed) for metric in metrics]
    if kernel is None:
        probes = dict.fromkeys((1, -(-5 // len(scale)), -(-3 // len(scale))))
        if not any(
            diagnosis.looks_deterministic(record, replace(form, stride=pace, delays=count))
            for form in forms
            for count in probes
        ):
            return None
    fixed = np.clip(bandwidth / scale.max() ** KERNELS[forms[0].kernel], 1e-12, 1e12) if bandwidth else None
    readout = None if bandwidth else choose_readout(record, natural, seed)
    if readout:
        record, natural = record.coordinates(readout.drives), natural[readout.drives]
        forms = [replace(form, metric=form.metric[readout.drives]) for form in forms]
    search = Search(record, pace, natural, fixed, 6 if kernel else FEWEST_EXAMPLES, forecasts)
    best = search.run(forms, free_kernel=kernel is None and bandwidth is None, free_delays=delays is None)
    return best and replace(best, thinning=thinning, averaged=bool(averaged), readout=readout, scale=scale)
