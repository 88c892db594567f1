"""What `--plot` draws for a user's own record. Arrays are (time, sensor), for a sample of the sensors."""

from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from koopman_core.plots.style import BLACK, BLUE, GREY, SEQUENTIAL, VERMILION, new_figure, plain_text

TRACES, FEWEST_FOR_IMAGE, MOST_POINTS = 3, 8, 4000
BAND = 1.96


def liveliest(values: np.ndarray) -> np.ndarray:
    """The sensors to draw: the one that varies most in each third of those that are not missing."""
    live = np.flatnonzero(np.isfinite(values).any(axis=0))
    spread = np.nanstd(values[:, live], axis=0)
    parts = np.array_split(np.arange(len(live)), min(TRACES, len(live))) if len(live) else []
    return np.array([live[part[spread[part].argmax()]] for part in parts] or [0])


def reconstruction_figure(
    times: np.ndarray,
    time_label: str,
    values: np.ndarray,
    std: np.ndarray,
    filled: np.ndarray,
    labels: list[str],
) -> Figure:
    """The record, the fill and its 95% band; above them, for a field, the record before and after."""
    shown, images = liveliest(values), 2 * (values.shape[1] >= FEWEST_FOR_IMAGE)
    figure, axes = _panels(images + len(shown), times, time_label)
    observed = np.where(filled, np.nan, values)
    if images:
        stride = -(-len(times) // MOST_POINTS)
        live = np.isfinite(values).any(axis=0)
        for panel, field, title in zip(axes, (observed, values), ("Record", "Reconstruction"), strict=False):
            image = panel.pcolormesh(
                times[::stride], np.arange(live.sum()), field[::stride, live].T,
                cmap=SEQUENTIAL, vmin=np.nanmin(values), vmax=np.nanmax(values), shading="nearest",
                rasterized=True,
            )  # fmt: skip
            panel.set(ylabel="sensor", yticks=[])
            panel.set_title(title, loc="left", fontsize="medium")
        figure.colorbar(image, ax=axes[:2], label="value", pad=0.01)
    # Beyond a few thousand times a trace is a smear, so it shows the stretch with most filled values.
    counts = np.concatenate([[0], np.cumsum(filled.any(axis=1))])
    start = int(np.argmax(counts[MOST_POINTS:] - counts[:-MOST_POINTS])) if len(times) > MOST_POINTS else 0
    rows = slice(start, start + MOST_POINTS)
    for panel, sensor in zip(axes[images:], shown, strict=True):
        line, margin, gaps = values[rows, sensor], BAND * std[rows, sensor], filled[rows, sensor]
        size = 4 if len(line) < 300 else 1.5
        panel.fill_between(
            times[rows], line - margin, line + margin, color=VERMILION, alpha=0.25, lw=0, label="95% band"
        )
        panel.plot(times[rows], line, color=GREY, lw=0.6)
        panel.plot(times[rows][~gaps], line[~gaps], ".", color=BLACK, ms=size, label="observed")
        panel.plot(times[rows][gaps], line[gaps], ".", color=VERMILION, ms=size, label="filled")
        panel.set_title(plain_text(labels[sensor]), loc="left", fontsize="medium")
        if len(times) <= MOST_POINTS:
            panel.set_xlim(times[0], times[-1])
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    return figure


def forecast_figure(
    past_times: np.ndarray,
    past: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    std: np.ndarray,
    time_label: str,
    labels: list[str],
) -> Figure:
    """The end of the record, and the forecast with its 95% band, a panel for each column."""
    figure, axes = _panels(len(labels), times, time_label)
    for sensor, panel in enumerate(axes):
        panel.plot(past_times, past[:, sensor], ".", color=BLACK, ms=3, label="record")
        panel.plot(
            times, values[:, sensor], ".-" if len(times) < 300 else "-", color=BLUE, ms=3, label="forecast"
        )
        if std.any():
            low, high = (values[:, sensor] + sign * BAND * std[:, sensor] for sign in (-1, 1))
            panel.fill_between(times, low, high, color=BLUE, alpha=0.2, lw=0, label="95% band")
        panel.set_title(plain_text(labels[sensor]), loc="left", fontsize="medium")
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    return figure


def _panels(count: int, times: np.ndarray, time_label: str) -> tuple[Figure, Any]:
    figure, axes = new_figure(count, 1, size=(10, 1.8 * count + 0.9), squeeze=False)
    if times.dtype.kind == "M":
        for panel in axes[:, 0]:
            panel.xaxis_date()
            panel.xaxis.set_major_formatter(ConciseDateFormatter(panel.xaxis.get_major_locator()))
    axes[-1, 0].set_xlabel(plain_text(time_label))
    return figure, axes[:, 0]
