"""Time five jobs beside their peers, and check both sides' answers. Prints a Markdown table.

Each side runs in a process of its own, with the same threads. Imports, loading and scoring are not timed;
the peak memory is the whole process's, data included. A first run pays for lazy imports, so repeat it.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

SENSORS, SNAPSHOTS, KEPT, RANK, ANGLE = 89_351, 151, 100, 21, 0.2073
PAIRS, CENTERS, HORIZON, DELAYS, HAVOK_RANK, LORENZ_STEP = 200_000, 500, 100, 100, 15, 0.001
ERROR_RATIO, NEGLIGIBLE = 1.2, 1e-8

# A side takes the data and returns the work to time, and a function that scores that work's result.
Prepared = tuple[Callable[[], Any], Callable[[Any], float]]
Side = Callable[[np.ndarray], Prepared]


def periodic_field() -> np.ndarray:
    """(snapshot, sensor): a mean and 20 travelling harmonics, each half the one before."""
    harmonics = np.arange(21)
    generator = np.random.default_rng(0)
    phases = ANGLE * np.outer(np.arange(SNAPSHOTS), harmonics)
    waves = np.hstack([np.cos(phases), np.sin(phases)]) * np.tile(0.5**harmonics, 2)
    return waves @ generator.standard_normal((waves.shape[1], SENSORS))


def lorenz() -> np.ndarray:
    """The pairs to fit, and 20,000 later states to score forecasts on."""
    from koopman_core.datasets.lorenz import lorenz_trajectory

    return lorenz_trajectory(PAIRS + 20_001, LORENZ_STEP)[1]


def relative_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth - truth.mean(axis=0)))


def typical_distance(points: np.ndarray) -> float:
    """One bandwidth for both sides."""
    return float(np.median([np.linalg.norm(point - points[0]) for point in points[1 :: len(points) // 50]]))


def replay_ours(field: np.ndarray) -> Prepared:
    from koopman_core.methods.kedmd import KernelEDMD

    given = field[:KEPT]
    method = KernelEDMD("laplacian", typical_distance(given))
    return lambda: method.fit(given).predict(np.arange(KEPT)), lambda path: relative_error(path, given)


def replay_deeptime(field: np.ndarray) -> Prepared:
    from deeptime.decomposition import KernelEDMD
    from deeptime.kernels import LaplacianKernel

    given = field[:KEPT]
    kernel = LaplacianKernel(typical_distance(given))

    def work() -> np.ndarray:
        model = KernelEDMD(kernel).fit((given[:-1], given[1:])).fetch_model()
        functions = model.transform(given[:-1])
        path = functions[0] * model.eigenvalues ** np.arange(KEPT - 1)[:, None]
        return (path @ np.linalg.solve(functions, given[1:])).real

    return work, lambda path: relative_error(path, given[1:])


def forecast_error(forecast: Callable[[np.ndarray], np.ndarray], states: np.ndarray) -> float:
    starts = range(PAIRS + 1, len(states) - HORIZON, 400)
    truth = np.concatenate([states[start + 1 : start + 1 + HORIZON] for start in starts])
    return relative_error(np.concatenate([forecast(states[start]) for start in starts]), truth)


def centers_ours(states: np.ndarray) -> Prepared:
    from koopman_core.methods.kedmd import KernelEDMD

    method = KernelEDMD("laplacian", typical_distance(states), CENTERS)
    return (
        lambda: method.fit(states[: PAIRS + 1]),
        lambda model: forecast_error(lambda start: model.forecast(HORIZON, start=start), states),
    )


def centers_deeptime(states: np.ndarray) -> Prepared:
    from deeptime.decomposition import EDMD
    from deeptime.kernels import LaplacianKernel

    kernel = LaplacianKernel(typical_distance(states))
    centers = states[np.random.default_rng(0).choice(PAIRS, CENTERS, replace=False)]

    def lift(points: np.ndarray) -> np.ndarray:
        return np.hstack([points, kernel.apply(points, centers)])

    def score(model: Any) -> float:
        def forecast(start: np.ndarray) -> np.ndarray:
            path = [start[None]]
            for _ in range(HORIZON):
                path.append(lift(path[-1]) @ model.operator[:, : len(start)])
            return np.concatenate(path[1:])

        return forecast_error(forecast, states)

    return lambda: EDMD(lift).fit((states[:PAIRS], states[1 : PAIRS + 1])).fetch_model(), score


def havok_ours(states: np.ndarray) -> Prepared:
    from koopman_core.methods.havok import HAVOK

    signal = states[:PAIRS, 0].copy()
    method = HAVOK(delays=DELAYS, rank=HAVOK_RANK)
    return lambda: method.fit(signal, dt=LORENZ_STEP).replay(), lambda path: relative_error(path, signal)


def havok_pydmd(states: np.ndarray) -> Prepared:
    from pydmd import HAVOK

    signal = states[:PAIRS, 0].copy()
    return (
        lambda: HAVOK(svd_rank=HAVOK_RANK, delays=DELAYS).fit(signal, LORENZ_STEP).reconstructed_data,
        lambda path: relative_error(path, signal),
    )


def spectrum_error(values: np.ndarray, modes: np.ndarray, field: np.ndarray) -> float:
    """The worst eigenvalue's distance from its harmonic, or the field's share outside the modes' span."""
    exact = np.exp(1j * ANGLE * np.arange(-(RANK // 2), RANK // 2 + 1))
    sample, span = field[:, ::50].T, np.linalg.qr(modes[:, ::50].T)[0]
    outside = np.linalg.norm(sample - span @ (span.conj().T @ sample)) / np.linalg.norm(sample)
    return float(max(np.abs(exact[:, None] - values).min(axis=1).max(), outside))


def dmd_ours(field: np.ndarray) -> Prepared:
    from koopman_core.methods.dmd import DMD

    def work() -> tuple[np.ndarray, np.ndarray]:
        model = DMD(RANK).fit(field)
        return model.eigenvalues, model.modes

    return work, lambda result: spectrum_error(result[0], result[1], field)


def dmd_deeptime(field: np.ndarray) -> Prepared:
    from deeptime.decomposition import DMD

    return (
        lambda: DMD("exact", RANK).fit((field[:-1], field[1:])).fetch_model(),
        lambda model: spectrum_error(model.eigenvalues, model.modes, field),
    )


def dmd_kooplearn(field: np.ndarray) -> Prepared:
    from kooplearn.kernel import KernelRidge

    def work() -> tuple[np.ndarray, np.ndarray]:
        model = KernelRidge(RANK, kernel="linear", reduced_rank=False, alpha=None).fit(field)
        # Its own route to modes, less the product of each mode with every time.
        values, functions = model.eig(eval_right_on=field[:-1])
        return values, np.linalg.pinv(functions) @ field[1:]

    return work, lambda result: spectrum_error(result[0], result[1], field)


def kept_and_lost() -> tuple[np.ndarray, np.ndarray]:
    inner = np.random.default_rng(0).permutation(np.arange(1, SNAPSHOTS - 1))
    return np.sort([0, *inner[: KEPT - 2], SNAPSHOTS - 1]), np.sort(inner[KEPT - 2 :])


def reconstruct_ours(field: np.ndarray) -> Prepared:
    from koopman_core.reconstruction.api import reconstruct

    kept, lost = kept_and_lost()
    given = field[kept]
    return (
        lambda: reconstruct(given, kept)["data"].values,
        lambda filled: relative_error(filled[lost], field[lost]),
    )


def reconstruct_pydmd(field: np.ndarray) -> Prepared:
    from pydmd import BOPDMD

    kept, lost = kept_and_lost()
    given = field[kept]
    # From its own first guess it diverges on these uneven times, so it starts 0.1% from the answer.
    guess = 1.001j * ANGLE * np.arange(-(RANK // 2), RANK // 2 + 1)

    def work() -> np.ndarray:
        model = BOPDMD(svd_rank=RANK, init_alpha=guess).fit(given.T, kept.astype(float))
        return model.forecast(np.arange(SNAPSHOTS)).real.T

    return work, lambda filled: relative_error(filled[lost], field[lost])


@dataclass(frozen=True)
class Job:
    title: str
    data: Callable[[], np.ndarray]
    ours: Side
    peers: dict[str, tuple[Side, float]]  # with the speed-up aimed at
    most_megabytes: float = np.inf


JOBS = {
    "replay": Job(
        "Laplacian kernel EDMD, 89,351 × 100: fit and replay",
        periodic_field,
        replay_ours,
        {"deeptime": (replay_deeptime, 15)},
    ),
    "centers": Job(
        "Kernel EDMD, 200,000 Lorenz pairs, 500 centres: fit",
        lorenz,
        centers_ours,
        {"deeptime": (centers_deeptime, 10)},
        most_megabytes=400,
    ),
    "havok": Job(
        "HAVOK, 200,000 samples, 100 delays, rank 15: fit and replay",
        lorenz,
        havok_ours,
        {"PyDMD": (havok_pydmd, 30)},
    ),
    "dmd": Job(
        "Exact DMD, 89,351 × 151, rank 21, with modes",
        periodic_field,
        dmd_ours,
        {"deeptime": (dmd_deeptime, 10), "kooplearn": (dmd_kooplearn, 3)},
    ),
    "reconstruct": Job(
        "Reconstruct 151 snapshots of that size from 100",
        periodic_field,
        reconstruct_ours,
        {"PyDMD BOPDMD": (reconstruct_pydmd, 10)},
    ),
}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float
    error: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB, error {self.error:.1e}"


def measure(side: Side, path: Path, repeats: int, cpu_time: bool) -> Measurement:
    """The best of `repeats` runs."""
    warnings.simplefilter("ignore")
    work, score = side(np.load(path))
    clock = time.process_time if cpu_time else time.perf_counter
    best, result = np.inf, None
    for _ in range(repeats):
        result = None  # or the last result would count towards the peak
        begun = clock()
        result = work()
        best = min(best, clock() - begun)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measurement(best, peak / 1e6, score(result))


def save(make: Callable[[], np.ndarray], path: Path) -> None:
    np.save(path, make())


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    # A child inherits its parent's peak memory, so even the data is made in a child.
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def is_accurate(ours: Measurement, peer: Measurement) -> bool:
    return ours.error < NEGLIGIBLE or ours.error <= ERROR_RATIO * peer.error


def table_row(job: Job, name: str, ours: Measurement, peer: Measurement) -> str:
    target, ratio = job.peers[name][1], peer.seconds / ours.seconds
    checks = {
        "speed": ratio >= target,
        "memory": ours.megabytes < job.most_megabytes,
        "error": is_accurate(ours, peer),
    }
    missed = [check for check, passed in checks.items() if not passed]
    verdict = f"missed: {', '.join(missed)}" if missed else "met"
    return f"| {job.title} | {ours} | {name}: {peer} | {ratio:.1f}× | {target:g}× | {verdict} |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="The exit status is 1 if an error check fails."
    )
    parser.add_argument("--only", choices=JOBS, action="append", help="run this job alone; repeatable")
    parser.add_argument("--threads", type=int, default=1, help="BLAS threads on both sides (default 1)")
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each side; the best counts (default 3)"
    )
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a busy machine")
    options = parser.parse_args()
    if min(options.threads, options.repeats) < 1:
        parser.error("--threads and --repeats must be at least 1")
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(options.threads)
    print(
        "| Job | koopman-core | Peer | Speed-up | Target | Verdict |\n|---|---|---|---|---|---|", flush=True
    )
    accurate = True
    with tempfile.TemporaryDirectory() as folder:
        for job in (JOBS[name] for name in options.only or JOBS):
            path = Path(folder) / f"{job.data.__name__}.npy"
            if not path.exists():
                in_new_process(save, job.data, path)
            ours = in_new_process(measure, job.ours, path, options.repeats, options.cpu_time)
            for name, (side, _) in job.peers.items():
                peer = in_new_process(measure, side, path, options.repeats, options.cpu_time)
                accurate &= is_accurate(ours, peer)
                print(table_row(job, name, ours, peer), flush=True)
    return 0 if accurate else 1


if __name__ == "__main__":
    sys.exit(main())
