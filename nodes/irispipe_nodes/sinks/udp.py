"""`sink.udp`: results for a controller that can't wait, or events as a live feed."""

import socket
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pydantic_core
from numpy.typing import NDArray

from irispipe import Facts, InputError, Node, Packet, Payload, columns_of, setting
from irispipe_nodes.dvs.events import Events

MAX_DATAGRAM_BYTES = 65_507
EVENTS_PER_DATAGRAM = 112
"""They fill one Ethernet frame, so no datagram is sent in fragments."""


class UdpSink(Node):
    """Sends each packet as one JSON datagram: `seq`, `t_ns`, and the columns of `sink.csv`.

    UDP never waits and never confirms. The receiver sees loss as a jump in `seq`. NaN and
    infinity, which JSON lacks, are sent as null. With `format = "faery"` it sends events as a
    live feed, which `dvs.udp` receives.
    """

    inputs = {"in": Payload}
    port: int = setting(..., "The receiver's UDP port.", ge=1, le=65535)
    address: str = setting("127.0.0.1", "The receiver's IPv4 address or name.")
    format: Literal["json", "faery"] = setting("json", "`faery` is for events: t64_x16_y16_on8.")

    _socket: socket.socket | None = None

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.format == "faery" and not issubclass(kind := self.context.types["in"], Events):
            raise InputError(f"it is for Events, not {kind.__name__}. Remove it.", setting="format")
        return super().check(upstream)

    def start(self) -> None:
        try:
            self._receiver = (socket.gethostbyname(self.address), self.port)
        except (OSError, UnicodeError) as error:
            raise InputError(f"can't resolve {self.address!r}: {error}") from None
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self.results["datagrams"] = 0

    def on_packet(self, packet: Packet[Any]) -> None:
        assert self._socket
        for datagram in _faery(packet.payload) if self.format == "faery" else [_json(packet)]:
            self._socket.sendto(datagram, self._receiver)
            self.results["datagrams"] += 1

    def on_gap(self, port: str) -> None:
        self.warn("Data was lost upstream, and the receiver may not be able to tell.")

    def close(self) -> None:
        if self._socket:
            self._socket.close()


def _faery(events: Events) -> list[bytes]:
    records, count = events.to_structured(), EVENTS_PER_DATAGRAM
    return [records[start : start + count].tobytes() for start in range(0, len(records), count)]


def _json(packet: Packet[Payload]) -> bytes:
    datagram = to_json({"seq": packet.seq, "t_ns": packet.t_ns, **columns_of(packet.payload)})
    if len(datagram) > MAX_DATAGRAM_BYTES:
        raise InputError(
            f"{len(datagram):,} bytes of JSON don't fit a datagram of {MAX_DATAGRAM_BYTES:,}. "
            'Send events with format = "faery", and other bulk data through zmq.sink.'
        )
    return datagram


def to_json(record: dict[str, Any]) -> bytes:
    return pydantic_core.to_json(record, bytes_mode="hex", inf_nan_mode="null", fallback=_plain)


def _plain(value: np.generic | NDArray[Any]) -> Any:
    return value.tolist()
