"""Figures that set the learned methods beside their linear counterparts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from koopman_core.plots.style import BLACK, BLUE, GREEN, GREY, VERMILION, new_figure

COLORS = (BLUE, VERMILION, GREEN)  # the learned method comes first


@dataclass(frozen=True)
class Comparison:
    """Forecasts of one signal after its training record, with the learned method first."""

    title: str
    leads: np.ndarray
    unit: str
    truth: np.ndarray
    forecasts: Mapping[str, np.ndarray]
    errors: Mapping[str, np.ndarray]  # the largest up to each lead, relative to the fluctuation
    shown: slice  # of the leads, in the panel of values
    threshold: float


def eigenvalue_figure(true: Sequence[float], found: Mapping[str, np.ndarray]) -> Figure:
    figure, axes = new_figure(size=(6.5, 2.4))
    axes.vlines(true, -0.6, len(found) - 0.4, colors=GREY, linestyles="--", linewidths=1, label="exact")
    for row, (values, color) in enumerate(zip(found.values(), COLORS, strict=False)):
        axes.plot(values.real, np.full(len(values), row), "o", color=color)
    axes.set(xlabel="eigenvalue (per step)", ylim=(len(found) - 0.4, -0.6), title="Fixed-point map")
    axes.set_yticks(range(len(found)), list(found))
    axes.legend(loc="lower center", frameon=False)
    return figure


def forecast_figure(comparisons: Sequence[Comparison]) -> Figure:
    figure, axes = new_figure(
        len(comparisons), 2, (10, 3.1 * len(comparisons)), squeeze=False, width_ratios=(3, 2)
    )
    for case, (values, errors) in zip(comparisons, axes, strict=True):
        leads, label = case.leads[case.shown], f"lead ({case.unit})"
        values.plot(leads, case.truth[case.shown], color=BLACK, linewidth=3, alpha=0.3, label="truth")
        for (name, forecast), color, style in zip(
            case.forecasts.items(), COLORS, ("-", "--", ":"), strict=False
        ):
            values.plot(leads, forecast[case.shown], style, color=color, linewidth=1.1, label=name)
            errors.semilogy(case.leads, case.errors[name], style, color=color, linewidth=0.9)
        errors.axhline(case.threshold, color=GREY, linewidth=1)
        middle, reach = (case.truth.max() + case.truth.min()) / 2, np.ptp(case.truth)
        values.set(
            title=case.title, xlabel=label, ylabel="x", ylim=(middle - 0.6 * reach, middle + 0.85 * reach)
        )
        values.legend(loc="upper center", ncols=4, frameon=False, fontsize="small")
        errors.set(xlabel=label, ylabel="largest error so far / fluctuation")
    return figure
