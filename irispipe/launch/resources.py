"""The shared memory that a launcher holds for a run, and each process's configuration."""

import contextlib
import os
import secrets
from dataclasses import replace

from irispipe import system
from irispipe.edges.arena import arena_bytes
from irispipe.launch.messages import RemoteEdge, WorkerConfig
from irispipe.measure.counters import CounterLayout, CounterTable
from irispipe.planning.placement import fingerprint
from irispipe.planning.plan import EdgePlan, Plan
from irispipe.runtime.lifecycle import NodeSetup


class SharedResources:
    def __init__(self, plan: Plan, host: str | None) -> None:
        self._plan, self._host = plan, host
        self._token = secrets.token_hex(16)
        self._memory: dict[int, int] = {}
        layout = CounterLayout.of(plan)
        self._counters = system.create_counters(layout.size_bytes())
        self.table = CounterTable(layout, system.map_counters(self._counters, layout.size_bytes()))

    def configure(self, setup: NodeSetup, remote: dict[int, RemoteEdge]) -> dict[str, WorkerConfig]:
        """Return the configuration of each process of this host, by its name."""
        plan = self._plan
        for edge in plan.edges:
            sender, receiver = plan.nodes[edge.sender], plan.nodes[edge.receiver]
            if sender.host == receiver.host == self._host and sender.process != receiver.process:
                self._share_memory(edge)
        here = [node for node in plan.nodes.values() if node.host == self._host]
        configs = {}
        for process in dict.fromkeys(node.process for node in here):
            # Restarts are the launcher's business, and service times are for virtual time.
            nodes = [
                replace(it, restart=None, service=None) for it in here if it.process == process
            ]
            names = {node.name for node in nodes}
            edges = {e.index: e for e in plan.edges if e.sender in names or e.receiver in names}
            configs[process] = WorkerConfig(
                nodes,
                list(edges.values()),
                self.table.layout,
                self._counters,
                setup,
                self._token,
                fingerprint(plan),
                {index: fd for index, fd in self._memory.items() if index in edges},
                {index: end for index, end in remote.items() if index in edges},
                [index for index, edge in edges.items() if plan.nodes[edge.sender].restart],
            )
        return configs

    def _share_memory(self, edge: EdgePlan) -> None:
        with contextlib.suppress(OSError):  # Everything then goes through the socket.
            if (fd := system.create_memory(arena_bytes(edge.capacity_bytes))) is not None:
                self._memory[edge.index] = fd

    def close(self) -> None:
        for handle in (self._counters, *self._memory.values()):
            if isinstance(handle, int):
                os.close(handle)
