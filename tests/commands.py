"""Running `koopman` in tests, on the wave sin(x - πt): frequency 0.5, no growth."""

import numpy as np
import xarray as xr
from click.testing import CliRunner

from koopman_core.cli import main

X = np.arange(32) * 2 * np.pi / 32
T = 0.05 * np.arange(200)
KEPT = np.flatnonzero(np.arange(200) % 7 != 4)[:-1].tolist() + [199]


def wave(times=T):
    values = np.sin(X - np.pi * np.asarray(times)[:, None])
    return xr.Dataset({"u": (("time", "x"), values, {"units": "m"})}, {"time": times, "x": X})


def koopman(line):
    """The output of a command that must succeed."""
    result = CliRunner().invoke(main, line.split(), env={"KOOPMAN_DEBUG": "1"}, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def failure(line):
    """The message of a command that must fail in the way that users are promised."""
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    lines = [line for line in result.stderr.partition("Error: ")[2].splitlines() if line]
    assert result.exit_code in (1, 2) and 1 <= len(lines) <= 2 and "Unexpected" not in lines[0], result.stderr
    return " ".join(lines)
