"""What the names of columns and arrays, and their order, say about them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

FLAG_WORDS = {"flag", "flags", "flg", "qc", "qcflag", "qa", "qf", "qn", "quality", "status", "code", "cd"}
IDENTIFIER_WORDS = {"id", "uid", "serial", "wmo", "wban", "stn", "usaf"}
COUNTER_NAMES = {
    "record",
    "rec",
    "recno",
    "row",
    "seq",
    "sequence",
    "scan",
    "counter",
    "unnamed 0",
    "index level 0",
}
# These also name measurements, as in "station 3" or "sunspot number".
LABEL_WORDS = {"station", "site", "sensor", "device", "logger", "no", "nr", "num", "number", "sn"}
STATE_WORDS = {"valid", "validity", "err", "error", "alarm", "mode", "state"}  # if they take few values
FEWEST_COUNTED, MOST_STATES = 20, 8


def is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return values.dtype.kind in "iuf" and len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


def leaf(name: str) -> str:
    return name.rpartition("/")[2]


def parent(name: str) -> str:
    return name.rpartition("/")[0]


def words(name: str) -> list[str]:
    """Those of `siteNo`, `TA_F_QC` or `Hour (UTC)`, in lower case and without the unit."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[(\[].*", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def names_flag(name: str) -> bool:
    return not FLAG_WORDS.isdisjoint(words(name))


def is_label(name: str, values: np.ndarray) -> bool:
    """Whether these numbers identify, count or flag the rows, and so measure nothing."""
    values = values[~np.isnan(values)]
    if not values.size or values.dtype.kind == "c" or (values % 1).any():
        return not values.size and names_flag(name)
    parts, steps = words(name), np.diff(values.astype(float))
    is_identifier = not IDENTIFIER_WORDS.isdisjoint(parts) and not parts[-1].isdecimal()  # unlike "stn 12"
    if names_flag(name) or is_identifier or " ".join(parts) in COUNTER_NAMES:
        # QC and ID are also places, whose counts take many values in no order.
        return len(name) > 2 or len(np.unique(values)) <= max(10, len(values) / 4) or bool(steps.min() >= 0)
    if STATE_WORDS & {*parts[-1:]} and len(np.unique(values)) <= MOST_STATES:
        return True
    if not steps.any():
        return not LABEL_WORDS.isdisjoint(parts)
    if (steps > 0).all() and LABEL_WORDS & {*parts[-1:]}:
        return True
    steps *= np.sign(np.median(steps))
    return len(values) >= FEWEST_COUNTED and (steps == 1).mean() > 0.6 and (steps < 1).mean() < 0.05


def measures(name: str, variable: xr.Variable) -> bool:
    """Whether a variable may be a measurement, by its type, its attributes and its name."""
    marks = {
        "flag_values",
        "flag_masks",
        "flag_meanings",
        "cf_role",
        "sample_dimension",
        "instance_dimension",
    }
    if variable.dtype.kind not in "fciu" or variable.attrs.keys() & marks or not variable.size:
        return False
    if name.endswith(("_bnds", "_bounds")) or " since " in str(variable.attrs.get("units")):
        return False
    if variable.ndim == 1:
        return not is_label(leaf(name), variable.values)
    return not (names_flag(leaf(name)) and is_label(leaf(name), corner(variable).ravel()))


def corner(variable: xr.Variable) -> np.ndarray:
    """A part that is cheap to read."""
    return variable[(slice(round(4096 ** (1 / max(variable.ndim, 1)))),) * variable.ndim].values


def earlier_results(variables: Mapping[Any, xr.Variable]) -> set[str]:
    """The NAME_std and NAME_filled of an earlier run. A user's own are not 0 wherever nothing was filled."""
    found = set()
    for name, filled in variables.items():
        main = re.fullmatch(r"(.*)_filled(_\d+)?", name)
        if main and main[1] in variables and filled.dtype == bool:
            for other, std in variables.items():
                alike = re.fullmatch(re.escape(main[1]) + r"_std(_\d+)?", other) and std.shape == filled.shape
                if alike and std.dtype.kind == "f" and not (corner(std)[~corner(filled)] > 0).any():
                    found |= {name, other}
    return found


def companions(result: xr.Dataset) -> dict[str, tuple[str, str]]:
    """For the standard deviations and flags of a result: what each describes, and its suffix."""
    stated = {str(name): variable.encoding.get("describes") for name, variable in result.variables.items()}
    found = {name: role for name, role in stated.items() if role and role[0] in result}
    for name in earlier_results(result.variables) - found.keys():  # arithmetic on a result loses its encoding
        role = re.split(r"(_std|_filled)(?:_\d+)?$", name)
        if (role[0], role[1]) not in found.values():
            found[name] = role[0], role[1]
    return found


def listing(names: Iterable[object], most: int = 30) -> str:
    shown = [" ".join(str(name).split()) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more if shown else "none"
