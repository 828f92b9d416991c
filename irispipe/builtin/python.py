"""The nodes through which a Python program feeds a graph and gets its results."""

from typing import Any

from irispipe.node import Facts, NamedBy, Node, Source
from irispipe.packet import Packet, Yields
from irispipe.payload import Payload


class Feed(Source):
    """Sends a list of payloads. The scalar fields of the first are the stream's facts."""

    outputs = {"out": NamedBy("payload")}
    stays_with_caller = True
    payload: Any
    payloads: Any

    def check(self, upstream: Any) -> Facts:
        first = self.payloads[0]
        scalars = (field.name for field in first.payload_fields if field.kind in (int, float, str))
        return {name: getattr(first, name) for name in scalars}

    def generate(self) -> Yields:
        for count, payload in enumerate(self.payloads, 1):
            yield payload
            self.share_done = count / len(self.payloads)


class Collect(Node):
    """Appends each payload to a list."""

    inputs = {"in": Payload}
    stays_with_caller = True
    into: Any

    def on_packet(self, packet: Packet[Payload]) -> None:
        self.into.append(packet.payload)


class Callback(Node):
    """Calls a function with each packet."""

    inputs = {"in": Payload}
    stays_with_caller = True
    blocking = True
    function: Any

    def on_packet(self, packet: Packet[Payload]) -> None:
        self.function(packet)
