"""Measure the spectrum's false alarms, power and intervals, and set it beside rivals, as Markdown."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import click
import numpy as np
import pandas as pd

import koopman_core as kc
from benchmarks import spectrum_cases as cases
from koopman_core.study.tables import as_markdown

Rows = Iterator[dict[str, Any]]


def generators(count: int, case: int = 0) -> Iterator[np.random.Generator]:
    return (np.random.default_rng([seed, case]) for seed in range(count))


def false_alarms(records: int) -> Rows:
    """The share of noise records in which any oscillation is significant."""
    layouts = {"1 sensor": (1, False), "1 sensor, gaps": (1, True), "10 sensors": (10, False)}
    for case, colour in enumerate(cases.COLOURS):
        row: dict[str, Any] = {"noise, 500 steps": colour}
        for name, (sensors, gaps) in layouts.items():
            alarms = 0
            for rng in generators(records, case):
                steps = cases.with_gaps(rng, 500) if gaps else np.arange(500)
                alarms += (
                    len(cases.significant_frequencies(cases.noise(colour, rng, 500, sensors)[steps], steps))
                    > 0
                )
            row[name] = alarms / records
        yield row


def power(records: int) -> Rows:
    """The share of tones that are significant, by the height of their peak over the noise's periodogram."""
    steps = np.arange(1000)
    for colour, kept in (("white", 0.0), ("red", 0.9)):
        row: dict[str, Any] = {"noise, 1,000 steps": colour}
        for height in (8, 12, 16, 24, 32):
            found = 0
            for rng in generators(records, height):
                angle = rng.uniform(0.3, 2.8)
                amplitude = np.sqrt(4 * height / len(steps)) / abs(1 - kept * np.exp(1j * angle))
                values = cases.noise(colour, rng, len(steps))[:, 0] + amplitude * np.cos(angle * steps + 1)
                cycles = cases.significant_frequencies(values) - angle / (2 * np.pi)
                found += (np.abs(cycles) < 2 / len(steps)).any()
            row[f"height {height}"] = found / records
        yield row


def coverage(records: int) -> Rows:
    """How often the 95% intervals of the leading oscillation hold the truth."""
    for case, (name, (make, rate)) in enumerate(cases.PLANTED.items()):
        hits = []
        for rng in generators(records, case):
            values, times = make(rng)
            for row in cases.oscillations(kc.Auto().fit(values, times=times)).head(1).itertuples():
                turn = abs(row.frequency - rate.imag / (2 * np.pi)) / row.frequency_std
                hits.append([turn < 1.96, abs(row.growth_rate - rate.real) < 1.96 * row.growth_rate_std])
        frequency, growth = np.mean(hits, axis=0)
        yield {"case": name, "verified": len(hits) / records, "frequency": frequency, "growth rate": growth}


def resonance(records: int) -> Rows:
    """The root mean square error of the eigenvalue of a driven rotation, over 2,000 steps."""
    from pydmd import SubspaceDMD

    for level in (0.0, 1.0, 3.0):
        errors = []
        for rng in generators(records):
            values = cases.driven_rotation(rng, 2000, level)
            ours = cases.oscillations(kc.Auto().fit(values)).iloc[0]
            found = [complex(ours["real"], ours["imag"])], kc.DMD().fit(values).eigenvalues
            found += (SubspaceDMD(svd_rank=2).fit(values.T).eigs,)
            errors.append([np.abs(np.asarray(each) - cases.ROTATION).min() for each in found])
        names = ("auto", "dmd", "SubspaceDMD")
        yield {"sensor noise": level, **dict(zip(names, np.sqrt(np.mean(np.square(errors), 0)), strict=True))}


def wells(records: int) -> Rows:
    """The root mean square error of the three slowest eigenvalues in four wells, at a lag of five steps."""
    from deeptime.markov.msm import MaximumLikelihoodMSM
    from kooplearn.kernel import NystroemKernelRidge

    for count in (20_000, 100_000):
        errors = []
        for rng in generators(max(records // 10, 2)):
            path, rates = cases.diffusion(rng, count)
            cells = np.digitize(path, np.linspace(-1, 1, 50))
            kernel = NystroemKernelRidge(
                5, lag_time=5, kernel="rbf", gamma=12.5, n_centers=200, random_state=0
            )
            found = (
                kc.Auto(lag=5).fit(path).eigenvalues,
                MaximumLikelihoodMSM(lagtime=5).fit_fetch(cells).eigenvalues(),
                kernel.fit(path[:, None]).eig(),
            )
            errors.append([np.sort(np.abs(each))[::-1][1:4] - np.exp(0.01 * rates) for each in found])
        sizes = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
        yield {"steps": count, **dict(zip(("auto", "deeptime MSM", "kooplearn Nyström"), sizes, strict=True))}


def pyspod_of(values: np.ndarray, block: int, folder: str) -> Any:
    from pyspod.spod.standard import Standard

    settings = {"n_dft": block, "time_step": 1, "n_space_dims": 1, "n_variables": 1, "overlap": 50}
    with contextlib.redirect_stdout(io.StringIO()):
        return Standard(settings | {"n_modes_save": 3, "savedir": folder}).fit(values[..., None])


def spod(_: int) -> Rows:
    """Seconds to fit, and to form three modes at each frequency too; how far the energies differ."""
    for count, sensors, block in ((1000, 20_000, 64), (4096, 5000, 256), (20_000, 200, 256)):
        values = cases.turbulence(np.random.default_rng(0), count, sensors)
        start = perf_counter()
        model = kc.SPOD(block).fit(values)
        fitted = perf_counter()
        model.frame.basis.lift(np.concatenate(model.dynamics.shapes)).load()
        middle = perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            theirs = pyspod_of(values, block, folder).eigs[1:-1, :3].real
            end = perf_counter()
        # PySPOD scales for a tone's amplitude, not for a density, which is one factor throughout.
        ratio = model.energies()["energy"].values[1:-1, :3] / theirs
        row = {
            "record": f"{count:,} by {sensors:,}",
            "spod": fitted - start,
            "with all modes": middle - start,
            "PySPOD": end - middle,
        }
        yield row | {"largest difference": np.abs(ratio / np.median(ratio) - 1).max()}


PARTS = {part.__name__: part for part in (false_alarms, power, coverage, resonance, wells, spod)}
RIVALS = {"resonance": ["pydmd"], "wells": ["deeptime", "kooplearn"], "spod": ["pyspod"]}


@click.command(help=__doc__)
@click.option("--records", type=click.IntRange(1), default=200, show_default=True, help="For each case.")
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(records: int, parts: tuple[str, ...]) -> None:
    for name in parts or PARTS:
        if absent := [rival for rival in RIVALS.get(name, []) if find_spec(rival) is None]:
            click.echo(f"Skipped {name}: it needs {' and '.join(absent)}.\n")
        else:
            click.echo(f"{PARTS[name].__doc__}\n\n{as_markdown(pd.DataFrame(PARTS[name](records)))}\n")


if __name__ == "__main__":
    main()
