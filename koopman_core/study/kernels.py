"""The four kernel fits that every reading compares: two kernels, each under two bandwidth rules."""

from dataclasses import dataclass
from typing import Any

KERNELS = ("laplacian", "gaussian")
RAW: dict[str, Any] = {"scale": "none", "weights": "none"}  # the paper neither scales nor weights sensors


@dataclass(frozen=True)
class KernelChoice:
    kernel: str
    sigma: float | None  # None for the median of ‖x − y‖^γ between the given snapshots

    @property
    def labels(self) -> dict[str, Any]:
        """Its columns in a table."""
        return {"kernel": self.kernel, "bandwidth": "median" if self.sigma is None else f"{self.sigma:g}"}

    @property
    def settings(self) -> dict[str, Any]:
        """Its arguments to a kernel method."""
        return {"kernel": self.kernel, "bandwidth": self.sigma}


def kernel_choices(sigma: float) -> list[KernelChoice]:
    return [KernelChoice(kernel, rule) for rule in (sigma, None) for kernel in KERNELS]
