"""A source, a delay and a sink that do no real work, for studying the runtime itself."""

import itertools
import time
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from irispipe import (
    Duration,
    Emit,
    Facts,
    Input,
    InputError,
    Node,
    Packet,
    Payload,
    SameAs,
    Source,
    Yields,
    freeze,
    setting,
)

SLEEP_ERROR_NS = 150_000


class Blob(Payload):
    """Bytes that mean nothing, and their packet's number."""

    index: int
    data: NDArray[np.uint8]


class LoadSource(Source):
    """Sends packets of one size, at a steady rate or as fast as possible."""

    outputs = {"out": Blob}
    hold_ns = 0
    size_bytes: int = setting(64, "Size of each packet's array.", ge=0, le=2**28)
    count: int | None = setting(None, "Number of packets; endless without it.", ge=0)
    rate_hz: float | None = setting(None, "Packets a second; unpaced without it.", gt=1e-6)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.speed != "max" and not self.rate_hz:
            raise InputError("there is no rate to scale. Set rate_hz.", setting="speed")
        return {}

    def pace(self) -> float | None:
        return (super().pace() or 1.0) if self.rate_hz else None

    def start(self) -> None:
        self._data = freeze(np.ones(self.size_bytes, np.uint8))

    def generate(self) -> Yields:
        for index in itertools.count() if self.count is None else range(self.count):
            blob = Blob(index, self._data)
            yield Emit(blob, t_ns=round(index * 1e9 / self.rate_hz)) if self.rate_hz else blob
            if self.count:
                self.share_done = (index + 1) / self.count


class Delay(Node):
    """Takes a fixed time over each packet, and passes it on."""

    inputs = {"in": Input(Payload, many=True)}
    outputs = {"out": SameAs("in")}
    blocking = True
    in_time_order = False
    service: Duration = setting(..., 'Time per packet, such as "5ms".')

    def on_packet(self, packet: Packet[Payload]) -> Yields:
        due_ns = time.perf_counter_ns() + self.service
        # A sleep overshoots, so it ends early and the rest is spun.
        if self.service > SLEEP_ERROR_NS:
            time.sleep((self.service - SLEEP_ERROR_NS) / 1e9)
        while time.perf_counter_ns() < due_ns:
            pass
        yield packet.payload


class Sink(Node):
    """Takes anything from any number of edges, and counts it."""

    inputs = {"in": Input(Payload, many=True)}
    in_time_order = False

    def start(self) -> None:
        self.results.update(packets=0, bytes=0, gaps=0)

    def on_packet(self, packet: Packet[Payload]) -> None:
        self.results["packets"] += 1
        self.results["bytes"] += packet.payload.nbytes

    def on_gap(self, port: str) -> None:
        self.results["gaps"] += 1
