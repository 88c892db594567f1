"""Model files: versioned NetCDF that holds numbers and text, never code (see docs/model-files.md)."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.files import atomic_path
from koopman_core.io.model_parts import flattened, restored
from koopman_core.io.model_values import create_array, read_values, write_values
from koopman_core.methods.model import Model, unavailable
from koopman_core.methods.operator import OperatorDynamics
from koopman_core.methods.outlook import Outlook
from koopman_core.methods.preparation import Frame
from koopman_core.methods.states import States
from koopman_core.series.basis import Basis, SensorBasis, SnapshotBasis
from koopman_core.series.clock import Clock
from koopman_core.series.coordinates import Coordinates
from koopman_core.series.layout import Layout, Variable
from koopman_core.series.snapshots import IN_MEMORY_ENTRIES, Snapshots
from koopman_core.spectra.pseudospectra import step_factor

VERSION = 2
VERSION_ATTRIBUTE = "koopman_model_version"
CHUNK_ENTRIES = 2**17
FIRST_VERSION: dict[str, Any] = {
    "end": None,
    "blends": False,
    "reason": "a model file of version 1 holds no backtest; fit the model again",
}

# kind: (module in methods, its dynamics class, its model class if it has one). A file only picks a row.
KINDS: dict[str, tuple[str, ...]] = {
    "linear": ("linear", "LinearMap"),
    "mode_sum": ("optdmd", "ModeSum"),
    "dictionary": ("dictionary_dynamics", "DictionaryDynamics"),
    "dictionary-unitary": ("mpedmd", "UnitaryDynamics"),
    "kernel-gram": ("kernel_dynamics", "GramDynamics"),
    "kernel-centers": ("kernel_dynamics", "CenterDynamics"),
    "hankel": ("delay_dynamics", "DelayDynamics"),
    "havok": ("havok", "HavokDynamics", "HavokModel"),
    "convolutional": ("convolutional", "ConvolutionalDynamics", "ConvolutionalModel"),
    "spod": ("spod", "SpectralModes", "SPODModel"),
    "lkis": ("learned.lkis", "LKISDynamics"),
    "deep-koopman": ("learned.deep_koopman", "DeepKoopmanDynamics"),
    "deep-havok": ("learned.deep_havok", "DeepHavokDynamics"),
}


def is_model_file(path: str | Path) -> bool:
    """Whether `path` says that it is a model, of any version."""
    try:
        with _open(Path(path)) as file:
            return VERSION_ATTRIBUTE in file.ncattrs()
    except OSError:
        return False


def save_model(model: Model, path: str | Path) -> None:
    """Write `model`, whole or not at all."""
    kind = model.dynamics.kind
    if kind not in KINDS:
        raise KoopmanError(
            f"a model file cannot hold a model of the kind {kind!r}; it holds {', '.join(KINDS)}"
        )
    groups = {
        "dynamics": model.dynamics.to_arrays(),
        "states": _fields(_ends(model.states, model.dynamics.memory)),
        "residuals": _residuals(model),
        **_findings(model),
        "notes": {"remarks": model.remarks},
        "outlook": _outlook(model),
        "pairs": _pairs(model),
        "clock": asdict(model.frame.clock),
        "layout": _layout_values(model.frame.layout),
    }
    if not Path(path).parent.is_dir():
        raise KoopmanError(f"{path}: there is no folder {Path(path).parent}; create it, or choose another")
    with atomic_path(path) as scratch, _open(scratch, "w") as file:
        file.setncatts({VERSION_ATTRIBUTE: np.int32(VERSION), "kind": kind, "method": model.method})
        for name, values in groups.items():
            write_values(file.createGroup(name), values)
        _write_basis(file.createGroup("basis"), model.frame.basis)


def load_model(path: str | Path) -> Model:
    """Read a model that `save_model` wrote. A very wide one keeps reading its basis from the file."""
    path = Path(path)
    if not path.is_file():
        raise KoopmanError(f"{path}: there is no such file")
    with _reading(path) as file:
        dynamics_class, model_class = _classes(file, path)
        dynamics = dynamics_class.from_arrays(read_values(file["dynamics"]))
        states = States(**read_values(file["states"]))
        layout = _read_layout(read_values(file["layout"]))
        frame = Frame(_read_basis(file["basis"], path), Clock(**read_values(file["clock"])), layout)
        residuals = partial(_stored, read_values(file["residuals"]))
        remarks = tuple(read_values(file["notes"])["remarks"])
        is_first_version = "outlook" not in file.groups
        stored = FIRST_VERSION if is_first_version else restored(read_values(file["outlook"]))
        frame = replace(frame, end=stored["end"])
        factor = np.zeros((0, 0)) if is_first_version else read_values(file["pairs"])["factor"]
        outlook = partial(_stored_outlook, stored, frame)
        saved = {name: read_values(file[name]) for name in ("table", "density") if name in file.groups}
        return model_class(
            file.method,
            dynamics,
            states,
            frame,
            residuals,
            outlook,
            remarks,
            stored["blends"],
            factor,
            saved=saved or None,
        )


def _open(path: Path, mode: Any = "r") -> Any:
    # An absolute path is never taken for a URL.
    return netCDF4.Dataset(path.absolute(), mode, auto_complex=True)


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        with _open(path) as file:
            yield file
    except KoopmanError:
        raise
    except (OSError, RuntimeError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise KoopmanError(
            f"{path} is damaged, unreadable or not a model file ({str(error)[:100]}); "
            "copy it again, or make it anew with koopman fit"
        ) from error


def _classes(file: Any, path: Path) -> tuple[Any, type[Model]]:
    if VERSION_ATTRIBUTE not in file.ncattrs():
        raise KoopmanError(f"{path} is not a model file; koopman fit makes one from data")
    version = int(file.getncattr(VERSION_ATTRIBUTE))
    if version > VERSION:
        raise KoopmanError(
            f"{path} is a version {version} model file, newer than this release reads (version {VERSION}); "
            "upgrade koopman-core"
        )
    if file.kind not in KINDS:
        raise KoopmanError(f"{path} holds a model of the unknown kind {file.kind!r}; upgrade koopman-core")
    module, *names = KINDS[file.kind]
    classes = [getattr(import_module(f"koopman_core.methods.{module}"), name) for name in names]
    return classes[0], classes[1] if len(classes) > 1 else Model


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _ends(states: States, memory: int) -> States:
    """The first and last snapshots, and the first and last windows from which the dynamics can start."""
    starts = states.window_starts(memory)
    windows = np.concatenate([starts[:1], starts[-1:]])[:, None] + np.arange(memory)
    return states.subset(np.union1d(windows, [0, len(states) - 1]))


def _residuals(model: Model) -> dict[str, Any]:
    """They need the whole record, so they are computed now. A model that has none keeps the reason."""
    try:
        return {"values": model.residuals[np.argsort(model.order)]}
    except KoopmanError as error:
        return {"reason": str(error)}


def _findings(model: Model) -> dict[str, dict[str, Any]]:
    """The verdicts and the density need the whole record too."""
    found: dict[str, dict[str, Any]] = {"table": {}, "density": {}}
    with suppress(KoopmanError):
        found["table"] = model.verdicts
    with suppress(KoopmanError):
        found["density"] = {str(name): column.to_numpy() for name, column in model.density().items()}
    return found


def _outlook(model: Model) -> dict[str, Any]:
    """The backtest needs the whole record too. A wide record's basis is the model's, and is stored once."""
    parts: dict[str, Any] = {"end": model.frame.end, "blends": model.blends}
    try:
        outlook = model.outlook
    except KoopmanError as error:
        return flattened(parts | {"reason": str(error)})
    coordinates = outlook.coordinates
    basis = coordinates.basis if isinstance(coordinates.basis, SensorBasis) else None
    parts |= {"forecaster": outlook.forecaster, "amounts": outlook.amounts}
    return flattened(parts | {"data": coordinates.data, "scaling": coordinates.scaling, "basis": basis})


def _stored_outlook(stored: dict[str, Any], frame: Frame) -> Outlook:
    if "reason" in stored:
        unavailable(stored["reason"])
    coordinates = Coordinates(stored["data"], stored["scaling"], stored["basis"] or frame.basis, frame.layout)
    return Outlook(stored["forecaster"], coordinates, stored["amounts"])


def _pairs(model: Model) -> dict[str, Any]:
    has_pairs = isinstance(model.dynamics, OperatorDynamics) and (
        model.step_factor is None or model.step_factor.size
    )
    return {"factor": step_factor(model) if has_pairs else np.zeros((0, 0))}


def _stored(residuals: dict[str, Any]) -> np.ndarray:
    if "reason" in residuals:
        unavailable(residuals["reason"])
    return residuals["values"]


def _layout_values(layout: Layout) -> dict[str, Any]:
    """A user's names are text in the document, since NetCDF does not allow every name."""
    coords = layout.static.coords.variables
    return _fields(layout) | {
        "variables": [_fields(variable) for variable in layout.variables],
        "static": {
            "attrs": layout.static.attrs,
            "coords": [(name, coord.dims, coord.attrs) for name, coord in coords.items()],
        },
        **{f"coordinate{index}": coord.values for index, coord in enumerate(coords.values())},
    }


def _read_layout(values: dict[str, Any]) -> Layout:
    coords = {
        name: (dims, values.pop(f"coordinate{index}"), attrs)
        for index, (name, dims, attrs) in enumerate(values["static"]["coords"])
    }
    values["static"] = xr.Dataset(None, coords, values["static"]["attrs"])
    for entry in values["variables"]:
        entry.update({key: tuple(value) for key, value in entry.items() if isinstance(value, list)})
    values["variables"] = tuple(Variable(**entry) for entry in values["variables"])
    return Layout(**values)


def _write_basis(group: Any, basis: Basis) -> None:
    if isinstance(basis, SensorBasis):
        write_values(group, _fields(basis))
        return
    matrix, weights, dtype = basis.snapshots, basis.weights, np.dtype(basis.snapshots.dtype)
    stored_as = dtype
    if weights is None or 2 * len(weights) < matrix.shape[0]:
        # A few directions take less room than the snapshots. In single precision they would lose digits.
        stored_as = np.result_type(dtype, float)
        if weights is not None:
            matrix, weights = basis.lift(np.eye(len(weights))), None
    write_values(group, {"factors": basis.factors, "weights": weights, "dtype": dtype.name})
    rows, sensors = matrix.shape
    stored = create_array(
        group, "matrix", matrix.shape, stored_as, (rows, int(np.clip(CHUNK_ENTRIES // rows, 1, sensors)))
    )
    for columns, block in matrix.map(lambda block, columns: (columns, block), "Saving"):
        stored[:, columns] = block


def _read_basis(group: Any, path: Path) -> Basis:
    values = read_values(group, skip="matrix")
    if "matrix" not in group.variables:
        return SensorBasis(**values)
    shape, dtype = group["matrix"].shape, np.dtype(values.pop("dtype"))
    read = partial(_read_columns, path.absolute(), _stamp(path))
    if np.prod(shape) > IN_MEMORY_ENTRIES:
        return SnapshotBasis(Snapshots(shape, dtype, read), **values)
    held = read(slice(None))
    return SnapshotBasis(replace(Snapshots.of(held), dtype=dtype), **values)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _read_columns(path: Path, stamp: tuple[int, int], columns: slice) -> np.ndarray:
    with _reading(path) as file:
        if _stamp(path) != stamp:
            raise KoopmanError(f"{path} has changed since the model was loaded from it; load it again")
        stored = file["basis/matrix"]
        stored.set_auto_maskandscale(False)
        return stored[:, columns]
