"""The `aer.arbiter` node."""

from dataclasses import replace

import numpy as np

from irispipe import Node, Packet, SameAs, Yields, freeze, setting
from irispipe_nodes.aer.bus import Bus
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.iris.firings import Firings


class Arbiter(Node):
    """An address-event bus for IRIS firings or DVS events: first come, first served.

    Each event leaves stamped with the time at which it has crossed the bus.
    """

    inputs = {"events": Firings | Events}
    outputs = {"events": SameAs("events")}

    rate_hz: float = setting(20e6, "Events that the bus carries per second.", ge=1, le=1e12)

    def start(self) -> None:
        self._bus = Bus(self.rate_hz)
        self._bus.carry(freeze(np.empty(0, np.int64)))

    def on_packet(self, packet: Packet[Firings | Events]) -> Yields:
        events = packet.payload
        if isinstance(events, Firings):
            yield replace(events, t_ns=self._bus.carry(events.t_ns))
        else:
            yield replace(events, t=self._bus.carry(events.t, tick_ns=1000))

    def on_gap(self, port: str) -> None:
        self.warn("events were lost before the bus, so its load and waiting times read low")

    def close(self) -> None:
        if hasattr(self, "_bus"):
            self.results.update(self._bus.report())
        if unordered := self.results.get("unordered"):
            self.warn(
                f"{unordered:,} events were older than one before them. They were served in "
                "their turn, and their waiting time counts from their own timestamps."
            )
