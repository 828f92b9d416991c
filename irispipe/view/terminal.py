"""The progress bar, and the live table above it."""

import time
from typing import Self

import trio
from rich.console import Console, Group
from rich.live import Live as Screen
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from irispipe.launch.monitor import RunMonitor
from irispipe.report.units import format_number, format_share, format_us
from irispipe.report.wording import edge_names, route, shorten
from irispipe.view.reading import Reading, take_reading

PERIOD_S = 1.0
CORE_SHARE = 0.004
"""A table that would take more of a core than this is redrawn less often."""
RankedRows = list[tuple[tuple[float, ...], list[str]]]
"""The cells of each row, after a key that is higher the more the row needs attention."""


class Terminal:
    def __init__(self, console: Console, first_text: str) -> None:
        text = TextColumn("{task.description}", markup=False)
        columns = BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), text
        self._bar = Progress(*columns, console=console)
        self._task = self._bar.add_task(first_text, total=None)
        self._screen = Screen(
            self._bar, console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        self._screen.start(refresh=True)
        self._screen.console.show_cursor()  # Ctrl-Z would leave the shell without one.
        return self

    def __exit__(self, *_: object) -> None:
        self._screen.stop()

    async def watch(self, monitor: RunMonitor) -> None:
        await monitor.began.wait()
        await trio.sleep(PERIOD_S / 4)
        reading = None
        while True:
            start_s = time.thread_time()
            reading = take_reading(monitor, reading)
            cost_s = time.thread_time() - start_s
            # Draw on a thread, so that a terminal that has stopped reading holds up nothing else.
            cost_s += await trio.to_thread.run_sync(self._draw, reading, abandon_on_cancel=True)
            await trio.sleep(max(PERIOD_S, cost_s / CORE_SHARE))

    def _draw(self, reading: Reading) -> float:
        """Redraw the table and the bar, and return the processor time that this took."""
        start_s = time.thread_time()
        edges, share = reading.summary["edges"], reading.share_done
        text = f"{sum(edge['delivered'] for edge in edges):,} packets"
        if dropped := sum(edge["dropped"] for edge in edges):
            text += f", {dropped:,} dropped"
        self._bar.update(self._task, description=text, completed=share, total=share and 1.0)
        lines = table_lines(reading, self._screen.console.height - 2)
        table = Text("\n".join(lines), no_wrap=True, overflow="ellipsis")
        self._screen.update(Group(table, self._bar), refresh=self._screen.is_started)
        return time.thread_time() - start_s


def table_lines(reading: Reading, height: int) -> list[str]:
    """Return a line for each edge and path. If they don't fit, keep those in most trouble.

    The lines are plain text, since rich's own tables take several times longer to lay out.
    """
    summary, load = reading.summary, reading.load
    edges: RankedRows = []
    for index, name in enumerate(edge_names(summary)):
        edge, depth = summary["edges"][index], reading.depths[index]
        busy, blocked = load.busy[edge["to"]], load.blocked[edge["from"]]
        queue = f"{depth:,}/{edge['capacity']:,}" if edge["capacity"] else f"{depth:,}"
        cells = [name, format_number(load.rates_hz[index]), queue, f"{edge['dropped']:,}"]
        cells += [format_share(blocked), format_share(busy)]
        edges.append(((edge["dropped"], round(busy or 0, 1), depth), cells))
    paths: RankedRows = []
    for path, now_us in zip(summary["paths"], reading.latencies_us, strict=True):
        times = [now_us, *(path["latency_us"][key] for key in ("p50", "p99", "max"))]
        missed = "-" if path["deadline_us"] is None else f"{path['deadline_misses']:,}"
        paths.append(((times[2] or 0,), [route(path), *map(format_us, times), missed]))
    room = max(height - 4, 2)
    for_paths = min(len(paths), max(room // 3, room - len(edges), 1))
    headings = ["Edge", "Packets/s", "Queue", "Dropped", "Blocked", "Busy"]
    rows = [headings, *_worst(edges, room - for_paths), [""]]
    rows += [["Path", "Mean now", "p50", "p99", "Max", "Missed"], *_worst(paths, for_paths), [""]]
    width = min(max(len(row[0]) for row in rows), 28)
    return [
        shorten(name, width).ljust(width) + "".join(f" {cell:>9}" for cell in cells)
        for name, *cells in rows
    ]


def _worst(rows: RankedRows, room: int) -> list[list[str]]:
    if len(rows) <= room:
        return [cells for _, cells in rows]
    kept = sorted(range(len(rows)), key=lambda index: rows[index][0], reverse=True)[: room - 1]
    return [*(rows[index][1] for index in sorted(kept)), [f"and {len(rows) - len(kept)} more"]]
