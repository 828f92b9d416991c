"""Counters over time, in a bounded number of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe.measure.counters import BUSY_NS, DELIVERED, DROPPED, SENT, CounterTable, blocked_ns
from irispipe.planning.plan import Plan

FORMAT_VERSION = 1
MOST_ROWS = 1000


class Timeline:
    """When it is full, every second row goes and the interval doubles. Counts are cumulative."""

    def __init__(self, plan: Plan, paths: int, interval_ns: int) -> None:
        self.interval_ns = interval_ns
        self._plan, self._rows = plan, 0
        nodes = () if plan.virtual else plan.all_nodes().values()
        self._places = list(dict.fromkeys(node.place for node in nodes))
        # Filled now, so that memory doesn't creep up as the rows are used.
        self._times = np.full(MOST_ROWS, 0.0)
        self._edges = np.full((MOST_ROWS, len(plan.edges), 5), 0.0)
        self._paths = np.full((MOST_ROWS, paths, 2), 0.0)
        self._nodes = np.full((MOST_ROWS, len(plan.nodes), 2), 0.0)
        self._usage = np.full((MOST_ROWS, len(self._places), 2), 0.0)

    def sample(
        self,
        table: CounterTable,
        t_ns: int,
        now_ns: int,
        processes: Mapping[str, Mapping[str, Any]],
        idle: bool = False,
    ) -> None:
        """Add a row for `t_ns` after the start, which the table's clock calls `now_ns`.

        `idle` says that no node has run since the last row, so the counts needn't be read again.
        """
        last = self._rows - 1
        if self._rows == MOST_ROWS:
            self._rows, self.interval_ns = MOST_ROWS // 2, self.interval_ns * 2
            for rows in (self._times, self._edges, self._paths, self._nodes, self._usage):
                rows[: self._rows] = rows[::2]
        row = self._rows
        self._rows += 1
        self._times[row] = t_ns / 1e9
        if idle:
            self._edges[row], self._paths[row] = self._edges[last], self._paths[last]
        else:
            self._count_packets(table, row)
        nodes = table.nodes[: len(self._plan.nodes)]
        self._nodes[row] = [(it[BUSY_NS], blocked_ns(it, now_ns)) for it in nodes]
        for index, place in enumerate(self._places):
            figures = processes.get(place, {})
            self._usage[row, index] = figures.get("cpu_s", 0), figures.get("memory_bytes", 0)

    def _count_packets(self, table: CounterTable, row: int) -> None:
        for index in range(len(self._plan.edges)):
            sender, receiver = table.senders[index], table.receivers[index]
            gone = receiver[DELIVERED], sender[DROPPED]
            self._edges[row, index] = sender[SENT], *gone, *table.edge_times[index].totals()
        for index, times in enumerate(table.path_times):
            self._paths[row, index] = times.totals()

    def describe(self) -> dict[str, Any]:
        edges, paths, nodes, usage = (
            rows[: self._rows].transpose(1, 2, 0)
            for rows in (self._edges, self._paths, self._nodes, self._usage)
        )
        return {
            "format_version": FORMAT_VERSION,
            "t_s": self._times[: self._rows].tolist(),
            "edges": [_edge(*columns) for columns in edges],
            "paths": [
                {
                    "packets": count.astype(np.int64).tolist(),
                    "latency_mean_us": _means_us(count, ns),
                }
                for count, ns in paths
            ],
            "nodes": {
                name: {"busy_s": busy.tolist(), "blocked_s": blocked.tolist()}
                for name, (busy, blocked) in zip(self._plan.nodes, nodes / 1e9, strict=True)
            },
            "processes": {
                place: {"cpu_s": cpu.tolist(), "memory_bytes": memory.astype(np.int64).tolist()}
                for place, (cpu, memory) in zip(self._places, usage, strict=True)
            },
        }


def _edge(*columns: NDArray[np.float64]) -> dict[str, Any]:
    sent, delivered, dropped, timed = (column.astype(np.int64) for column in columns[:4])
    return {
        "sent": sent.tolist(),
        "delivered": delivered.tolist(),
        "dropped": dropped.tolist(),
        "depth": np.maximum(sent - delivered - dropped, 0).tolist(),
        "timed": timed.tolist(),
        "latency_mean_us": _means_us(*columns[3:]),
    }


def _means_us(counts: NDArray[np.float64], totals_ns: NDArray[np.float64]) -> list[float | None]:
    """Return the mean since the row before, from a running count and sum."""
    steps = (np.diff(column, prepend=0).tolist() for column in (counts, totals_ns))
    return [round(ns / n / 1000, 3) if n > 0 else None for n, ns in zip(*steps, strict=True)]
