"""What a node's work descends from, and the end of that descent at a last node."""

from collections.abc import Mapping
from dataclasses import dataclass

from irispipe.measure.paths import PathTimes
from irispipe.packet import Trail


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
    busy_before_ns: int


class OpenPaths:
    """Holds back a last node's packets, one per edge, while their progress may bring more work."""

    def __init__(self, paths: Mapping[int, PathTimes]) -> None:
        self._paths = paths
        self._open: dict[int, tuple[Cause, int, int]] = {}

    def open(self, cause: Cause, ended_ns: int, busy_ns: int) -> None:
        self.close(cause.edge)
        self._open[cause.edge] = cause, ended_ns, busy_ns

    def extend(self, cause: Cause, ended_ns: int, busy_ns: int) -> None:
        """Count work on progress as work on the packet that brought it, if one did."""
        if cause.edge in self._open and self._open[cause.edge][0] is cause:
            self._open[cause.edge] = cause, ended_ns, busy_ns
        self.close(cause.edge)

    def close(self, edge: int) -> None:
        if edge in self._open:
            cause, ended_ns, busy_ns = self._open.pop(edge)
            if path := self._paths.get(cause.source):
                path.record(cause, edge, ended_ns, busy_ns - cause.busy_before_ns)
