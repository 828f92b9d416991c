"""A node's outputs: finds the port for what a hook yields, and fans it out to that port's edges."""

from collections.abc import Mapping, Sequence
from typing import Any

from irispipe.measure import board
from irispipe.node import Node
from irispipe.packet import NO_TIME, Emit, Packet
from irispipe.payload import Payload
from irispipe.runtime.flow import END, Mark, Outlet

MAX_PAYLOAD_BYTES = 2**28


class Outputs:
    def __init__(
        self, node: Node, types: Mapping[str, type[Payload]], outlets: Sequence[Outlet]
    ) -> None:
        self.outlets = outlets
        self.progress_ns = NO_TIME
        self.congested = False
        """Whether the last packet had to wait on some edge."""
        self.carry_progress = any(outlet.edge.carries_progress for outlet in outlets)
        self._node = node
        self._types = types
        self._first_port = {kind: port for port, kind in reversed(list(types.items()))}
        self._by_port = {port: [o for o in outlets if o.edge.output == port] for port in types}

    def route(self, item: Any, inherited_ns: int) -> tuple[str, Payload, int, int]:
        """Return the port, the payload, and its oldest and newest stream time."""
        port = t_ns = None
        if type(item) is Emit:
            item, port, t_ns = item.payload, item.port, item.t_ns
        if port is None:
            port = self._first_port.get(type(item))
        if port is None or self._types.get(port) is not type(item):
            declared = ", ".join(f"{name} ({kind.__name__})" for name, kind in self._types.items())
            raise TypeError(
                f"it yielded {type(item).__name__}{f' on {port!r}' if port else ''}, "
                f"but its outputs are: {declared or 'none'}"
            )
        if item.nbytes > MAX_PAYLOAD_BYTES:
            raise ValueError(
                f"it yielded {item.nbytes:,} bytes; the limit is {MAX_PAYLOAD_BYTES:,}"
            )
        if t_ns is not None:
            return port, item, int(t_ns), int(t_ns)
        if span := item.span_ns():
            return port, item, int(span[0]), int(span[1])
        t_ns = max(inherited_ns, self.progress_ns) if inherited_ns == NO_TIME else inherited_ns
        return port, item, t_ns, t_ns

    def send(
        self,
        port: str,
        payload: Payload,
        first_ns: int,
        t_ns: int,
        origin_ns: int,
        sent_ns: int,
        source: int,
    ) -> None:
        self.congested = False
        if self.progress_ns == END:
            self._node.warn("What it yielded for feedback due after its stream's end was not sent.")
            return
        for outlet in self._by_port[port]:
            edge, counters = outlet.edge, outlet.counters
            due_ns = max(t_ns, self.progress_ns) + edge.delay_ns if edge.delay_ns else t_ns
            if t_ns > first_ns:
                counters[board.SPAN_US] += (t_ns - first_ns + 500) // 1000
            seq = counters[board.SENT]
            outlet.put(Packet(payload, edge.port, seq, due_ns, origin_ns, sent_ns, source))
            if outlet.waiting:
                self.congested = True

    def advance(self, t_ns: int, cause: Packet[Any] | Mark) -> None:
        if t_ns > self.progress_ns:
            self.progress_ns = t_ns
            mark = Mark(t_ns, cause.origin_ns, cause.source)
            for outlet in self.outlets:
                if outlet.edge.carries_progress or t_ns == END:
                    outlet.mark(mark)

    def announce_gap(self, cause: Packet[Any] | Mark) -> None:
        for outlet in self.outlets if self.progress_ns != END else ():
            outlet.mark(Mark(NO_TIME, cause.origin_ns, cause.source, gap=True))

    def blocked(self) -> bool:
        return any(outlet.blocked for outlet in self.outlets)

    def finished(self) -> bool:
        return all(outlet.finished for outlet in self.outlets)
