"""Fourier forecasting (Lange, Brunton and Kutz): undamped tones found by the FFT and refined together."""

from dataclasses import dataclass
from typing import ClassVar

from koopman_core.methods.optdmd import OptDMD


@dataclass(frozen=True)
class Fourier(OptDMD):
    """Optimised DMD with every eigenvalue on the unit circle. A tone of real data counts twice in `rank`."""

    name: ClassVar[str] = "fourier"
    damped: ClassVar[bool] = False
