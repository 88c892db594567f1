"""What each estimator, and each step of blending and calibration, is worth: measure again without it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from scipy.stats import gmean

import koopman_core as kc
from benchmarks.accuracy import select_cases
from benchmarks.bands import STANDARD_DEVIATIONS, interval_score
from benchmarks.cases import CASES
from koopman_core.methods import candidates, completion
from koopman_core.selection import backtest, blend, calibration, engine, ensemble, weighing

Switch = Callable[[], AbstractContextManager[Any]]


@contextmanager
def _changing_ensembles(change: Callable[[ensemble.Ensemble], ensemble.Ensemble]) -> Iterator[None]:
    original = candidates.automatic
    with ExitStack() as stack:
        for module in (candidates, completion):
            stack.enter_context(patch.object(module, "automatic", lambda *a, **k: change(original(*a, **k))))
        yield


def without_estimator(name: str) -> AbstractContextManager[None]:
    return _changing_ensembles(
        lambda all: replace(all, estimators=[e for e in all.estimators if e.name != name])
    )


def _without_covariates(*names: str) -> AbstractContextManager[Any]:
    fit = calibration.Band.fit

    def fit_without(covariates: dict[str, np.ndarray], *rest: Any) -> calibration.Band:
        return fit({name: own for name, own in covariates.items() if not name.startswith(names)}, *rest)

    return patch.object(calibration.Band, "fit", fit_without)


def _set(owner: object, name: str, value: object) -> Switch:
    return lambda: patch.object(owner, name, value)


ESTIMATORS = {e.name for kind in ("holes", "absent", "future") for e in candidates.automatic(kind).estimators}
BLENDING: dict[str, Switch] = {
    "independent blocks": _set(engine, "independent_blocks", lambda data: [np.arange(data.values.shape[1])]),
    "spatial filter": _set(ensemble, "wiener_gains", lambda _, misses: (np.zeros(0), misses)),
    "searching afresh": _set(ensemble, "may_have_traced", lambda *_: False),
    "bounded forecasts": _set(ensemble, "REACH", np.inf),
    "tempering": _set(weighing, "tempering", lambda *_: 1.0),
    "handicap": _set(weighing, "LUCK", 0.0),
    "weights by distance": _set(blend, "DISTANCES", blend.DISTANCES * np.inf),
    "weights by column": _set(blend, "OWN_COLUMNS", 0),
    "shrinkage of weights": _set(blend, "PRIOR_GAPS", 1e-6),
    "blending": _set(blend, "WITHIN_REACH", 1.0),
}
CALIBRATION: dict[str, Switch] = {
    **{
        f"covariate {name}": lambda name=name: _without_covariates(name)
        for name in ("distance", "off the line", "height", "depth", "probe")
    },
    "level by column": _set(
        calibration, "_column_levels", lambda r, c, _, width: (0 * r + 1, np.ones(width))
    ),
    "level by time": _set(
        calibration, "_time_levels", lambda r, *_: (0 * r + 1, np.ones(calibration.TIME_BINS))
    ),
}
SWITCHES = (
    {name: lambda name=name: without_estimator(name) for name in sorted(ESTIMATORS)} | BLENDING | CALIBRATION
)


@contextmanager
def remembering() -> Iterator[None]:
    """Each estimator learns and predicts only once, however many switches are tried on a record."""
    memory: dict[tuple[object, ...], Any] = {}

    def remembered(work: Callable[..., Any]) -> Callable[..., Any]:
        def recall(who: Any, data: Any, last: Any = None) -> Any:
            is_query = isinstance(last, tuple)
            contents = b"".join(
                np.ascontiguousarray(a).data for a in (data.values, data.steps, *(last if is_query else ()))
            )
            key = (work, who, hashlib.blake2b(contents).digest(), None if is_query else last)
            if key not in memory:
                try:
                    memory[key] = work(who, data, last)
                except kc.KoopmanError as error:
                    memory[key] = str(error)
            if isinstance(memory[key], str):
                raise kc.KoopmanError(memory[key])
            return memory[key]

        return recall

    with ExitStack() as stack:
        for name in ("learned", "predicted"):
            recall = remembered(getattr(backtest, name))
            for module in (backtest, ensemble):
                stack.enter_context(patch.object(module, name, recall))
        yield


def measure(name: str, seed: int, switches: list[str]) -> pd.DataFrame:
    """The error and the band's interval score with each switch off, over those with none. `ratio` is the
    first, or for a step of calibration the second.
    """
    trial, rows = CASES[name].trial(seed), {}

    def figures() -> np.ndarray:
        result = kc.reconstruct(trial.given)
        miss, std = abs(result.u.values - trial.measured)[trial.hidden], result.u_std.values[trial.hidden]
        return np.array([trial.error(result.u.values), interval_score(miss, STANDARD_DEVIATIONS * std)])

    click.echo(f"{name}, seed {seed}", err=True)
    with remembering():
        whole = figures()
        for switch in switches:
            with SWITCHES[switch]():
                rows[switch] = figures() / whole
    table = pd.DataFrame.from_dict(rows, "index", columns=["error", "score"])
    table["ratio"] = table.score.where(table.index.isin(CALIBRATION), table.error)
    return table.rename_axis("switch").reset_index().assign(case=name, seed=seed)


@click.command(help=__doc__)
@click.option("--only", multiple=True, default=["*"], help="A case, a glob of cases or a group. Repeatable.")
@click.option("--switch", "patterns", multiple=True, default=["*"], help="A glob of switches. Repeatable.")
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="How many, from 0.")
def main(only: tuple[str, ...], patterns: tuple[str, ...], seeds: int) -> None:
    switches = [name for name in SWITCHES if any(fnmatch(name, pattern) for pattern in patterns)]
    rows = pd.concat(measure(name, seed, switches) for name in select_cases(only) for seed in range(seeds))
    click.echo("| Switched off | Cases that lose most | Case that gains most |\n|---|---|---|")
    for switch, own in rows.groupby("switch", sort=False):
        ratios = own.groupby("case").ratio.agg(gmean).sort_values(ascending=False)
        cells = [f"{case} {ratio:.3g}" for case, ratio in ratios.items()]
        click.echo(f"| {switch} | {', '.join(cells[:3])} | {cells[-1]} |")


if __name__ == "__main__":
    main()
