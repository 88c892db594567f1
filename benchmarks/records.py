"""The complete records that the accuracy benchmark hides parts of. Each has time first."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from koopman_core.datasets import make_dataset
from koopman_core.datasets.integrate import rk4
from koopman_core.datasets.lorenz import lorenz_trajectory
from koopman_core.datasets.rossler import rossler_trajectory

ROOT = Path(__file__).resolve().parents[1]
WAKE_VARIABLE = "KOOPMAN_BENCHMARK_WAKE"


class UnavailableError(Exception):
    """A record's file is absent, so its cases are skipped."""


def _mirrored(name: str) -> Path:
    folder = os.environ.get("KOOPMAN_DATA_MIRROR")
    if not folder or not (Path(folder) / name).is_file():
        raise UnavailableError(f"{name} is not in the folder KOOPMAN_DATA_MIRROR")
    return Path(folder) / name


def _table(time: np.ndarray, values: np.ndarray) -> xr.DataArray:
    return xr.DataArray(values, dims=("time", "sensor"), coords={"time": time})


def _matlab_field(file: str, field: str, time: str) -> xr.DataArray:
    contents = loadmat(_mirrored(file))
    coords = {"time": contents[time].ravel(), "x": contents["x"].ravel()}
    return xr.DataArray(contents[field].T, dims=("time", "x"), coords=coords)


@cache
def cylinder() -> xr.DataArray:
    named = os.environ.get(WAKE_VARIABLE)
    path = Path(named) if named else ROOT / "data" / "cylinder.nc"
    if path.is_file():
        return xr.load_dataset(path)["cylinder"]
    if named:
        raise UnavailableError(f"there is no file {named}")
    return make_dataset("cylinder")["cylinder"]


@cache
def burgers() -> xr.DataArray:
    return _matlab_field("burgers.mat", "usol", "t").real


@cache
def kuramoto() -> xr.DataArray:
    return _matlab_field("kuramoto_sivishinky.mat", "uu", "tt")


@cache
def schrodinger() -> xr.DataArray:
    return _matlab_field("NLS.mat", "uu", "tt")


@cache
def seattle() -> xr.DataArray:
    speed = np.load(_mirrored("toy_data.npy")).T
    return _table(5.0 * np.arange(len(speed)), speed)


@cache
def ostia() -> xr.DataArray:
    return xr.load_dataset(_mirrored("ostia_monthly.nc"))["surface_temperature"].reset_coords(drop=True)


@cache
def chickenpox() -> xr.DataArray:
    cases = pd.read_csv(_mirrored("hungary_chickenpox.csv"), index_col=0, parse_dates=True, dayfirst=True)
    return _table(cases.index.to_numpy(), cases.to_numpy(float))


@cache
def lorenz() -> xr.DataArray:
    return _table(*lorenz_trajectory(10_000, 0.01))


@cache
def rossler() -> xr.DataArray:
    return _table(*rossler_trajectory(10_000, 0.05))


def first_sensor(record: Callable[[], xr.DataArray]) -> Callable[[], xr.DataArray]:
    return cache(lambda: record().isel(sensor=[0]))


def _red_noise(rng: np.random.Generator, count: int, memory: float) -> np.ndarray:
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(2 * count))[count:]


@cache
def weather() -> xr.DataArray:
    """Hourly temperature, humidity and pressure, in anomalies of like size, and three columns of noise."""
    rng, hours = np.random.default_rng(0), np.arange(1000.0)
    warmth = np.sin(2 * np.pi * hours / 24) + 0.4 * _red_noise(rng, 1000, 0.97)
    values = np.column_stack(
        [warmth, 0.4 * _red_noise(rng, 1000, 0.9) - warmth, _red_noise(rng, 1000, 0.995)]
    )
    return _table(hours, np.pad(values, ((0, 0), (0, 3))) + 0.05 * rng.standard_normal((1000, 6)))


@cache
def echoes() -> xr.DataArray:
    """Twenty sensors of red noise. The second repeats the first five steps later."""
    rng = np.random.default_rng(0)
    values = np.column_stack([_red_noise(rng, 605, 0.5) for _ in range(20)])
    return _table(np.arange(600.0), np.insert(values[5:, :19], 1, values[:-5, 0], axis=1))


@cache
def smooth_sensors() -> xr.DataArray:
    """Sixteen unrelated sensors, clean and finely sampled."""
    values = gaussian_filter1d(np.random.default_rng(0).standard_normal((400, 16)), 8, axis=0, truncate=8)
    return _table(np.arange(400.0), values)


@cache
def resonance() -> xr.DataArray:
    """Eight sensors that see four damped oscillators, which noise drives."""
    rng = np.random.default_rng(0)
    poles = 0.98 * np.exp(1j * np.array([0.2, 0.45, 0.8, 1.3]))
    states = np.column_stack(
        [lfilter([1], [1, -pole], rng.standard_normal((900, 2)) @ [1, 1j]) for pole in poles]
    )
    return _table(np.arange(600.0), (states[300:] @ (rng.standard_normal((4, 8, 2)) @ [1, 1j])).real)


@cache
def kuramoto_part() -> xr.DataArray:
    """A stretch of the line, whose ends do not meet."""
    return kuramoto()[:, 100:400:2]


@cache
def plain_wave() -> xr.DataArray:
    time = np.arange(100.0)
    return _table(time, np.sin(np.linspace(0, 6, 200) - 0.9 * time[:, None]))


@cache
def drifts() -> xr.DataArray:
    """Smooth noise in three sensors that share it: many modes can trace it, and none can continue it."""
    rng = np.random.default_rng(0)
    sources = gaussian_filter1d(rng.standard_normal((240, 2)), 3, axis=0)
    return _table(np.arange(240.0), sources @ rng.standard_normal((2, 3)))


@cache
def walk() -> xr.DataArray:
    return _table(np.arange(9000.0), np.random.default_rng(0).standard_normal((9000, 1)).cumsum(axis=0))


@cache
def mixed() -> xr.DataArray:
    """Columns that need unlike estimators: white noise, its echo, a tone with some noise, and that noise."""
    time, white = np.arange(400.0), np.random.default_rng(0).standard_normal((403, 2))
    tone = np.sin(0.0731 * time) + np.sin(0.191 * time)
    return _table(
        time, np.column_stack([white[3:, 0], white[:-3, 0], tone + 0.2 * white[3:, 1], white[3:, 1]])
    )


@cache
def henon() -> xr.DataArray:
    states = [(0.1, 0.1)]
    for _ in range(420):
        x, y = states[-1]
        states.append((1 - 1.4 * x * x + y, 0.3 * x))
    return _table(np.arange(400.0), np.array(states[-400:]))


def echo() -> xr.DataArray:
    return mixed()[:, :2]


@cache
def smooth_field() -> xr.DataArray:
    """Many unrelated sensors at few times, so that their principal components are chance."""
    return _table(
        np.arange(60.0), gaussian_filter1d(np.random.default_rng(0).standard_normal((60, 200)), 2, axis=0)
    )


# The records below are a check on generality. Choose no setting of the product by them.


def _settled(rate: Callable[..., Sequence[float]], steps: int, dt: float, start: list[float]) -> xr.DataArray:
    settling = 2_000
    time, state = rk4(rate, settling + steps, dt, start)
    return _table(time[:steps], state[settling:])


@cache
def pulse_train() -> xr.DataArray:
    """Periodic: a steep pulse that goes round a ring at a varying speed."""
    time, x = np.arange(160.0), np.linspace(0, 2 * np.pi, 96, endpoint=False)
    phase = 2 * np.pi * time / 27.3
    return _table(time, np.exp(2.5 * np.cos(x - (phase + 0.4 * np.sin(phase))[:, None])))


@cache
def torus() -> xr.DataArray:
    """Quasi-periodic: two waves of incommensurate periods, through a saturating sensor."""
    time, x = np.arange(240.0)[:, None], np.linspace(0, 2 * np.pi, 64, endpoint=False)
    waves = np.sin(2 * x - 0.31 * time) + 0.7 * np.cos(3 * x + 0.31 * np.sqrt(3) * time)
    return _table(time.ravel(), np.tanh(0.6 * waves + 0.2))


@cache
def fisher_front() -> xr.DataArray:
    """Transient: two Fisher-KPP fronts that spread and merge."""
    time, x = np.linspace(0, 12, 120), np.linspace(-30, 30, 128, endpoint=False)

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        return (np.roll(u, 1) - 2 * u + np.roll(u, -1)) / (x[1] - x[0]) ** 2 + u * (1 - u)

    start = 0.3 * np.exp(-((x + 9) ** 2) / 4) + 0.05 * np.exp(-((x - 8) ** 2) / 6)
    return _table(time, solve_ivp(rate, (0, 12), start, "DOP853", time, rtol=1e-10, atol=1e-12).y.T)


@cache
def halvorsen() -> xr.DataArray:
    """Chaotic: Halvorsen's cyclically symmetric attractor."""

    def rate(x: float, y: float, z: float) -> list[float]:
        return [-1.4 * a - 4 * b - 4 * c - b * b for a, b, c in ((x, y, z), (y, z, x), (z, x, y))]

    return _settled(rate, 6_000, 0.02, [-5.0, 0.0, 0.0])


@cache
def food_chain() -> xr.DataArray:
    """Chaotic, and not polynomial: the three species of Hastings and Powell."""

    def rate(x: float, y: float, z: float) -> list[float]:
        grazing, hunting = 5 * x * y / (1 + 3 * x), 0.1 * y * z / (1 + 2 * y)
        return [x * (1 - x) - grazing, grazing - hunting - 0.4 * y, hunting - 0.01 * z]

    return _settled(rate, 6_000, 0.5, [0.8, 0.2, 8.0])
