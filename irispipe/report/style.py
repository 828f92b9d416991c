"""The look of every plot.

with plotting() as figure:
    figure.subplots().plot(...)
    plot = finish(figure, "Title", "What it shows.", "numbers.csv")
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from irispipe.report.page import data_uri
from irispipe.report.units import format_number

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"]
"""After Okabe and Ito's palette, which colour-blind readers can tell apart."""
_DASHES = ["-", "--", ":", "-."]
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
class Plot:
    """What the macro `plot` of `parts.html` shows."""

    title: str
    caption: str
    image: str
    csv: str
    """The file with its numbers, relative to the page."""


@contextmanager
def plotting(width: float = 8.0, height: float = 3.0) -> Iterator[Figure]:
    """Give a figure of this many inches, whatever the user's own matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure(figsize=(width, height), layout="constrained")


def line_style(index: int) -> dict[str, Any]:
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def label_log_axis(axis: Axis) -> None:
    """Put plain numbers on a logarithmic axis, after plotting. Its own labels need mathtext."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
    axis.set_minor_formatter(NullFormatter())


def finish(figure: Figure, title: str, caption: str, csv: str) -> Plot:
    """Draw the figure as SVG. Call it inside `plotting`."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(title, caption, data_uri(file.getvalue(), "image/svg+xml"), csv)
