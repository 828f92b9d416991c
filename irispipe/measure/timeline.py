"""Counters over time, in a bounded number of rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from irispipe.measure import board as words
from irispipe.measure.board import Board
from irispipe.plan import Plan

FORMAT_VERSION = 1
MOST_ROWS = 1000


class Timeline:
    """When it is full, every second row goes and the interval doubles. Counts are cumulative."""

    def __init__(self, plan: Plan, interval_ns: int) -> None:
        self.interval_ns = interval_ns
        self._plan = plan
        self._rows: list[dict[str, Any]] = []

    def sample(
        self, board: Board, t_ns: int, now_ns: int, processes: Mapping[str, Mapping[str, Any]]
    ) -> None:
        """Add a row for `t_ns` after the start, which the board's clock calls `now_ns`."""
        if len(self._rows) == MOST_ROWS:
            del self._rows[1::2]
            self.interval_ns *= 2
        edges = []
        for sender, receiver, times in zip(
            board.senders, board.receivers, board.edge_times, strict=True
        ):
            gone = receiver[words.DELIVERED], sender[words.DROPPED]
            edges.append((sender[words.SENT], *gone, *times.totals()))
        nodes = [(node[words.BUSY_NS], words.blocked_ns(node, now_ns)) for node in board.nodes]
        usage = {name: (it["cpu_s"], it["memory_bytes"]) for name, it in processes.items()}
        self._rows.append({"t": t_ns, "edges": edges, "nodes": nodes, "processes": usage})

    def describe(self) -> dict[str, Any]:
        rows, plan = self._rows, self._plan
        names = dict.fromkeys(name for row in rows for name in row["processes"])
        return {
            "format_version": FORMAT_VERSION,
            "t_s": [row["t"] / 1e9 for row in rows],
            "edges": [_edge([row["edges"][edge.index] for row in rows]) for edge in plan.edges],
            "nodes": {
                name: {
                    key: [row["nodes"][node.index][column] / 1e9 for row in rows]
                    for column, key in enumerate(("busy_s", "blocked_s"))
                }
                for name, node in plan.nodes.items()
            },
            "processes": {
                name: {
                    key: [row["processes"].get(name, (0, 0))[column] for row in rows]
                    for column, key in enumerate(("cpu_s", "memory_bytes"))
                }
                for name in names
            },
        }


def _edge(rows: list[tuple[int, ...]]) -> dict[str, Any]:
    totals = [(0, 0), *(row[3:] for row in rows)]
    return {
        "sent": [row[0] for row in rows],
        "delivered": [row[1] for row in rows],
        "dropped": [row[2] for row in rows],
        "depth": [max(row[0] - row[1] - row[2], 0) for row in rows],
        "latency_mean_us": [
            round((b[1] - a[1]) / (b[0] - a[0]) / 1000, 3) if b[0] > a[0] else None
            for a, b in pairwise(totals)
        ],
    }
