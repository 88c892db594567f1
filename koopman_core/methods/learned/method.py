"""What the learned methods share: their settings' checks and the demand for the extra."""

from dataclasses import dataclass
from importlib import import_module
from numbers import Integral
from typing import Any

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.learned.channels import MOST_CHANNELS

DIVERGED = 10.0  # times the fluctuation


@dataclass(frozen=True, kw_only=True)
class LearnedMethod(Method):
    seed: int = 0

    def __post_init__(self) -> None:
        self._check("seed", 0, 2**63 - 1)
        self._training()

    def resolved_rank(self) -> int:
        return MOST_CHANNELS

    def _check(self, setting: str, least: int, most: int) -> None:
        value = getattr(self, setting)
        if value is None and setting != "seed":
            return
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise KoopmanError(
                f"{setting} of {self.name} must be a whole number from {least} to {most}, not {value!r}"
            )

    @staticmethod
    def _training() -> Any:
        """The module that imports JAX. Loading a saved model never comes here."""
        return import_module("koopman_core.methods.learned.training")


def checked_error(error: float) -> float:
    """A validation error, relative to the fluctuation, unless it shows that the fit diverged."""
    if not error < DIVERGED:
        raise KoopmanError(
            "the fit diverged on held-out snapshots; try another seed, a lower rank or the method auto"
        )
    return error


def validation_note(error: float) -> str:
    verdict = ": no skill over the mean" if error > 0.9 else ""
    return f"Forecasts of held-out snapshots erred by {error:.2g} of the fluctuation{verdict}."
