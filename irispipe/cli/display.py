"""What a run shows in the terminal. It all goes to stderr, which leaves stdout to `--json`."""

from pathlib import Path
from typing import Any, Self

import trio
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from irispipe.runtime.live import Live


def open_console(stderr: bool = True) -> Console:
    """Users' names are never read as markup, and a table sent to a file is never squeezed."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    return console


def make_table(left: list[str], right: list[str] | None = None) -> Table:
    columns = [Column(name, overflow="fold") for name in left]
    columns += [Column(name, justify="right", overflow="fold") for name in right or []]
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )


class ProgressBar:
    def __init__(self) -> None:
        console = open_console()
        self.visible = console.is_terminal
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *(BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), text),
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not self.visible,
        )
        self._task = self._bar.add_task("starting the nodes", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.visible:
            self._bar.stop()

    async def follow(self, live: Live) -> None:
        await live.began.wait()
        while True:
            edges, share = live.summary()["edges"], live.share_done()
            text = f"{sum(edge['delivered'] for edge in edges):,} packets"
            if dropped := sum(edge["dropped"] for edge in edges):
                text += f", {dropped:,} dropped"
            total = 1.0 if share else None
            self._bar.update(
                self._task, description=text, completed=share, total=total, refresh=True
            )
            await trio.sleep(0.5)


def format_us(us: float | None) -> str:
    if us is None:
        return "-"
    value, unit = (
        (us, "µs") if us < 999.5 else (us / 1e3, "ms") if us < 999_500 else (us / 1e6, "s")
    )
    return f"{value:.3g} {unit}" if value < 999 else f"{value:,.0f} {unit}"


def _latencies(row: dict[str, Any]) -> list[str]:
    return [format_us(row["latency_us"][name]) for name in ("p50", "p99", "max")]


def _node_table(summary: dict[str, Any]) -> Table:
    table = make_table(["Node", "Process"], ["Busy", "Blocked"])
    table.add_column("Results", overflow="fold")
    for name, node in summary["nodes"].items():
        results = ", ".join(
            f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value!s:.60}"
            for key, value in node["results"].items()
        )
        process = f"{node['host']}/{node['process']}" if node["host"] else node["process"]
        times = (f"{node[key]:.3f} s" for key in ("busy_s", "blocked_s"))
        table.add_row(name, process, *times, results)
    return table


def _edge_table(summary: dict[str, Any]) -> Table:
    table = make_table(["Edge"], ["Sent", "Dropped", "Lost", "Depth", "p50", "p99", "Max"])
    for edge in summary["edges"]:
        counts = (f"{edge[key]:,}" for key in ("sent", "dropped", "lost", "max_depth"))
        style = "yellow" if edge["dropped"] or edge["lost"] else None
        table.add_row(_route(edge), *counts, *_latencies(edge), style=style)
    return table


def _path_table(summary: dict[str, Any]) -> Table:
    table = make_table(["Path"], ["Packets", "p50", "p99", "Max", "Window"])
    table.add_column("")
    for path in summary["paths"]:
        notes = ["under saturation"] if path["under_saturation"] else []
        notes += [f"± {format_us(path['clock_error_us'])}"] if path["clock_error_us"] else []
        if path["deadline_us"]:
            notes.append(f"{path['deadline_misses']:,} over {format_us(path['deadline_us'])}")
        window = format_us(path["window_us"] or None)
        figures = f"{path['packets']:,}", *_latencies(path), window
        table.add_row(_route(path), *figures, ", ".join(notes))
    return table


def _route(row: dict[str, Any]) -> str:
    return f"{row['from']} → {row['to']}"


def _warnings(summary: dict[str, Any]) -> list[str]:
    lines = []
    for name, node in summary["nodes"].items():
        lines += [f"{name}: {warning}" for warning in node["warnings"]]
        lines += [f"{name} was restarted: {cause}" for cause in node["restarts"]]
    for edge in summary["edges"]:
        if edge["merged"]:
            lines.append(f"{_route(edge)}: {edge['merged']:,} packets were merged into others.")
        if not edge["exact"]:
            lines.append(f"{_route(edge)}: counts are as last heard from a host that was lost.")
    return lines


def print_summary(summary: dict[str, Any], out: Path) -> None:
    console = open_console()
    for table in (_node_table(summary), _edge_table(summary), _path_table(summary)):
        if table.row_count:
            console.print(table)
            console.print()
    console.print(summary["bottleneck"]["sentence"], soft_wrap=True)
    for line in _warnings(summary):
        console.print(line, style="yellow", soft_wrap=True)
    if error := summary["error"]:
        console.print(error["traceback"], end="", soft_wrap=True)
        where = f" on host {error['host']!r}" if error.get("host") else ""
        console.print(f"Failed{where}: {error['message']}", style="bold red", soft_wrap=True)
    ending = {"ok": "Finished in", "failed": "Stopped after", "interrupted": "Interrupted after"}
    clock = " of virtual time" if summary["clock"] == "virtual" else ""
    shown = out.relative_to(Path.cwd()) if out.is_relative_to(Path.cwd()) else out
    text = f"{ending[summary['status']]} {summary['wall_s']:.3f} s{clock}. Results are in {shown}"
    console.print(text, soft_wrap=True)
