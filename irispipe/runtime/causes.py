"""Tracks which input caused each output, for latency, and which inputs a node still holds."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from irispipe.measure.paths import PathTimes
from irispipe.packet import Packet, Timing, Trail


@dataclass(slots=True)
class Cause:
    """The input that a hook's outputs descend from, less its payload."""

    t_ns: int
    origin_ns: int
    source: int
    trail: Trail
    edge: int
    sent_ns: int
    transit_ns: int
    timing: Timing
    busy_before_ns: int


@dataclass(slots=True)
class DeferredMark:
    """Progress or a gap that must not overtake a packet that the node holds."""

    t_ns: int
    cause: Cause
    gap: bool
    life: int


class HeldPackets:
    """The packets that a node has called `hold` on, and the marks that came after them."""

    def __init__(self) -> None:
        self.queue: deque[Packet[Any] | DeferredMark] = deque()

    def defer(self, mark: DeferredMark) -> None:
        """Queue a mark. A run of progress is joined under its oldest cause, as on an edge."""
        last = self.queue[-1]
        if isinstance(last, DeferredMark) and not (last.gap or mark.gap):
            last.t_ns = mark.t_ns
        else:
            self.queue.append(mark)

    def free_marks(self, before: Packet[Any] | None = None) -> Iterator[DeferredMark]:
        """Take out the marks that no held packet is ahead of, stopping at the packet `before`."""
        queue = self.queue
        while queue and queue[0] is not before:
            if isinstance(head := queue[0], DeferredMark):
                yield head
            elif head.held:
                return
            queue.popleft()

    def release_all(self) -> int:
        """Return how many packets were still held."""
        held = [item for item in self.queue if isinstance(item, Packet) and item.held]
        for packet in held:
            packet.release()
        return len(held)


class OpenPaths:
    """Holds back the end of a packet's path while the last node may still work on that packet.

    That is so while the progress that follows the packet may bring more work, and while the node
    holds the packet.
    """

    def __init__(self, paths: Mapping[int, PathTimes]) -> None:
        self._paths = paths
        self._open: dict[int, tuple[Cause, int, int]] = {}
        self._held: list[tuple[Packet[Any], int]] = []

    def open(self, cause: Cause, ended_ns: int, busy_ns: int) -> None:
        self.close(cause.edge)
        self._open[cause.edge] = cause, ended_ns, busy_ns

    def extend(self, edge: int, cause: Cause | None, ended_ns: int, busy_ns: int) -> None:
        """Count work on progress as work on `cause`, the packet that brought it, if one did."""
        if cause and edge in self._open:
            self._open[edge] = cause, ended_ns, busy_ns
        self.close(edge)

    def close(self, edge: int) -> None:
        if edge in self._open:
            cause, ended_ns, busy_ns = self._open.pop(edge)
            if path := self._paths.get(cause.source):
                path.record(cause, ended_ns, busy_ns - cause.busy_before_ns)

    def hold(self, packet: Packet[Any], compute_ns: int) -> None:
        if packet.source in self._paths:
            self._held.append((packet, compute_ns))

    def close_released(self, ended_ns: int) -> None:
        still_held = []
        for packet, compute_ns in self._held:
            if packet.held:
                still_held.append((packet, compute_ns))
            else:
                self._paths[packet.source].record(packet, ended_ns, compute_ns)
        self._held = still_held
