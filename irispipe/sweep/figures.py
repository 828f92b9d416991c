"""A run's summary as one flat row of named figures."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from irispipe.measure.loss import edge_loss
from irispipe.report.csv_files import flatten
from irispipe.report.units import format_us, format_value
from irispipe.settings import parse_duration

Figures = dict[str, Any]
# In a node's result, `_s` may as well mean "per second", as in `error_deg_s`.
_TIME = re.compile(r".+(?<![._]per)_[num]s|wall_s|(node|edge)\..+_s")
_LATENCIES = ("p50", "p99", "max")


def unit_ns(figure: str) -> int | None:
    """Return the unit of a figure whose name says that it is a time."""
    return parse_duration(f"1{figure.rpartition('_')[2]}") if _TIME.fullmatch(figure) else None


def figure_heading(figure: str) -> str:
    """Leave the unit off a time's name, to stand over values that carry their own."""
    return figure.rpartition("_")[0] if unit_ns(figure) else figure


def format_figure(figure: str, value: Any) -> str:
    unit = isinstance(value, int | float) and unit_ns(figure)
    return format_us(value * unit / 1000) if unit else format_value(value)


def runtime_figures(summary: dict[str, Any]) -> Figures:
    """Return the figures of the whole run (totals, or the worst path's), then its parts'."""
    edges, paths, wall_s = summary["edges"], summary["paths"], summary["wall_s"]
    figures: Figures = {"wall_s": wall_s}
    for name in _LATENCIES:
        figures[f"latency_{name}_us"] = _greatest(path["latency_us"][name] for path in paths)
    for event in ("newest", "oldest"):
        for name in _LATENCIES:
            known = (path["age_us"][event][name] for path in paths)
            figures[f"age_{event}_{name}_us"] = _greatest(known)
    figures["loss"] = summary["loss"]
    figures |= {key: sum(edge[key] for edge in edges) for key in ("dropped", "lost")}
    for path in paths:
        row = _latencies(path) | {"packets": path["packets"], "loss": path["loss"]}
        row["rate_hz"] = path["packets"] / wall_s if wall_s else None
        if path["deadline_us"] is not None:
            row["deadline_misses"] = path["deadline_misses"]
        for event, age in path["age_us"].items():
            row |= {f"age_{event}_{name}_us": age[name] for name in _LATENCIES}
            if path["age_deadline_us"] is not None:
                row[f"age_{event}_deadline_misses"] = path["age_deadline_misses"][event]
        figures |= flatten({f"path.{path['from']}.{path['to']}": row})
    pairs = Counter((edge["from"], edge["to"]) for edge in edges)
    inputs = Counter(edge["to"] for edge in edges)
    for edge in edges:
        port = f".{edge['from_port']}" if pairs[edge["from"], edge["to"]] > 1 else ""
        counts = ("sent", "delivered", "dropped", "lost", "merged", "max_depth")
        waits = ("waited_s", "timeouts") if inputs[edge["to"]] > 1 else ()
        row = {key: edge[key] for key in (*counts, *waits)}
        row |= {"loss": edge_loss(edge)} | _latencies(edge)
        figures |= flatten({f"edge.{edge['from']}{port}.{edge['to']}": row})
    for name, node in summary["nodes"].items():
        figures |= {f"node.{name}.{key}": node[key] for key in ("busy_s", "blocked_s", "loss")}
    return figures


def node_results(summary: dict[str, Any], varied: list[str]) -> Figures:
    """Name each result NODE.RESULT, with `.result` added if a varied setting has that name."""
    results = flatten({name: node["results"] for name, node in summary["nodes"].items()})
    return {
        f"{key}.result" if key in varied else key: value
        for key, value in results.items()
        if not isinstance(value, list | dict)  # Lists and tables stay in the run's summary.
    }


def most_telling_first(results: list[str]) -> list[str]:
    """Order results for a page with little room: each node's first, from the last node back."""
    by_node: dict[str, list[str]] = {}
    for name in results:
        by_node.setdefault(name.partition(".")[0], []).append(name)
    return [name for rank in zip_longest(*reversed(by_node.values())) for name in rank if name]


def _greatest(times_us: Iterable[float | None]) -> float | None:
    return max((us for us in times_us if us is not None), default=None)


def _latencies(row: dict[str, Any]) -> Figures:
    return {f"{name}_us": row["latency_us"][name] for name in ("mean", *_LATENCIES)}
