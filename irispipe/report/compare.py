"""Tables with a column for each run."""

from collections.abc import Callable
from typing import Any

from irispipe.report.csv_files import flatten
from irispipe.report.runs import StoredRun
from irispipe.report.wording import Unset, edge_names, place, route, settings

Row = dict[str, Any]
EDGE_KEYS = (
    *("from_port", "to_port", "when_full", "capacity", "capacity_bytes"),
    *("delay_us", "busy_poll_us", "max_wait_us"),
)


def differences(runs: list[StoredRun]) -> list[list[Any]]:
    """Return the options, settings, edge keys, placements, versions and so on that differ."""

    def differs(cells: list[Any]) -> bool:
        first, *others = (None if isinstance(cell, Unset) else cell for cell in cells)
        return any(value != first for value in others)

    return [row for row in _side_by_side(runs, _conditions) if differs(row[1:])]


def results(runs: list[StoredRun]) -> list[list[Any]]:
    return _side_by_side(
        runs, lambda summary: {name: node["results"] for name, node in summary["nodes"].items()}
    )


def _conditions(summary: Row) -> Row:
    nodes = {
        name: {"type": node["type"], "process": place(node)} | settings(node)
        for name, node in summary["nodes"].items()
    }
    edges = {
        name: {key: edge.get(key) for key in EDGE_KEYS}
        for name, edge in zip(edge_names(summary), summary["edges"], strict=True)
    }
    paths = {
        f"{route(path)}.{key}": path.get(key)
        for path in summary["paths"]
        for key in ("deadline_us", "age_deadline_us")
    }
    # These are in brackets, since a node or a setting may have any of these names.
    rest = {f"({key})": summary[key] for key in ("clock", "status", "machine", "versions")}
    rest |= {f"({key})": value for key, value in run_options(summary).items()}
    for name, node in summary["nodes"].items():
        for change in node.get("changes", []):
            key = f"{name}.{change['setting']}"
            rest.setdefault(f"{key} (changed to)", []).append(change["value"])
            rest.setdefault(f"{key} (changed at, µs)", []).append(change["t_us"])
    return nodes | edges | paths | rest


def run_options(summary: Row) -> Row:
    """Return the options of the command that bear on a run's figures, under their names there."""
    if not (options := summary.get("options")):  # The first release did not note them.
        return dict.fromkeys(("--duration", "--trace", "--view"), Unset("not recorded"))
    seconds = options["duration_s"]
    flags = {f"--{name}": "yes" if options[name] else Unset("no") for name in ("trace", "view")}
    return {"--duration": Unset("not set") if seconds is None else f"{seconds:.9g} s"} | flags


def _side_by_side(runs: list[StoredRun], pick: Callable[[Row], Row]) -> list[list[Any]]:
    tables = [flatten(pick(run.summary)) for run in runs]
    keys = dict.fromkeys(key for table in tables for key in table if table[key] != {})
    return [[key, *(table.get(key) for table in tables)] for key in keys]
