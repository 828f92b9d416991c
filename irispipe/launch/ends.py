"""Builds one process's ends of its edges: joined directly, or to a link to another process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import trio
import zmq

from irispipe import system
from irispipe.edges.channel import SILENCE_MS, Channel, allow_many_sockets
from irispipe.edges.flow import DirectLink, Inlet, Outlet
from irispipe.edges.keys import Gate
from irispipe.edges.link import Link, ReceivingLink, SendingLink
from irispipe.errors import InputError
from irispipe.launch.orders import Orders
from irispipe.measure.board import Board
from irispipe.planning.plan import EdgePlan
from irispipe.runtime.failure import Failure, failure_of

CONNECT_S = 20
PATIENT_MS = 3_600_000


class Ends:
    def __init__(self, orders: Orders, board: Board, fail: Callable[[Failure], None]) -> None:
        self.edges = orders.edges
        self.inlets: list[Inlet] = []
        self.outlets: list[Outlet] = []
        self.links: list[Link] = []
        self.direct_links: list[DirectLink] = []
        self.addresses: dict[int, str] = {}
        """Where the incoming links listen, by edge."""
        self._orders, self._board, self._fail = orders, board, fail
        self._linked: list[EdgePlan] = []
        self._context: zmq.Context[Any] = zmq.Context()
        allow_many_sockets(self._context)
        self._gate = Gate(self._context) if orders.crossings else None

    def build(self, nursery: trio.Nursery, after_input: Callable[[], None]) -> None:
        here, board = {node.name for node in self._orders.nodes}, self._board
        for edge in self.edges:
            outlet = Outlet(edge, board.senders[edge.index])
            inlet = Inlet(edge, board.receivers[edge.index], board.edge_times[edge.index])
            if edge.sender in here:
                self.outlets.append(outlet)
            if edge.receiver in here:
                self.inlets.append(inlet)
            if edge.sender in here and edge.receiver in here:
                self.direct_links.append(DirectLink(outlet, inlet))
            else:
                link = self._link(edge, outlet if edge.sender in here else inlet)
                nursery.start_soon(link.serve, after_input)
        if self._gate:
            nursery.start_soon(self._gate.serve)

    def _link(self, edge: EdgePlan, end: Outlet | Inlet) -> Link:
        orders, listens = self._orders, isinstance(end, Inlet)
        crossing, shared = orders.crossings.get(edge.index), orders.shared.get(edge.index)
        terms = {"deployment": orders.fingerprint if crossing else orders.token, "edge": edge.name}
        # Only the sender times out: the receiver hears nothing while one large message comes in.
        silence_ms = (PATIENT_MS if listens else SILENCE_MS) if crossing else None
        curve = crossing.curve if crossing else None
        channel = Channel(self._context, terms, listens=listens, curve=curve, silence_ms=silence_ms)
        channel.replaceable = edge.index in orders.restartable_edges
        fail = partial(self._break, edge)
        link: Link
        if isinstance(end, Outlet):
            link = SendingLink(channel, fail, end, shared)
            link.on_merge_failed = lambda error: self._fail(failure_of(error, [edge.sender]))
        else:
            offset = self._board.clock_offsets[crossing.other_host] if crossing else (0,)
            link = ReceivingLink(channel, fail, end, shared, offset)
        self.links.append(link)
        self._linked.append(edge)
        if listens:
            address = crossing.address if crossing else system.local_address()
            self.addresses[edge.index] = channel.listen(address)
        return link

    def _break(self, edge: EdgePlan, reason: str) -> None:
        nodes = [edge.sender, edge.receiver]
        self._fail(Failure(f"edge {edge.name}: {reason}", nodes, symptom=True))

    async def connect(self, addresses: dict[int, str]) -> None:
        """Dial the outgoing links, and return once every link has been greeted."""
        for edge, link in zip(self._linked, self.links, strict=True):
            if isinstance(link, SendingLink):
                crossing = self._orders.crossings.get(edge.index)
                link.channel.dial(crossing.address if crossing else addresses[edge.index])
                link.channel.poll()
        for edge, link in zip(self._linked, self.links, strict=True):
            crossing = self._orders.crossings.get(edge.index)
            with trio.move_on_after(CONNECT_S if crossing else float("inf")):
                await link.channel.opened.wait()
            if crossing and not link.channel.opened.is_set():
                raise InputError(f"no link for {edge.name}. Is {crossing.address} let through?")

    def close(self) -> None:
        for link in self.links:
            link.close()
        if self._gate:
            self._gate.close()
        self._context.term()
