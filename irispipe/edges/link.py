"""The two ends of an edge between processes. Each message is a msgpack array of items."""

from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any, NamedTuple

import msgpack
import trio

from irispipe.edges import express
from irispipe.edges.arena import ArenaReader, ArenaWriter
from irispipe.edges.channel import Channel
from irispipe.edges.express import ExpressLane
from irispipe.edges.flow import END, MAX_MARKS_IN_FLIGHT, Inlet, Item, Mark, Outlet
from irispipe.encoding.codec import Codec
from irispipe.errors import MergeFailed
from irispipe.packet import NO_TIMING, Packet

BATCH_BYTES = 2**19
ITEM_BYTES = 512
"""What an item counts for in a batch beyond its payload, so that a batch has at most 1,024."""
MAX_ARRAY_ITEMS = 2**16
"""msgpack allocates a list before it reads the items, so longer ones are refused unread."""


QUIET_NS = 300_000
"""A message after this long a pause takes the express lane. In a stream it would gain nothing."""


class Shared(NamedTuple):
    """File descriptors of an edge within one host. The memory is an express lane, then an arena."""

    memory: int
    doorbell: int


class Link:
    """Reports a broken link through `fail`, and ignores its peer from then on."""

    def __init__(
        self, channel: Channel, fail: Callable[[str], None], shared: Shared | None
    ) -> None:
        self.channel = channel
        self._fail = fail
        self._arena: ArenaReader | ArenaWriter | None = None
        self._lane = ExpressLane(*shared) if shared and express.USABLE else None
        self._pack = msgpack.Packer().pack
        self._broken = False
        self.trusted = True
        """Whether the other end is irispipe, which times its hops and needs no checking."""
        self.on_merge_failed: Callable[[MergeFailed], None] = lambda error: fail(str(error))
        """A credit lets waiting packets leave, and so can run their payload's `merge`."""
        channel.on_message = self._receive
        channel.on_lost = self._lost

    def flush(self) -> None:
        raise NotImplementedError

    async def serve(self, after_input: Callable[[], None]) -> None:
        await self.channel.serve(after_input)

    def close(self) -> None:
        self.channel.close()
        for memory in (self._arena, self._lane):
            if memory:
                memory.close()

    def _read(self, items: Sequence[Any]) -> None:
        raise NotImplementedError

    def _is_done(self) -> bool:
        raise NotImplementedError

    def _receive(self, message: bytes) -> None:
        if self._broken:
            return
        longest = min(len(message), MAX_ARRAY_ITEMS)
        try:
            items = msgpack.unpackb(
                message, use_list=False, max_array_len=longest, max_map_len=1024
            )
            self._read(items)
        except MergeFailed as error:
            self._broken = True
            self.on_merge_failed(error)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            self._broken = True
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
        shared: Shared | None = None,
    ) -> None:
        super().__init__(channel, fail, shared)
        self._outlet, self._shared = outlet, shared
        self._arena: ArenaWriter | None = None
        self._encode = Codec(outlet.edge.payload_type).encode
        self._batch: list[tuple[Any, ...]] = []
        self._batch_bytes = self._messages = self._sent_ns = 0
        self._must_poll = self._asked = False
        outlet.transmit = self._transmit
        channel.on_open = self._open

    def _open(self, welcome: dict[str, Any]) -> None:
        if self._shared:
            floor = max(welcome["arena_floor"], express.SIZE_BYTES)
            self._arena = ArenaWriter(self._shared.memory, floor)
            self._encode = Codec(self._outlet.edge.payload_type, store=self._arena.store).encode

    def _transmit(self, it: Item) -> None:
        if not self._batch and self.trusted:
            self._batch.append(("departed", perf_counter_ns()))
        if type(it) is Packet:
            fields = self._encode(it.payload)
            self._batch.append(
                (
                    "packet",
                    it.seq,
                    it.t_ns,
                    it.origin_ns,
                    it.sent_ns,
                    it.source,
                    it.parts,
                    fields,
                    it.trail,
                    None if it.timing is NO_TIMING else it.timing,
                )
            )
            self._batch_bytes += it.payload.nbytes + ITEM_BYTES
        else:
            assert isinstance(it, Mark)
            public = "mark", it.t_ns, it.origin_ns, it.source, it.gap
            self._batch.append((*public, it.sent_ns, it.trail, it.life, it.timing, it.shifted))
            self._batch_bytes += ITEM_BYTES
        if self._batch_bytes >= BATCH_BYTES:
            self._send_batch()

    def _send_due(self) -> None:
        """Send the batch and, if a packet has to wait, a request for credit."""
        if self._outlet.waiting and self.trusted and not self._asked:
            self._batch.append(("waiting",))
            self._asked = True
        if self._batch:
            self._send_batch()

    def _send_batch(self) -> None:
        message = self._pack(self._batch)
        self._messages += 1
        if self._lane:
            quiet_since_ns, self._sent_ns = self._sent_ns, perf_counter_ns()
            polled = self._outlet.edge.busy_poll_ns > 0
            if polled or self._sent_ns - quiet_since_ns > QUIET_NS:
                self._lane.write(self._messages, message, ring=not polled)
        self.channel.send(message)
        self._batch.clear()
        self._batch_bytes, self._must_poll = 0, True

    def flush(self) -> None:
        self._send_due()
        if self._must_poll:
            self.channel.poll()
            self._must_poll = False

    def _read(self, items: Sequence[Any]) -> None:
        for kind, taken, *freed in items:
            if kind != "credit":
                raise ValueError(f"expected a credit, not {kind!r}")
            if self._arena:
                self._arena.release(freed)
            self._outlet.credit(taken)
        self._asked = False
        self._send_due()  # The credit may have let waiting packets go.

    def _is_done(self) -> bool:
        return self._outlet.finished


class ReceivingLink(Link):
    def __init__(
        self,
        channel: Channel,
        fail: Callable[[str], None],
        inlet: Inlet,
        shared: Shared | None = None,
        clock_offset: Sequence[int] = (0,),
    ) -> None:
        """`clock_offset[0]` is added to the sender's wall times, and may change at any moment."""
        super().__init__(channel, fail, shared)
        self._inlet, edge = inlet, inlet.edge
        self._arena: ArenaReader | None = ArenaReader(shared.memory) if shared else None
        fetch = self._arena.fetch if self._arena else None
        self._decode = Codec(edge.payload_type, fetch=fetch).decode
        self._clock_offset = clock_offset
        self._credited = self._earlier = self._by_socket = self._handled = 0
        # Each credit wakes three threads, so a sender that has room gets them only now and then.
        lossless = edge.when_full == "block"
        self._credit_batch = max(min(edge.capacity, MAX_MARKS_IN_FLIGHT) // 4, 1) if lossless else 1
        self._asked = False
        self.busy_until_ns = 0
        """When this process last ended a long step. Until then a message was only queueing."""
        self._most_items = 4 * (edge.capacity + MAX_MARKS_IN_FLIGHT)
        channel.on_hello = self._greet
        if self._lane:
            channel.on_message = self._receive_unless_seen

    def _greet(self) -> None:
        """Welcome a sender. After a restart, its credits count from the end of what is queued."""
        inlet = self._inlet
        self._earlier = self._credited = inlet.taken + len(inlet.queue)
        self._by_socket = self._handled = 0
        if self._lane:
            self._lane.clear()
        floor = {"arena_floor": self._arena.hand_over()} if self._arena else {}
        self.channel.welcome(capacity=inlet.edge.capacity, **floor)

    async def serve(self, after_input: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.channel.serve, after_input)
            while self._lane:
                await self._lane.wait_for_ring()
                self.peek()
                after_input()

    def peek(self) -> None:
        """Look for input without waiting."""
        if not self._lane:
            self.channel.poll()
        elif message := self._lane.read(self._handled + 1):
            self._handled += 1
            credited = self._credited
            self._receive(message)
            if self._credited != credited:
                self.channel.poll()

    def _receive_unless_seen(self, message: bytes) -> None:
        self._by_socket += 1
        if self._by_socket > self._handled:
            self._handled += 1
            self._receive(message)

    def flush(self) -> None:
        if self._send_credit():
            self.channel.poll()

    def _send_credit(self) -> bool:
        owed = self._inlet.taken - self._credited
        urgent = self._asked or not self.trusted or self._inlet.progress_ns == END
        if owed < (1 if urgent else self._credit_batch):
            return False
        self._credited, self._asked = self._inlet.taken, False
        freed = self._arena.take_returned(MAX_ARRAY_ITEMS - 2) if self._arena else ()
        self.channel.send(self._pack([("credit", self._credited - self._earlier, *freed)]))
        return True

    def _read(self, items: Sequence[Any]) -> None:
        inlet, offset, decode = self._inlet, self._clock_offset[0], self._decode
        port, edge, arrive = inlet.edge.port, inlet.edge.index, inlet.arrive
        if not self.trusted and len(inlet.queue) + len(items) > self._most_items:
            raise ValueError("the sender did not wait for credit")
        transit = 0
        for item in items if self.trusted else map(_complete, items):
            if inlet.promised_ns == END:
                raise ValueError("the stream has ended")
            if item[0] == "packet":
                _, seq, t_ns, origin, sent, source, parts, fields, trail, timing = item
                if offset:
                    origin, sent = origin + offset, sent + offset
                arrive(
                    Packet(
                        decode(fields), port, seq, t_ns, origin, sent, source, trail, edge,
                        timing or NO_TIMING, parts, transit,
                    )
                )  # fmt: skip
            elif item[0] == "mark":
                _, t_ns, origin, source, gap, sent, trail, life, timing, shifted = item
                origin, sent = origin + offset, sent + offset
                arrive(Mark(t_ns, origin, source, gap, sent, trail, transit, life, timing, shifted))
            elif item[0] == "waiting":
                self._asked = True
                if not self._send_credit():
                    inlet.note_full()
            else:
                transit = max(perf_counter_ns() - max(item[1] + offset, self.busy_until_ns), 0)

    def _is_done(self) -> bool:
        return self._inlet.promised_ns == END or self.channel.replaceable


def _complete(item: Sequence[Any]) -> Sequence[Any]:
    """Check another program's item, and add the fields that only irispipe fills in."""
    if item[0] not in ("packet", "mark"):
        raise ValueError(f"expected a packet or a mark, not {item[0]!r:.40}")
    is_packet = item[0] == "packet"
    numbers = item[1:7] if is_packet else item[1:4]
    if not all(type(number) is int and number <= END for number in numbers):
        raise TypeError(f"expected int64 values, not {numbers!r:.100}")
    if is_packet:
        return *item[:8], (), None
    return *item[:4], bool(item[4]), 0, (), 0, NO_TIMING, False
