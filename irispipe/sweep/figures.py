"""A run's summary as one flat row of named figures."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

Figures = dict[str, Any]
NS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_LATENCIES = ("p50", "p99", "max")


def unit_ns(figure: str) -> int | None:
    """Return the unit of a figure whose name says that it is a time."""
    stem, _, unit = figure.rpartition("_")
    return NS_PER_UNIT.get(unit) if stem and not stem.endswith("per") else None


def time_unit(largest_ns: float) -> tuple[str, int]:
    """Return the unit in which a time reads best, and its length."""
    fitting = [(name, ns) for name, ns in NS_PER_UNIT.items() if ns <= max(largest_ns, 1)]
    return fitting[-1][0].replace("u", "µ"), fitting[-1][1]


def runtime_figures(summary: dict[str, Any]) -> Figures:
    """The whole run's figures come first. Each is that of the worst path or edge, or a total."""
    edges, paths, wall_s = summary["edges"], summary["paths"], summary["wall_s"]
    figures: Figures = {"wall_s": wall_s}
    for name in _LATENCIES:
        known = (path["latency_us"][name] for path in paths)
        figures[f"latency_{name}_us"] = max((us for us in known if us is not None), default=None)
    figures["loss"] = max(map(_loss, edges), default=0.0)
    figures |= {key: sum(edge[key] for edge in edges) for key in ("dropped", "lost")}
    for path in paths:
        row = _latencies(path) | {"packets": path["packets"]}
        row["rate_hz"] = path["packets"] / wall_s if wall_s else None
        if path.get("deadline_us") is not None:
            row["deadline_misses"] = path["deadline_misses"]
        figures |= dict(_flatten(f"path.{path['from']}.{path['to']}", row))
    pairs = Counter((edge["from"], edge["to"]) for edge in edges)
    for edge in edges:
        port = f".{edge['from_port']}" if pairs[edge["from"], edge["to"]] > 1 else ""
        counts = ("sent", "delivered", "dropped", "lost", "merged", "max_depth")
        row = {key: edge[key] for key in counts} | {"loss": _loss(edge)} | _latencies(edge)
        figures |= dict(_flatten(f"edge.{edge['from']}{port}.{edge['to']}", row))
    for name, node in summary["nodes"].items():
        figures |= {f"node.{name}.{key}": node[key] for key in ("busy_s", "blocked_s")}
    return figures


def node_results(summary: dict[str, Any], varied: list[str]) -> Figures:
    """Name each `node.result`. One that shares its name with a varied setting gains `.result`."""
    return {
        f"{key}.result" if key in varied else key: value
        for name, node in summary["nodes"].items()
        for key, value in _flatten(name, node["results"])
    }


def _loss(edge: dict[str, Any]) -> float:
    return float((edge["dropped"] + edge["lost"]) / max(edge["sent"], 1))


def _latencies(row: dict[str, Any]) -> Figures:
    return {f"{name}_us": row["latency_us"][name] for name in ("mean", *_LATENCIES)}


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Lists are left to the run's own summary."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}", inner)
    elif not isinstance(value, list):
        yield name, value
