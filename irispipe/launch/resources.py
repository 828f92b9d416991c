"""What a launcher holds for the length of a run, and the orders that share it out."""

import contextlib
import os
import secrets

from irispipe import system
from irispipe.edges.arena import arena_bytes
from irispipe.edges.link import Shared
from irispipe.launch.orders import Crossing, Orders
from irispipe.measure.board import Board, Layout
from irispipe.planning.placement import fingerprint
from irispipe.planning.plan import EdgePlan, Plan
from irispipe.runtime.lifecycle import Setup


class Resources:
    def __init__(self, plan: Plan, host: str | None) -> None:
        self._plan, self._host = plan, host
        self._token = secrets.token_hex(16)
        self._shared: dict[int, Shared] = {}
        layout = Layout.of(plan)
        self._counters = system.create_counters(layout.size_bytes())
        self.board = Board(layout, system.map_counters(self._counters, layout.size_bytes()))

    def write_orders(self, setup: Setup, crossings: dict[int, Crossing]) -> dict[str, Orders]:
        """Return the orders for each process of this host, by its name."""
        plan = self._plan
        for edge in plan.edges:
            sender, receiver = plan.nodes[edge.sender], plan.nodes[edge.receiver]
            if sender.host == receiver.host == self._host and sender.process != receiver.process:
                self._share_memory(edge)
        here = [node for node in plan.nodes.values() if node.host == self._host]
        orders = {}
        for process in dict.fromkeys(node.process for node in here):
            nodes = [node for node in here if node.process == process]
            names = {node.name for node in nodes}
            edges = {e.index: e for e in plan.edges if e.sender in names or e.receiver in names}
            orders[process] = Orders(
                nodes,
                list(edges.values()),
                self.board.layout,
                self._counters,
                setup,
                self._token,
                fingerprint(plan),
                {index: fds for index, fds in self._shared.items() if index in edges},
                {index: end for index, end in crossings.items() if index in edges},
                [index for index, edge in edges.items() if plan.nodes[edge.sender].restart],
            )
        return orders

    def _share_memory(self, edge: EdgePlan) -> None:
        with contextlib.suppress(OSError):  # Everything then goes through the socket.
            if (fd := system.create_memory(arena_bytes(edge.capacity_bytes))) is not None:
                self._shared[edge.index] = Shared(fd, system.create_doorbell())

    def close(self) -> None:
        for handle in (self._counters, *(fd for fds in self._shared.values() for fd in fds)):
            if isinstance(handle, int):
                os.close(handle)
