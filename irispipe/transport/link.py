"""The two ends of an edge between processes. Each message is a msgpack array of items."""

from collections.abc import Callable, Sequence
from typing import Any

import msgpack

from irispipe.packet import Packet
from irispipe.runtime.flow import END, MAX_MARKS_IN_FLIGHT, Inlet, Item, Mark, Outlet
from irispipe.transport.arena import ArenaReader, ArenaWriter
from irispipe.transport.channel import Channel
from irispipe.transport.codec import decode_payload, encode_payload

BATCH_ITEMS = 1024
BATCH_BYTES = 2**19
MAX_ARRAY_ITEMS = 2**16
"""msgpack allocates a list before it reads the items, so longer ones are refused unread."""


class Link:
    """Reports a broken link through `fail`, and ignores its peer from then on."""

    def __init__(self, channel: Channel, fail: Callable[[str], None]) -> None:
        self.channel = channel
        self._fail = fail
        self._arena: ArenaReader | ArenaWriter | None = None
        self._pack = msgpack.Packer().pack
        channel.on_message = self._receive
        channel.on_lost = self._lost

    def flush(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.channel.close()
        if self._arena:
            self._arena.close()

    def _read(self, item: Sequence[Any]) -> None:
        raise NotImplementedError

    def _is_done(self) -> bool:
        raise NotImplementedError

    def _receive(self, message: bytes) -> None:
        try:
            longest = min(len(message), MAX_ARRAY_ITEMS)
            for item in msgpack.unpackb(message, max_array_len=longest, max_map_len=1024):
                self._read(item)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            self.channel.on_message = lambda _: None
            self._fail(f"malformed message: {str(error) or type(error).__name__:.300}")

    def _lost(self, reason: str) -> None:
        if not self._is_done():
            self._fail(f"lost the other end: {reason}")


class SendingLink(Link):
    def __init__(
        self,
        channel: Channel,
        fail: Callable[[str], None],
        outlet: Outlet,
        arena: int | None = None,
    ) -> None:
        super().__init__(channel, fail)
        self._outlet = outlet
        self._arena_fd = arena
        self._arena: ArenaWriter | None = None
        self._batch: list[list[Any]] = []
        self._batch_bytes = 0
        self._must_poll = False
        outlet.transmit = self._transmit
        channel.on_open = self._open

    def _open(self, welcome: dict[str, Any]) -> None:
        if self._arena_fd is not None:
            self._arena = ArenaWriter(self._arena_fd, welcome["arena_floor"])

    def _transmit(self, item: Item) -> None:
        if type(item) is Packet:
            payload = encode_payload(item.payload, self._arena.store if self._arena else None)
            times = item.t_ns, item.origin_ns, item.sent_ns
            self._batch.append(["packet", item.seq, *times, item.source, item.parts, payload])
            self._batch_bytes += item.payload.nbytes
        else:
            assert isinstance(item, Mark)
            self._batch.append(["mark", item.t_ns, item.origin_ns, item.source, item.gap])
        if self._batch_bytes >= BATCH_BYTES or len(self._batch) >= BATCH_ITEMS:
            self._send_batch()

    def _send_batch(self) -> None:
        self.channel.send(self._pack(self._batch))
        self._batch.clear()
        self._batch_bytes = 0
        self._must_poll = True

    def flush(self) -> None:
        while self._batch or self._must_poll:
            if self._batch:
                self._send_batch()
            self._must_poll = False
            self.channel.poll()

    def _receive(self, message: bytes) -> None:
        super()._receive(message)
        if self._batch:  # A credit has let waiting packets go.
            self._send_batch()

    def _read(self, item: Sequence[Any]) -> None:
        kind, taken, *freed = item
        if kind != "credit":
            raise ValueError(f"expected a credit, not {kind!r}")
        if self._arena:
            self._arena.release(freed)
        self._outlet.credit(taken)

    def _is_done(self) -> bool:
        return self._outlet.finished


class ReceivingLink(Link):
    def __init__(
        self,
        channel: Channel,
        fail: Callable[[str], None],
        inlet: Inlet,
        arena: int | None = None,
        clock_offset: Sequence[int] = (0,),
    ) -> None:
        """`clock_offset[0]` is added to the sender's wall times, and may change at any moment."""
        super().__init__(channel, fail)
        self._inlet = inlet
        self._arena: ArenaReader | None = None if arena is None else ArenaReader(arena)
        self._fetch = self._arena.fetch if self._arena else None
        self._clock_offset = clock_offset
        self._taken: int | None = None
        self._peer_waits = False
        edge = inlet.edge
        self._most_items = 2**62 if edge.delay_ns else 4 * (edge.capacity + MAX_MARKS_IN_FLIGHT)
        inlet.acknowledge = self._acknowledge
        channel.on_hello = self._greet

    def _greet(self) -> None:
        """Welcome a sender once everything from the one before it has been taken."""
        self._peer_waits = bool(self._inlet.queue)
        if not self._peer_waits:
            self._inlet.count_afresh()
            self._taken = None
            edge = self._inlet.edge
            terms = {"capacity": edge.capacity, "capacity_bytes": edge.capacity_bytes}
            if self._arena:
                terms["arena_floor"] = self._arena.hand_over()
            self.channel.welcome(**terms)

    def _acknowledge(self, taken: int) -> None:
        self._taken = taken

    def flush(self) -> None:
        if self._taken is None:
            return
        if self._peer_waits:
            self._greet()
        else:
            freed = self._arena.take_returned()[: MAX_ARRAY_ITEMS - 2] if self._arena else ()
            self.channel.send(self._pack([["credit", self._taken, *freed]]))
        self._taken = None
        self.channel.poll()

    def _read(self, item: Sequence[Any]) -> None:
        inlet, offset = self._inlet, self._clock_offset[0]
        if inlet.promised_ns == END:
            raise ValueError("the stream has ended")
        if len(inlet.queue) >= self._most_items:
            raise ValueError("the sender did not wait for credit")
        if item[0] == "packet":
            _, seq, t_ns, origin_ns, sent_ns, source, parts, encoded = item
            if type(seq + t_ns + origin_ns + sent_ns + source + parts) is not int:
                raise TypeError("a packet's envelope holds integers")
            payload = decode_payload(inlet.edge.payload_type, encoded, self._fetch)
            times = t_ns, origin_ns + offset, sent_ns + offset
            inlet.arrive(Packet(payload, inlet.edge.port, seq, *times, source, parts))
        elif item[0] == "mark":
            _, t_ns, origin_ns, source, gap = item
            if type(t_ns + origin_ns + source) is not int:
                raise TypeError("a mark holds integers")
            inlet.arrive(Mark(t_ns, origin_ns + offset, source, bool(gap)))
        else:
            raise ValueError(f"expected a packet or a mark, not {item[0]!r}")

    def _is_done(self) -> bool:
        return self._inlet.promised_ns == END or self.channel.replaceable
