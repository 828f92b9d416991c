"""DV's network protocol, without I/O: AEDAT 4's header and packets, one after another."""

from collections.abc import Iterator

from irispipe_nodes.dvs.events import LARGEST_SIDE, Events
from irispipe_nodes.dvs.formats.aedat.aedat4_header import (
    EVENT,
    HEADER_IDENTIFIER,
    PACKET_HEADER,
    Aedat4Header,
)
from irispipe_nodes.dvs.formats.aedat.flatbuffer import FlatBufferTable
from irispipe_nodes.dvs.formats.binary import LONGEST_HEADER, decompress
from irispipe_nodes.feeds.datagrams import events_of

LARGEST_PACKET = 2**26


class DvStream:
    """Parses bytes that arrive in any pieces. Anything but DV's events raises `ValueError`."""

    def __init__(self) -> None:
        self.size: tuple[int, int] | None = None
        self.camera = ""
        self.pending = bytearray()
        """The bytes of a header or packet that is not yet complete."""

    def feed(self, data: bytes | memoryview) -> Iterator[Events]:
        pending = self.pending
        pending += data
        if self.size is None and len(pending) >= 12:
            length = int.from_bytes(pending[:4], "little")
            if pending[8:12] != HEADER_IDENTIFIER or length > LONGEST_HEADER:
                raise ValueError("it doesn't begin with DV's header")
            if len(pending) >= 4 + length:
                self._choose_stream(Aedat4Header.parse(self._take(0, 4 + length)))
        while self.size and len(pending) >= PACKET_HEADER.size:
            stream, length = PACKET_HEADER.unpack_from(pending)
            if stream not in self._header.streams or not 0 < length <= LARGEST_PACKET:
                raise ValueError(f"a packet claims {length:,} bytes of stream {stream}")
            if len(pending) < PACKET_HEADER.size + length:
                return
            body = self._take(PACKET_HEADER.size, length)
            if stream == self._events:
                body = decompress(body, self._header.compression)
                records = FlatBufferTable.root(body, b"EVTS").array(0, EVENT)
                yield events_of(records["t"], records["x"], records["y"], records["p"], self.size)

    def _take(self, start: int, length: int) -> bytes:
        taken = bytes(memoryview(self.pending)[start : start + length])
        del self.pending[: start + length]
        return taken

    def _choose_stream(self, header: Aedat4Header) -> None:
        numbers = list(header.numbers_by_name("EVTS").values())
        if len(numbers) != 1:
            kinds = [stream.get("typeIdentifier") for stream in header.streams.values()]
            raise ValueError(f"it carries {kinds}, not one stream of events (EVTS)")
        width, height = header.size_of(numbers[0]) or (0, 0)
        if not 0 < min(width, height) <= max(width, height) <= LARGEST_SIDE:
            raise ValueError(f"it claims {width}×{height} pixels; a side has 1 to {LARGEST_SIDE}")
        self._header, self._events, self.size = header, numbers[0], (width, height)
        self.camera = header.streams[self._events].get("source", "")
