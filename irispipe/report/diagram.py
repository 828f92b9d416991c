"""The boxes and arrows that `diagram.html` draws: a run's graph, with its load."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from irispipe.report.layout import Place, lay_out
from irispipe.report.load import Load
from irispipe.report.stacking import XY, stack
from irispipe.report.units import format_number, format_share, format_us
from irispipe.report.wording import edge_names, place, shorten, shorten_apart, with_replicas

BOX_WIDTH, BOX_HEIGHT, MARGIN = 134, 54, 4
PAGE_WIDTH, PHONE_WIDTH = 1000, 480
NOTABLE_WAIT = 0.05
"""An edge says how long it was awaited if that was over this share of the run."""


@dataclass
class Diagram:
    width: float
    height: float
    boxes: list[dict[str, Any]]
    arrows: list[dict[str, Any]]


def draw_graphs(summary: dict[str, Any], load: Load, depths: Sequence[int]) -> dict[str, Diagram]:
    """Return a diagram for `any` window, or else one for a `wide` and one for a `narrow` window."""
    wide = draw_graph(summary, load, depths)
    if wide.width <= PHONE_WIDTH:
        return {"any": wide}
    narrow = draw_graph(summary, load, depths, downwards=True)
    if narrow.width > PHONE_WIDTH:
        narrow = _draw_stack(summary, load, depths)
    return {"wide": wide, "narrow": narrow}


def draw_graph(
    summary: dict[str, Any], load: Load, depths: Sequence[int], downwards: bool = False
) -> Diagram:
    """Lay the graph out from left to right, or downwards if asked or if that fits a page better."""
    edges = summary["edges"]
    is_feedback = [edge["when_full"] == "feedback" for edge in edges]
    ends = [
        (edge["to"], edge["from"]) if feedback else (edge["from"], edge["to"])
        for edge, feedback in zip(edges, is_feedback, strict=True)
    ]
    # Feedback is laid out as if it ran forwards.
    places, routes = lay_out(list(summary["nodes"]), ends)
    everywhere = [*places.values(), *(step for route in routes for step in route)]
    layers, across = (max(values) for values in zip(*everywhere, strict=True))
    fits = layers * 136 + BOX_WIDTH <= 1.25 * max(PAGE_WIDTH, across * 150 + BOX_WIDTH)
    sideways = fits and not downwards

    def point(at: Place, side: int = 0) -> XY:
        """Return the middle of a place or, with `side`, its box's input (-1) or output (1)."""
        x, y = MARGIN + BOX_WIDTH / 2, MARGIN + BOX_HEIGHT / 2
        if sideways:
            return x + at[0] * 136 + side * BOX_WIDTH / 2, y + at[1] * 68
        return x + at[1] * 150, y + at[0] * 62 + side * BOX_HEIGHT / 2

    curves, labels = [], []
    for (sender, receiver), route, feedback in zip(ends, routes, is_feedback, strict=True):
        start, end = places[sender], places[receiver]
        points = [point(start, 1), *map(point, route), point(end, 1 if end == start else -1)]
        curves.append(_curve(points[::-1] if feedback else points, sideways))
        labels.append(points[1])
    boxes = _boxes(summary, load, {name: point(at) for name, at in places.items()})
    x, y = point((layers, across))
    size = x + BOX_WIDTH / 2 + MARGIN, y + BOX_HEIGHT / 2 + MARGIN
    return Diagram(*size, boxes, _arrows(summary, load, depths, curves, labels))


def _draw_stack(summary: dict[str, Any], load: Load, depths: Sequence[int]) -> Diagram:
    ends = [(edge["from"], edge["to"]) for edge in summary["edges"]]
    middles, corners, labels, size = stack(list(summary["nodes"]), ends, (BOX_WIDTH, BOX_HEIGHT))
    lines = ["M" + " L".join(f"{x:.0f},{y:.0f}" for x, y in points) for points in corners]
    arrows = _arrows(summary, load, depths, lines, labels)
    return Diagram(*size, _boxes(summary, load, middles), arrows)


def _boxes(summary: dict[str, Any], load: Load, middles: dict[str, XY]) -> list[dict[str, Any]]:
    short = shorten_apart(middles, 16)
    shorter = shorten_apart(middles, 12)  # These leave room for the number of replicas.
    short |= {name: shorter[name] for name in middles if summary["nodes"][name].get("replicas")}
    return [_box(summary, load, name, short[name], middle) for name, middle in middles.items()]


def _arrows(
    summary: dict[str, Any], load: Load, depths: Sequence[int], curves: list[str], labels: list[XY]
) -> list[dict[str, Any]]:
    return [
        _arrow(summary["edges"][index], load.rates_hz[index], depths[index], summary["wall_s"])
        | {"name": name, "curve": curves[index], "x": labels[index][0], "y": labels[index][1]}
        for index, name in enumerate(edge_names(summary))
    ]


def _box(summary: dict[str, Any], load: Load, name: str, label: str, middle: XY) -> dict[str, Any]:
    node, busy, blocked = summary["nodes"][name], load.busy[name], load.blocked[name]
    kind = node["type"].rpartition(":")[2] + (f" on {node['host']}" if node["host"] else "")
    has_failed = bool(summary["error"]) and name in summary["error"]["nodes"]
    text = f"{format_share(busy)} busy" if busy is not None else ""
    loss = f"{format_share(node['loss'])} loss" if node.get("loss") else ""
    fault = "failed" if has_failed else loss
    return {
        "name": with_replicas(label, node),
        "about": f"{name}: {node['type']}, in process {place(node)}",
        "type": shorten(kind, 20),
        "text": text + ", " * bool(text and fault),
        "fault": fault,
        "has_failed": has_failed,
        "busy": busy or 0,
        "blocked": min(blocked or 0, 1 - (busy or 0)),
        "is_bottleneck": name == summary["bottleneck"]["node"],
        "x": middle[0] - BOX_WIDTH / 2,
        "y": middle[1] - BOX_HEIGHT / 2,
    }


def _arrow(
    edge: dict[str, Any], rate_hz: float | None, depth: int, wall_s: float
) -> dict[str, Any]:
    capacity = edge["capacity"]
    lines = [f"{format_number(rate_hz)} /s"] if rate_hz is not None else []
    lines.append(f"queue {depth:,}/{capacity:,}" if capacity else "feedback")
    if edge["dropped"]:
        lines.append(f"{format_share(edge['dropped'] / max(edge['sent'], 1))} dropped")
    if edge["lost"]:
        lines.append(f"{edge['lost']:,} lost")
    if edge.get("waited_s", 0) > NOTABLE_WAIT * wall_s or edge.get("timeouts"):
        lines.append(f"awaited {format_us(edge['waited_s'] * 1e6)}")
    state = "full" if capacity and depth >= capacity else "free"
    state = "losing" if edge["dropped"] or edge["lost"] else state
    return {"lines": lines, "state": state, "feedback": not capacity}


def _curve(points: list[XY], sideways: bool) -> str:
    """Return an SVG path of smooth curves through the points."""
    path = f"M{points[0][0]:.0f},{points[0][1]:.0f}"
    for (x0, y0), (x1, y1) in pairwise(points):
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        controls = (x, y0, x, y1) if sideways else (x0, y, x1, y)
        path += " C" + ",".join(f"{value:.0f}" for value in (*controls, x1, y1))
    return path
