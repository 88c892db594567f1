"""The fitted estimators of a model file, as plain documents whose arrays are stored beside them."""

from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from koopman_core.errors import KoopmanError

# The only classes that a file can name, by their modules. Their fields are part of the format.
PARTS = {
    "methods.equation": ("Law",),
    "methods.flow.estimator": ("Chart", "FittedFlow"),
    "methods.flow.fill": ("Maps",),
    "methods.flow.kernel_map": ("KernelMap",),
    "methods.flow.settings": ("Errors", "FlowSettings", "MapForm", "Readout"),
    "methods.interpolation": ("Level", "Linear"),
    "methods.kriging": ("GaussianProcess",),
    "methods.linear": ("LinearMap",),
    "methods.modes": ("Tones",),
    "methods.stepping": ("FreeRuns",),
    "numerics.exponentials": ("Exponents",),
    "numerics.field_equation": ("FieldEquation",),
    "numerics.mixtures": ("Mixture", "Term"),
    "selection.blend": ("Blend",),
    "selection.calibration": ("Band",),
    "selection.engine": ("Forecaster",),
    "selection.ensemble": ("Blank", "FittedEnsemble"),
    "selection.report": ("Report",),
    "series.basis": ("SensorBasis",),
    "series.observations": ("Field", "Observations"),
    "series.standardising": ("Scaling",),
}
MODULES = {name: module for module, names in PARTS.items() for name in names}


def flattened(parts: dict[str, Any]) -> dict[str, Any]:
    """Values for `write_values`: the document `parts`, and the arrays that it refers to."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if is_dataclass(value):
            if type(value).__name__ not in MODULES:
                raise KoopmanError(f"a model file cannot hold a {type(value).__name__}")
            return {"$part": type(value).__name__} | {
                f.name: plain(getattr(value, f.name)) for f in fields(value)
            }
        if isinstance(value, np.ndarray) and value.size > 16:
            arrays[name := f"array{len(arrays)}"] = value
            return {"$stored": name}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, tuple) else value

    return {"parts": plain(parts)} | arrays


def restored(values: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `flattened`."""

    def built(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(built, value))
        if not isinstance(value, dict):
            return value
        if "$stored" in value:
            return values[value["$stored"]]
        contents = {key: built(item) for key, item in value.items() if key != "$part"}
        if "$part" not in value:
            return contents
        return getattr(import_module(f"koopman_core.{MODULES[value['$part']]}"), value["$part"])(**contents)

    return built(values["parts"])
