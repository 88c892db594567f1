"""The look that all figures share. The colours are Okabe and Ito's colour-blind safe set."""

from typing import Any

from matplotlib.figure import Figure

BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#777777", "#000000"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY, BLACK)
KERNEL_COLORS = {"laplacian": BLUE, "gaussian": VERMILION}
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them, without pyplot's global state."""
    figure = Figure(figsize=size or (4.0 * columns + 1, 3.0 * rows + 0.4), dpi=130, layout="constrained")
    axes = figure.subplots(rows, columns, **subplots)
    for panel in figure.axes:
        panel.set_prop_cycle(color=PALETTE)
    return figure, axes


def plain_text(label: object) -> str:
    """A user's name as a label that matplotlib does not read as mathematics."""
    return str(label).replace("$", r"\$")
