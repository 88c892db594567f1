"""What is hidden from which record, and the targets.

trial = CASES["burgers"].trial(seed=0)
trial.truth, trial.given, trial.error(filled), rival_errors(trial)  # the last from benchmarks.rivals
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from benchmarks import records

HOLE_SHARE = 0.3
CLOUD_CELLS = 3.0
NOISE_SHARE = 0.02


@dataclass(frozen=True)
class KeptTimes:
    """Keep a number of snapshots, or a share of them, the first and last among them."""

    kept: float

    def hide(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count = len(truth)
        kept = round(self.kept * count if self.kept < 1 else self.kept)
        hidden = np.zeros(count, bool)
        hidden[1 + rng.permutation(count - 2)[kept - 2 :]] = True
        return hidden


@dataclass(frozen=True)
class Outages:
    """Lose `length` steps of each `period`. The seed shifts the pattern."""

    length: int
    period: int

    def hide(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hidden = (np.arange(len(truth)) + rng.integers(self.period)) % self.period < self.length
        hidden[[0, -1]] = False
        return hidden


@dataclass(frozen=True)
class Holes:
    """Hide the entries where white noise is highest; for clouds, after a blur in space (maps) or time."""

    cloudy: bool

    def hide(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        field = rng.standard_normal(truth.shape)
        if self.cloudy:
            field = gaussian_filter(field, CLOUD_CELLS, axes=(1, 2) if truth.ndim == 3 else (0,))
        return field > np.quantile(field[np.isfinite(truth)], 1 - HOLE_SHARE)


@dataclass(frozen=True)
class SomeSensors:
    """The `outages` spare all sensors but those `lost`."""

    outages: Outages
    lost: slice

    def hide(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hidden = np.zeros(truth.shape, bool)
        hidden[self.outages.hide(truth, rng), self.lost] = True
        return hidden


@dataclass(frozen=True)
class Future:
    """Lose the last `length` steps, after so many `known` ones or after all. The seed moves the end."""

    length: int
    known: int = 0

    def stretch(self, count: int, rng: np.random.Generator) -> slice:
        size = self.known and self.known + self.length
        stop = count - rng.integers(count - size if size else count // 5)
        return slice(size and stop - size, stop)

    def hide(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(truth)) >= len(truth) - self.length


@dataclass(frozen=True)
class Group:
    """Cases with shared targets for their median ratios."""

    name: str
    mean_target: float | None = None
    band_is_judged: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    group: Group
    record: Callable[[], xr.DataArray]
    gaps: KeptTimes | Outages | Holes | SomeSensors | Future
    target: float | None = None
    noise: float = 0.0

    def trial(self, seed: int) -> "Trial":
        record = self.record().rename("u")
        if isinstance(self.gaps, Future):
            record = record[self.gaps.stretch(len(record), np.random.default_rng(seed))]
        return Trial(self, seed, record)


@dataclass(frozen=True)
class Trial:
    """One case under one seed. A noisy case has the mask of its clean twin."""

    case: Case
    seed: int
    truth: xr.DataArray

    @cached_property
    def pattern(self) -> np.ndarray:
        """The lost times, (time,), or for holes the lost entries."""
        return self.case.gaps.hide(self.truth.values, np.random.default_rng(self.seed))

    @cached_property
    def hidden(self) -> np.ndarray:
        """The entries that are scored, in the record's shape. Land is never among them."""
        return (self.pattern.T & np.isfinite(self.truth.values).T).T

    @cached_property
    def fluctuation(self) -> np.ndarray:
        return self.truth.values - self.truth.values.mean(axis=0)

    @cached_property
    def measured(self) -> np.ndarray:
        """The whole record with its noise, a share of the RMS fluctuation."""
        clean = self.truth.values
        if not self.case.noise:
            return clean
        rng = np.random.default_rng([self.seed, 1])
        noise = rng.standard_normal(clean.shape, np.float32)
        if np.iscomplexobj(clean):
            noise = (noise + 1j * rng.standard_normal(clean.shape, np.float32)) / np.sqrt(2)
        return clean + self.case.noise * np.sqrt(np.nanmean(abs(self.fluctuation) ** 2)) * noise

    @cached_property
    def given(self) -> xr.DataArray:
        """All that a method may see: the measured record, with NaN where it is hidden."""
        return self.truth.copy(data=np.where(self.hidden, np.nan, self.measured))

    @cached_property
    def spread(self) -> float:
        """The denominator of the error."""
        return _norm(self.fluctuation[self.hidden])

    def error(self, filled: np.ndarray) -> float:
        """|F - A| / |A - mean A| over the hidden entries, against the clean record."""
        return _norm(np.asarray(filled)[self.hidden] - self.truth.values[self.hidden]) / self.spread


def _norm(entries: np.ndarray) -> float:
    return float(np.sqrt(np.sum(abs(entries) ** 2, dtype=float)))


def _all_cases() -> list[Case]:
    wake, smooth, outages, unseen = Group("wake"), Group("pde"), Group("outages"), Group("unseen")
    noisy, real, holes = Group("noisy", 0.8, True), Group("real", 0.85, True), Group("holes", 0.75, True)
    clean = [
        Case("cylinder-100", wake, records.cylinder, KeptTimes(100), 0.1),
        Case("cylinder-40", wake, records.cylinder, KeptTimes(40), 0.1),
        Case("cylinder-20", wake, records.cylinder, KeptTimes(20), 0.2),
        Case("burgers", smooth, records.burgers, KeptTimes(0.4), 0.5),
        Case("kuramoto", smooth, records.kuramoto, KeptTimes(0.4), 0.5),
        Case("schrodinger", smooth, records.schrodinger, KeptTimes(0.4), 0.5),
    ]
    tables, future = Group("tables", None, True), Group("future")
    measured = {"seattle": records.seattle, "ostia": records.ostia, "chickenpox": records.chickenpox}
    return [
        *clean,
        Case("lorenz", outages, records.lorenz, Outages(100, 300), 0.001),
        Case("rossler", outages, records.rossler, Outages(200, 600), 0.001),
        Case("lorenz-x", outages, records.first_sensor(records.lorenz), Outages(50, 300), 0.01),
        Case("rossler-x", outages, records.first_sensor(records.rossler), Outages(100, 600), 0.01),
        *(replace(c, name=f"{c.name}-noisy", group=noisy, target=1.03, noise=NOISE_SHARE) for c in clean),
        *(Case(name, real, record, KeptTimes(0.4), 1.03) for name, record in measured.items()),
        *(
            Case(f"{name}-{kind}", holes, record, Holes(cloudy=kind == "clouds"), 0.95)
            for name, record in measured.items()
            for kind in ("scattered", "clouds")
        ),
        Case("pulse-train", unseen, records.pulse_train, KeptTimes(0.3)),
        Case("torus", unseen, records.torus, KeptTimes(0.4)),
        Case("torus-noisy", unseen, records.torus, KeptTimes(0.4), noise=NOISE_SHARE),
        Case("fisher-front", unseen, records.fisher_front, KeptTimes(0.3)),
        Case("halvorsen", unseen, records.halvorsen, Outages(80, 300)),
        Case("halvorsen-noisy", unseen, records.halvorsen, Outages(80, 300), noise=NOISE_SHARE),
        Case("food-chain", unseen, records.food_chain, Outages(100, 400)),
        Case("lorenz-z-seen", tables, records.lorenz, SomeSensors(Outages(100, 300), slice(2))),
        Case("echoes", tables, records.echoes, SomeSensors(Outages(40, 300), slice(1, 2)), noise=NOISE_SHARE),
        Case("weather-outages", tables, records.weather, Outages(10, 70)),
        Case("weather-clouds", tables, records.weather, Holes(cloudy=True)),
        Case("smooth-scattered", tables, records.smooth_sensors, Holes(cloudy=False)),
        Case("waves-scattered", tables, records.torus, Holes(cloudy=False), noise=NOISE_SHARE),
        Case("wave-clouds", tables, records.plain_wave, Holes(cloudy=True), noise=NOISE_SHARE),
        Case("mixed", tables, records.mixed, SomeSensors(Outages(60, 400), slice(1, 3))),
        Case("echo", tables, records.echo, SomeSensors(Outages(60, 400), slice(1, 2))),
        Case("kuramoto-part", tables, records.kuramoto_part, KeptTimes(0.4)),
        Case("smooth-times", tables, records.smooth_field, KeptTimes(0.4)),
        Case("henon", tables, records.henon, Outages(5, 40)),
        Case("drift-outages", tables, records.drifts, Outages(15, 60), noise=NOISE_SHARE),
        Case("walk-ahead", future, records.walk, Future(30, 60)),
        Case("walk-far-ahead", future, records.walk, Future(600, 60)),
        Case("drift-ahead", future, records.drifts, Future(4), noise=NOISE_SHARE),
        Case("lorenz-ahead", future, records.lorenz, Future(200)),
        Case("kuramoto-ahead", future, records.kuramoto, Future(20)),
        Case("torus-ahead", future, records.torus, Future(40), noise=NOISE_SHARE),
        Case("weather-ahead", future, records.weather, Future(48)),
        Case("resonance-ahead", future, records.resonance, Future(10)),
        Case("ostia-ahead", future, records.ostia, Future(6)),
        Case("chickenpox-ahead", future, records.chickenpox, Future(26)),
    ]


CASES = {case.name: case for case in _all_cases()}
