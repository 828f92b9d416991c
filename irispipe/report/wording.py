"""The names and warnings that the terminal and the pages give for the parts of a summary."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from irispipe.report.units import format_bytes, format_share, format_us

Row = dict[str, Any]
ENDINGS = {"ok": "Finished", "failed": "Failed", "interrupted": "Interrupted"}


class Unset(str):
    """The words for a value that is absent. Two of them never count as a difference."""


def route(row: Row) -> str:
    return f"{row['from']} → {row['to']}"


def edge_names(summary: Row) -> list[str]:
    """Name each edge by its nodes, and by its ports too if two edges join the same nodes."""
    uses = Counter(map(route, summary["edges"]))
    return [
        route(edge)
        if uses[route(edge)] == 1
        else f"{edge['from']}.{edge['from_port']} → {edge['to']}.{edge['to_port']}"
        for edge in summary["edges"]
    ]


def shorten(name: str, longest: int = 36) -> str:
    """Leave out the middle of a name, or of both names in a route."""
    start, arrow, end = name.partition(" → ")
    if arrow and len(name) > longest:
        room = longest - len(arrow)
        start = shorten(start, max(room // 2, room - len(end)))
        return f"{start}{arrow}{shorten(end, room - len(start))}"
    half = longest // 2
    return name if len(name) <= longest else f"{name[: longest - half - 1]}…{name[-half:]}"


def shorten_apart(names: Iterable[str], longest: int = 36) -> dict[str, str]:
    """Shorten each name. Names that would then read alike keep the part where they differ."""
    short = {name: shorten(name, longest) for name in names}
    apart = dict(short)
    for name, text in short.items():
        if len(alike := [other for other in short if short[other] == text]) > 1:
            same = next(n for n in range(len(name) + 1) if len({it[n : n + 1] for it in alike}) > 1)
            rest = "…" + name[max(same - 2, 0) :]
            apart[name] = rest if len(rest) <= longest else f"{rest[: longest - 1]}…"
    return apart


def place(node: Row) -> str:
    return f"{node['host']}/{node['process']}" if node["host"] else str(node["process"])


def with_replicas(text: str, node: Row) -> str:
    return f"{text} ×{len(node['replicas'])}" if node.get("replicas") else text


def settings(node: Row) -> Row:
    """Return a node's settings. One that has no value says what the node does without it."""
    defaults = node.get("defaults", {})  # The first release did not note them.
    shown = {key: Unset("not set") if it is None else it for key, it in node["settings"].items()}
    return shown | {key: Unset(f"not set (default: {text})") for key, text in defaults.items()}


def data_size(edge: Row) -> str:
    """The runtime counts the bytes of arrays and text, but not of single numbers."""
    if edge["delivered"] and not edge["delivered_bytes"]:
        return "numbers only"
    return format_bytes(edge["delivered_bytes"])


def changed_settings(summary: Row) -> list[str]:
    nodes = summary["nodes"].items()
    keys = (f"{name}.{it['setting']}" for name, node in nodes for it in node.get("changes", []))
    return list(dict.fromkeys(keys))


def path_notes(path: Row) -> str:
    notes = ["under saturation"] if path["under_saturation"] else []
    notes += [f"± {format_us(path['clock_error_us'])}"] if path["clock_error_us"] else []
    return ", ".join(notes)


def ages(path: Row, *figures: str) -> list[str]:
    """Format these figures of a path's age, for the newest event and then the oldest, if known."""
    known = path.get("age_us")  # The first release did not measure it.
    if not known or known["newest"]["max"] is None:
        return []
    return [format_us(known[event][name]) for event in ("newest", "oldest") for name in figures]


def failure(error: Row) -> str:
    where = f" on host {error['host']!r}" if error.get("host") else ""
    return f"Failed{where}: {error['message']}"


def ending(summary: Row) -> str:
    how = {"ok": "Finished in", "failed": "Stopped after", "interrupted": "Interrupted after"}
    clock = " of virtual time" if summary["clock"] == "virtual" else ""
    wall_s = summary["wall_s"]
    length = format_us(wall_s * 1e6) if 0 < wall_s < 0.1 else f"{wall_s:.3f} s"
    return f"{how[summary['status']]} {length}{clock}."


def results_in(out: Path) -> str:
    here = Path.cwd()
    return f"Results are in {out.relative_to(here) if out.is_relative_to(here) else out}"


def is_partial(name: str) -> bool:
    return ".partial" in Path(name).suffixes[-2:]


def unwritten_files(node: Row) -> list[str]:
    names: list[str] = node.get("unwritten_files", [])  # The first release did not list them.
    return names


def unfinished_files(summary: Row) -> list[str]:
    """Return a line for the files that are partial, and one for those that a failure prevented."""
    nodes = summary["nodes"].values()
    partial = [name for node in nodes for name in node["files"] if is_partial(name)]
    unwritten = [name for node in nodes for name in unwritten_files(node)]
    lines = []
    if partial:
        lines.append(
            f"Partial, since their nodes did not finish: {', '.join(partial)}. They may hold less "
            "than was delivered to those nodes."
        )
    if unwritten and summary["status"] != "ok":
        lines.append(f"Never written: {', '.join(unwritten)}.")
    return lines


def warnings(summary: Row) -> list[str]:
    lines = unfinished_files(summary)
    for name, node in summary["nodes"].items():
        lines += [f"{name}: {warning}" for warning in node["warnings"]]
        lines += [f"{name} was restarted: {cause}" for cause in node["restarts"]]
    for name, edge in zip(edge_names(summary), summary["edges"], strict=True):
        if edge["merged"]:
            lines.append(f"{name}: {edge['merged']:,} packets were merged into others.")
        if not edge["exact"]:
            lines.append(f"{name}: counts are as last heard from a host that was lost.")
    for path in summary["paths"]:
        if misses := path["deadline_misses"]:
            lines.append(
                f"{route(path)}: {_packets_of(misses, path['packets'])} missed the deadline of "
                f"{format_us(path['deadline_us'])}."
            )
        if (misses := path.get("age_deadline_misses")) and misses["oldest"]:
            lines.append(
                f"{route(path)}: {_packets_of(misses['oldest'], path['packets'])} had an event "
                f"older than the deadline of {format_us(path['age_deadline_us'])}, and in "
                f"{misses['newest']:,} even the newest was."
            )
    return lines


def losses(summary: Row) -> list[str]:
    """Return a line each for dropped packets, lost packets, and the nodes' own loss."""
    lines = []
    for fate in ("dropped", "lost"):
        edges = zip(edge_names(summary), summary["edges"], strict=True)
        hit = sorted((pair for pair in edges if pair[1][fate]), key=lambda pair: -pair[1][fate])
        parts = [f"{_packets_of(edge[fate], edge['sent'])} on {name}" for name, edge in hit[:3]]
        parts += [f"more on {len(hit) - 3} other edges"] if len(hit) > 3 else []
        lines += [f"{fate.capitalize()}: {'; '.join(parts)}."] if parts else []
    lossy = {name: node["loss"] for name, node in summary["nodes"].items() if node.get("loss")}
    if parts := [f"{format_share(share)} in {name}" for name, share in lossy.items()]:
        lines.append(f"Lost inside nodes: {'; '.join(parts)}.")
    return lines


def _packets_of(count: int, whole: int) -> str:
    return f"{count:,} of {whole:,} packets ({format_share(count / max(whole, count))})"
