"""Fill gaps in dynamical records with error bars, and compute verified Koopman spectra."""

from importlib import import_module
from typing import Any

from koopman_core.errors import KoopmanError
from koopman_core.methods import METHODS

# name: (module, attribute). Imported on first use, so that `koopman --help` loads no numerical library.
_EXPORTS = {name: (f"methods.{module}", name) for module, name in METHODS.values()} | {
    "Model": ("methods.model", "Model"),
    "reconstruct": ("reconstruction.api", "reconstruct"),
    "forecast": ("reconstruction.forecasting", "forecast"),
    "compare": ("reconstruction.compare", "compare"),
    "order": ("ordering.api", "order"),
    "pseudospectrum": ("spectra.pseudospectra", "pseudospectrum"),
    "spectral_measure": ("spectra.measures", "spectral_measure"),
    "windowed_spectra": ("spectra.drift", "windowed_spectra"),
    "verified": ("methods.resdmd", "verified"),
    "load": ("io.models", "load_model"),
    "save": ("io.models", "save_model"),
}

__all__ = ["KoopmanError", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _EXPORTS[name]
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return __all__
