"""The look of every plot, and the drawing that plots share."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray

from irispipe.report.page import data_uri
from irispipe.report.units import format_number
from irispipe.report.wording import shorten, shorten_apart

Floats = NDArray[np.float64]
Curve = tuple[Floats, Floats]

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"]
"""After Okabe and Ito's palette, which colour-blind readers can tell apart."""
WIDTH = 5.4
"""In inches. Two such plots fit side by side on a desk, and one can still be read on a phone."""
_LEGEND_LETTERS = 74
_DASHES = ["-", "--", ":", "-."]
# Curves often coincide, as the throughputs of a chain do. Different dashes let each one show.
_CURVE_DASHES = ["-", (0, (5, 2)), (0, (1, 1.5)), (0, (5, 2, 1, 2)), (0, (2, 3)), (0, (8, 3)), ":"]
_STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.hashsalt": "irispipe",  # The same numbers give the same bytes.
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
}


@dataclass
class SvgPlot:
    """A finished plot, as the macro `plot` of `parts.html` takes it."""

    title: str
    caption: str
    image: str
    csv: str
    """The file with the plot's numbers, relative to the page."""


@contextmanager
def plotting(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches, ignoring the user's own matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure(figsize=(width, height), layout="constrained")


@contextmanager
def plotting_curves(names: Sequence[str], height: float = 2.0) -> Iterator[tuple[Figure, Axes]]:
    """Yield axes of this height, with room below for the legend that `draw_curves` adds.

    Fixed margins are quick to draw, and line the axes up from one plot to the next.
    """
    rows = -(-min(len(names), len(COLOURS) + 1) // _legend_columns(names))
    below = 0.55 + 0.19 * rows
    whole = below + height + 0.1
    with plotting(WIDTH, whole) as figure:
        figure.set_layout_engine("none")
        yield figure, figure.add_axes((0.135, below / whole, 0.84, height / whole))


def _legend_columns(names: Sequence[str]) -> int:
    return max(_LEGEND_LETTERS // (max(len(shorten(name)) for name in names) + 8), 1)


def line_style(index: int) -> dict[str, Any]:
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def label_log_axis(axis: Axis) -> None:
    """Put plain numbers on a logarithmic axis, after plotting. The default labels need mathtext."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
    axis.set_minor_formatter(NullFormatter())


def to_svg(figure: Figure, title: str, caption: str, csv: str) -> SvgPlot:
    """Draw the figure as SVG. Call it inside `plotting`."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return SvgPlot(title, caption, data_uri(file.getvalue(), "image/svg+xml"), csv)


def draw_curves(axes: Axes, curves: Mapping[str, Curve], **style: Any) -> dict[str, str]:
    """Draw the highest curves in colour with a legend, and the rest in grey. Return the colours."""
    highest = sorted(curves, key=lambda name: -np.nanmean(curves[name][1]))[: len(COLOURS)]
    colours = dict(zip((name for name in curves if name in highest), COLOURS, strict=False))
    lines, labels = [], list(shorten_apart(colours).values())
    for (name, colour), dashes in zip(colours.items(), _CURVE_DASHES, strict=False):
        lines += axes.plot(*curves[name], color=colour, linestyle=dashes, **style)
    if others := [curve for name, curve in curves.items() if name not in colours]:
        for curve in others:
            grey = axes.plot(*curve, color="#c4c4c4", linewidth=0.8, zorder=1.5, **style)
        lines += grey
        labels.append(f"{len(others)} more")
    where = {"bbox_to_anchor": (0.55, 0), "bbox_transform": axes.figure.transSubfigure}
    columns = _legend_columns(list(curves))
    axes.legend(lines, labels, loc="lower center", ncols=columns, borderaxespad=0, **where)
    return colours
