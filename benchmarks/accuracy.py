"""The error of `kc.reconstruct`, with no options, over the best rival's on the same hidden values."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial

import click
import pandas as pd
from scipy.stats import gmean

import koopman_core as kc
from benchmarks.bands import score_band
from benchmarks.cases import CASES, Case
from benchmarks.records import WAKE_VARIABLE, UnavailableError
from benchmarks.rivals import rival_errors

COVERAGE_TARGET = (0.90, 0.98)


def measure(name: str, seed: int, *, rivals_only: bool = False) -> dict[str, str | float]:
    """One row of figures for a case and a seed."""
    trial = CASES[name].trial(seed)
    rival, rival_error = next(iter(rival_errors(trial).items()))
    row: dict[str, str | float] = {"case": name, "seed": seed, "rival": rival, "rival_error": rival_error}
    if rivals_only:
        return row
    given, reconstruct = trial.given, kc.reconstruct  # neither masking nor importing is timed
    started = time.perf_counter()
    result = reconstruct(given)
    seconds = time.perf_counter() - started
    filled, std = result["u"].values, result["u_std"].values
    error = trial.error(filled)
    band = score_band((filled - trial.measured)[trial.hidden], std[trial.hidden])
    return row | {"error": error, "ratio": error / rival_error, "seconds": seconds, **band._asdict()}


def report(rows: pd.DataFrame) -> str:
    """Markdown tables of the cases and of their groups. Figures are medians over seeds, unless they say."""
    cases = [(CASES[str(name)], seeds) for name, seeds in rows.groupby("case", sort=False)]
    text = _markdown([_case_row(case, seeds) for case, seeds in cases])
    if "ratio" not in rows:
        return text
    groups = []
    for group in dict.fromkeys(case.group for case, _ in cases):
        medians = [seeds.ratio.median(skipna=False) for case, seeds in cases if case.group == group]
        size = sum(case.group == group for case in CASES.values())
        groups.append(
            {
                "Group": group.name,
                "Cases run": f"{len(medians)} of {size}",
                "Geometric mean of median ratios": f"{gmean(medians):.3g}",
                "Target": _verdict(gmean(medians), group.mean_target),
            }
        )
    return f"{text}\n\n{_markdown(groups)}"


def _case_row(case: Case, seeds: pd.DataFrame) -> dict[str, str]:
    row = {
        "Case": case.name,
        "Usual rival": seeds.rival.mode()[0],
        "Its error": f"{seeds.rival_error.median():.2g}",
    }
    if "ratio" not in seeds:
        return row
    # A fill with NaN in it must spoil the figures, not drop out of them.
    median = seeds.median(numeric_only=True, skipna=False)
    low, high = COVERAGE_TARGET
    band_met = low <= median.coverage <= high and median.over_constant < 1
    return row | {
        "Our error": f"{median.error:.2g}",
        "Ratio": f"{median.ratio:.3g}",
        "Worst ratio": f"{seeds.ratio.max(skipna=False):.3g}",
        "Target": _verdict(median.ratio, case.target),
        "Coverage": f"{median.coverage:.1%}",
        "Score / constant band's": f"{median.over_constant:.3f}",
        "Score / best constant band's": f"{median.over_best_constant:.3f}",
        "Band target": f"{low:.0%} to {high:.0%}, below 1: {_met(band_met)}"
        if case.group.band_is_judged
        else "",
        "Seconds": f"{median.seconds:.1f}",
    }


def _met(met: bool) -> str:
    return "met" if met else "**missed**"


def _verdict(figure: float, target: float | None) -> str:
    return "" if target is None else f"{target:g}: {_met(figure <= target)}"


def _markdown(rows: list[dict[str, str]]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def select_cases(patterns: tuple[str, ...]) -> list[str]:
    """The names of the matching cases whose records can be had."""
    matching: dict[str, Case] = {}
    for pattern in patterns:
        found = {n: case for n, case in CASES.items() if fnmatch(n, pattern) or case.group.name == pattern}
        if not found:
            raise click.UsageError(f"No case or group is called {pattern}. The cases: {', '.join(CASES)}.")
        matching |= found
    names = []
    for name, case in matching.items():
        try:
            case.record()
            names.append(name)
        except UnavailableError as reason:
            click.echo(f"Skipped {name}: {reason}.\n")
    return names


def _collect(rows: Iterable[dict[str, str | float]]) -> pd.DataFrame:
    done = []
    for row in rows:
        figures = (f"{key} {value:.3g}" for key, value in row.items() if not isinstance(value, str))
        click.echo(f"{row['case']}: {', '.join(figures)}", err=True)
        done.append(row)
    return pd.DataFrame(done)


@click.command(help=__doc__)
@click.option("--only", multiple=True, default=["*"], help="A case, a glob of cases or a group. Repeatable.")
@click.option("--seeds", type=click.IntRange(1), default=20, show_default=True, help="How many, from 0.")
@click.option("--rivals-only", is_flag=True, help="Only measure the rivals, which fills their cache.")
@click.option("--jobs", type=click.IntRange(1), default=1, show_default=True, help="Processes to use.")
@click.option("--wake", type=click.Path(exists=True, dir_okay=False), help="Instead of data/cylinder.nc.")
def main(only: tuple[str, ...], seeds: int, rivals_only: bool, jobs: int, wake: str | None) -> None:
    if wake:
        os.environ[WAKE_VARIABLE] = wake
    names = select_cases(only)
    if not names:
        raise click.ClickException("Every case was skipped. Set KOOPMAN_DATA_MIRROR to the files' folder.")
    work = names * seeds, [seed for seed in range(seeds) for _ in names]
    job = partial(measure, rivals_only=rivals_only)
    if jobs == 1:
        rows = _collect(map(job, *work))
    else:
        with ProcessPoolExecutor(jobs) as pool:
            rows = _collect(pool.map(job, *work))
    click.echo(report(rows))


if __name__ == "__main__":
    main()
