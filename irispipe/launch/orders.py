"""What a launcher tells one process to run."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from irispipe.edges.channel import Curve
from irispipe.edges.link import Shared
from irispipe.measure.board import Layout
from irispipe.measure.paths import Route
from irispipe.planning.plan import EdgePlan, NodePlan
from irispipe.runtime.lifecycle import Setup

Message: TypeAlias = dict[str, Any]
"""A control message. Its `kind` says which other keys it has."""


@dataclass
class Crossing:
    """This end of an edge to or from another host."""

    address: str
    curve: Curve
    other_host: int


@dataclass
class Orders:
    nodes: list[NodePlan]
    edges: list[EdgePlan]
    """All that touch those nodes."""
    layout: Layout
    counters: int | str
    setup: Setup
    token: str
    """Admits this run's processes to each other's sockets."""
    fingerprint: str
    shared: dict[int, Shared] = field(default_factory=dict)
    crossings: dict[int, Crossing] = field(default_factory=dict)
    restartable_edges: list[int] = field(default_factory=list)

    def descriptors(self) -> list[int]:
        handles = [self.counters, *(fd for shared in self.shared.values() for fd in shared)]
        return [handle for handle in handles if isinstance(handle, int)]

    def to_message(self) -> Message:
        return vars(self) | {
            "nodes": [vars(node) | {"restart": None, "service": None} for node in self.nodes],
            "edges": [vars(edge) for edge in self.edges],
            "layout": vars(self.layout),
            "setup": vars(self.setup),
            "crossings": {
                index: vars(end) | {"curve": vars(end.curve)}
                for index, end in self.crossings.items()
            },
        }

    @classmethod
    def from_message(cls, message: Message) -> Self:
        layout = message["layout"]
        rebuilt: Message = {
            "nodes": [NodePlan(**node) for node in message["nodes"]],
            "edges": [EdgePlan(**edge) for edge in message["edges"]],
            "shared": {index: Shared(*fds) for index, fds in message["shared"].items()},
            "layout": Layout(**layout | {"routes": [Route(*route) for route in layout["routes"]]}),
            "setup": Setup(**message["setup"]),
            "crossings": {
                index: Crossing(**end | {"curve": Curve(**end["curve"])})
                for index, end in message["crossings"].items()
            },
        }
        return cls(**message | rebuilt)
