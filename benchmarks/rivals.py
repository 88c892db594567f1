"""The errors of the rivals on one trial. The least of them, picked with hindsight, is the one to beat."""

import hashlib
import io
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from unittest.mock import patch

import numpy as np
from numpy.linalg import lstsq
from scipy.interpolate import CubicSpline, PchipInterpolator, make_interp_spline
from scipy.ndimage import gaussian_filter

from benchmarks.cases import Future, Outages, Trial
from benchmarks.records import ROOT
from koopman_core.files import atomic_path

CACHE = ROOT / "results" / "benchmark"
BOPDMD_RANKS = (4, 8, 12, 16, 21)
NEIGHBOUR_CELLS = (0.7, 1.5)
DINEOF_RANKS = 30
DINEOF_SWEEPS = 50
DINEOF_TOLERANCE = 1e-3

Rivals = Iterator[tuple[str, Callable[[], float]]]


def rival_errors(trial: Trial) -> dict[str, float]:
    """Each rival's error, best first, cached on disk. One that fails or diverges is left out."""
    digest = hashlib.sha256(trial.truth.values.tobytes())
    digest.update(trial.pattern.tobytes() + repr(trial.case.noise).encode())
    path = CACHE / f"{trial.case.name}.{trial.seed}.{digest.hexdigest()[:12]}.json"
    if path.is_file():
        return json.loads(path.read_text())
    rivals = _hole_rivals if trial.pattern.ndim > 1 else _snapshot_rivals
    errors = {name: _attempt(measure) for name, measure in rivals(trial)}
    ranked = {name: error for error, name in sorted((e, n) for n, e in errors.items() if np.isfinite(e))}
    CACHE.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(ranked))
    return ranked


def _attempt(measure: Callable[[], float]) -> float:
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        try:
            return measure()
        except (ValueError, ArithmeticError, RuntimeError):
            return np.inf


def _finite_lstsq(matrix: np.ndarray, values: np.ndarray, rcond: float | None = None) -> tuple:
    """LAPACK can loop for ever on the infinities of a BOPDMD that has diverged, so refuse them."""
    return lstsq(np.asarray_chkfinite(matrix), values, rcond)


def _times(trial: Trial) -> np.ndarray:
    """Time from the first snapshot, in mean steps for dates."""
    elapsed = trial.truth.time.values - trial.truth.time.values[0]
    return elapsed / np.diff(elapsed).mean() if elapsed.dtype.kind == "m" else elapsed


def _at_sea(trial: Trial, values: np.ndarray) -> np.ndarray:
    """(time, sensor), without land."""
    return values[:, np.isfinite(trial.truth.values[0])]


def _snapshot_rivals(trial: Trial) -> Rivals:
    time, lost = _times(trial), trial.pattern
    known, wanted = time[~lost], time[lost]
    seen, answer = _at_sea(trial, trial.measured[~lost]), _at_sea(trial, trial.truth.values[lost])
    seen, answer = (part.astype(np.result_type(part, float)) for part in (seen, answer))

    def pchip() -> float:
        parts, answers = (np.ascontiguousarray(part).view(float) for part in (seen, answer))
        return float(np.linalg.norm(PchipInterpolator(known, parts)(wanted) - answers) / trial.spread)

    yield "PCHIP", pchip

    # The other rivals commute with rotations of the sensors, so wide data goes to them in SVD coordinates.
    coordinates, target, outside = seen, answer, 0.0
    if seen.shape[1] > len(seen):
        basis = np.linalg.qr(seen.conj().T)[0]
        coordinates, target = seen @ basis, answer @ basis
        outside = float(np.linalg.norm(answer - target @ basis.conj().T))

    def error(fill: np.ndarray) -> float:
        fill = fill if np.iscomplexobj(seen) else fill.real
        return float(np.hypot(np.linalg.norm(fill - target), outside) / trial.spread)

    def bopdmd(rank: int) -> float:
        from pydmd import BOPDMD

        with patch("numpy.linalg.lstsq", _finite_lstsq):
            return error(BOPDMD(svd_rank=rank).fit(coordinates.T, known).forecast(wanted).T)

    yield "mean", lambda: error(coordinates.mean(axis=0))
    yield "linear", lambda: error(make_interp_spline(known, coordinates, k=1)(wanted))
    yield "cubic", lambda: error(CubicSpline(known, coordinates)(wanted))
    yield "quintic", lambda: error(make_interp_spline(known, coordinates, k=5)(wanted))
    if isinstance(trial.case.gaps, Future):
        yield "last value", lambda: error(coordinates[-1])
    for rank in sorted({min(rank, *seen.shape) for rank in BOPDMD_RANKS}):
        yield f"BOPDMD {rank}", partial(bopdmd, rank)
    if isinstance(trial.case.gaps, Outages):
        yield "EDMD", lambda: error(_cubic_edmd(trial.given.values, lost, lift_again=False))
        yield "EDMD, lifted each step", lambda: error(_cubic_edmd(trial.given.values, lost, lift_again=True))


def _cubic_edmd(given: np.ndarray, lost: np.ndarray, *, lift_again: bool) -> np.ndarray:
    """The lost rows, run forward from the start of each outage."""
    from deeptime.basis import Monomials
    from deeptime.decomposition import EDMD

    basis = Monomials(p=3, d=given.shape[1])
    pairs = np.flatnonzero(~lost[:-1] & ~lost[1:])
    operator = EDMD(basis).fit((given[pairs], given[pairs + 1])).fetch_model().operator
    to_state = np.linalg.lstsq(basis(given[pairs]), given[pairs])[0]
    filled = given.copy()
    for step in np.flatnonzero(lost):
        if lift_again or not lost[step - 1]:
            lifted = basis(filled[step - 1 : step])
        lifted = lifted @ operator
        filled[step] = (lifted @ to_state)[0]
    return filled[lost]


def _hole_rivals(trial: Trial) -> Rivals:
    time, given = _times(trial), trial.given.values.astype(float)
    seen = np.isfinite(given)
    mean = np.nansum(given, axis=0) / np.maximum(seen.sum(axis=0), 1)
    anomaly = np.where(seen, given - mean, 0)
    hidden, answer = _at_sea(trial, trial.hidden), _at_sea(trial, trial.truth.values - mean)

    def error(fill: np.ndarray) -> float:
        return float(np.linalg.norm((fill - answer)[hidden]) / trial.spread)

    def in_time(interpolate: Callable[..., np.ndarray]) -> float:
        fill = _at_sea(trial, anomaly)
        for column, lost in zip(fill.T, hidden.T, strict=True):
            known = time[~lost]
            if len(known) > 1:
                column[lost] = interpolate(time[lost].clip(known[0], known[-1]), known, column[~lost])
        return error(fill)

    def neighbours(cells: float) -> float:
        blur = partial(gaussian_filter, sigma=cells, axes=tuple(range(1, given.ndim)))
        return error(_at_sea(trial, blur(anomaly) / np.maximum(blur(seen.astype(float)), 1e-12)))

    yield "linear", lambda: in_time(np.interp)
    yield "PCHIP", lambda: in_time(lambda wanted, known, values: PchipInterpolator(known, values)(wanted))
    for cells in NEIGHBOUR_CELLS:
        yield f"neighbours {cells}", partial(neighbours, cells)
    yield "DINEOF", lambda: min(map(error, _dineof(_at_sea(trial, anomaly), hidden)))


def _dineof(anomaly: np.ndarray, hidden: np.ndarray) -> Iterator[np.ndarray]:
    """The fill at each rank in turn: a truncated SVD, iterated from the fill of the rank before."""
    turned = anomaly.shape[0] > anomaly.shape[1]
    fill = np.array(anomaly.T if turned else anomaly, order="C")
    holes = np.flatnonzero(hidden.T if turned else hidden)
    for rank in range(1, min(DINEOF_RANKS, len(fill) - 1) + 1):
        for _ in range(DINEOF_SWEEPS):
            leading = np.linalg.eigh(fill @ fill.T)[1][:, -rank:]
            update = (leading @ (leading.T @ fill)).take(holes)
            change = np.linalg.norm(update - fill.take(holes))
            fill.put(holes, update)
            if change <= DINEOF_TOLERANCE * np.linalg.norm(update):
                break
        yield fill.T if turned else fill
