"""What was filled, with what, and the error to expect of each variable in its own units."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from koopman_core.selection.report import BLEND, Report
from koopman_core.series.layout import BARE_NAME, Layout, Variable

FEW_COLUMNS = 12  # so many are named one by one, even without labels; a summary lists no more


def _column_labels(variable: Variable, layout: Layout) -> Sequence[object] | None:
    """For a table, whose columns are each a quantity of their own. A field is one quantity."""
    if len(variable.space_dims) != 1 or variable.space_shape == (1,) and variable.name != BARE_NAME:
        return None
    labels = layout.static.coords.get(variable.space_dims[0])
    if labels is not None and (labels.dtype.kind in "OUS" or labels.size <= FEW_COLUMNS):
        return list(labels.values)
    return range(variable.space_shape[0]) if variable.space_shape[0] <= FEW_COLUMNS else None


def quantities(layout: Layout) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """The number of each sensor's quantity, and the quantities' names and units."""
    numbers = np.empty(layout.sensors, np.int32)
    names: list[tuple[str, str]] = []
    for variable in layout.variables:
        labels, unit = _column_labels(variable, layout), str(variable.attrs.get("units", ""))
        numbers[variable.columns] = len(names) + (0 if labels is None else np.arange(len(labels)))
        for label in [None] if labels is None else labels:
            is_clear = isinstance(label, str) and len(layout.variables) == 1
            names.append(
                (
                    variable.name
                    if label is None
                    else str(label)
                    if is_clear
                    else f"{variable.name}[{label}]",
                    unit,
                )
            )
    return numbers, names


def expected_errors(reports: Sequence[Report], layout: Layout, estimator: str) -> pd.Series:
    """Each quantity's root mean square error over the wanted values, by its name; NaN if none was tested."""
    (numbers, names), parts = quantities(layout), []
    for report in reports:
        if estimator in report.rms:
            rms = report.rms[estimator]
            kept = np.isfinite(rms) & (report.wanted > 0)
            parts.append([numbers[report.columns][kept], rms[kept], report.wanted[kept]])
    owner, rms, counts = (np.concatenate(part) for part in zip(*parts, [np.zeros(0, int)] * 3, strict=True))
    largest = np.full(len(names), 1e-300)
    np.maximum.at(largest, owner, rms)
    totals = np.bincount(owner, counts, len(names))
    squares = np.bincount(owner, counts * (rms / largest[owner]) ** 2, len(names))
    return pd.Series(
        largest * np.sqrt(squares / np.where(totals, totals, np.nan)), [name for name, _ in names]
    )


def describe(reports: Sequence[Report], layout: Layout) -> list[str]:
    sentences = []
    for label in dict.fromkeys(report.label for report in reports):
        sentences += _filled([report for report in reports if report.label == label])
    for is_future, baseline in ((False, "linear interpolation"), (True, "repeating the last value")):
        own = [report for report in reports if (report.kind == "future") == is_future]
        ours, theirs = (expected_errors(own, layout, name) for name in (BLEND, "linear"))
        lines = [
            f"{name} {error:.2g}{unit and ' ' + unit} ({other:.2g})"
            for (name, unit), error, other in zip(quantities(layout)[1], ours, theirs, strict=True)
            if np.isfinite(error)
        ]
        if lines:
            more = f"; and {len(lines) - FEW_COLUMNS} more, which `compare` lists" * (
                len(lines) > FEW_COLUMNS
            )
            reach = f" up to {max(report.reach for report in own):,.0f} steps ahead" * is_future
            sentences.append(
                f"Expected error{reach} (and that of {baseline}): {'; '.join(lines[:FEW_COLUMNS])}{more}."
            )
    return sentences


def _filled(reports: list[Report]) -> list[str]:
    """On one kind of gap, in all the blocks of columns that have it."""
    counts = np.array([max(report.wanted.sum(), 1e-9) for report in reports])
    shares: Counter[str] = Counter()
    for report, count in zip(reports, counts / counts.sum(), strict=True):
        shares.update({name: count * share for name, share in report.shares.items()})
    chosen = [(name, share) for name, share in shares.most_common() if share > 0.005]
    mixture = " + ".join(name if len(chosen) == 1 else f"{share:.0%} {name}" for name, share in chosen)
    count, largest = round(counts.sum()), reports[counts.argmax()]
    sentences = [f"Filled {count:,} value{'s' * (count != 1)} {largest.label} with {mixture}."]
    if not largest.errors:
        return [*sentences, "Too little was observed to test that."]
    if len(reports) == 1:
        sentences.append(
            f"On {largest.hidden:,} observed values hidden like them, "
            f"the error was {largest.errors[BLEND]:.2g} of the fluctuation."
        )
    return sentences + ["Found no skill over the mean there."] * (not any(r.has_skill for r in reports))
