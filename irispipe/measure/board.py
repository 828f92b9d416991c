"""All counters of a run on one host, in memory that every process shares.

Each word has one writer, and is written as the thing happens, so a killed process takes no count
with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from irispipe.measure.histogram import WORDS, Histogram

LINE = 16
"""Words set aside for each writer, so that two processes never share a cache line."""

BUSY_NS, BLOCKED_NS, BEGAN_NS, ENDED_NS, DONE_PPM, FINISHED = range(6)
"""Words of a node."""
SENT, DROPPED, MERGED, DELIVERED_BYTES, SPAN_US, MOST_WAITING = range(6)
"""Words of an edge's sending end."""
DELIVERED, MOST_QUEUED = range(2)
"""Words of an edge's receiving end."""


@dataclass
class Layout:
    nodes: int
    edges: int
    hosts: int
    paths: Sequence[tuple[int, int]]

    def size_bytes(self) -> int:
        lines = self.nodes + 2 * self.edges + self.hosts
        return 8 * (LINE * lines + (WORDS + LINE) * (self.edges + len(self.paths)))


class Board:
    def __init__(self, layout: Layout, memory: Any = None) -> None:
        self.layout = layout
        self.words = memoryview(memory or bytearray(layout.size_bytes())).cast("q")
        self._used = 0
        self.nodes = [self._take(LINE) for _ in range(layout.nodes)]
        self.senders = [self._take(LINE) for _ in range(layout.edges)]
        self.receivers = [self._take(LINE) for _ in range(layout.edges)]
        self.clock_offsets = [self._take(LINE) for _ in range(layout.hosts)]
        """Word 0 is what to add to that host's clock to get ours."""
        self.edge_latency = [self._histogram() for _ in range(layout.edges)]
        self.path_latency = {path: self._histogram() for path in layout.paths}

    def _take(self, count: int) -> memoryview:
        self._used += count
        return self.words[self._used - count : self._used]

    def _histogram(self) -> Histogram:
        return Histogram(self._take(WORDS + LINE)[:WORDS])
