"""DV's network protocol, without I/O: AEDAT 4's header and packets, one after another."""

import struct
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np

from irispipe_nodes.dvs.events import LARGEST_SIDE, Events
from irispipe_nodes.dvs.formats.aedat.aedat4 import COMPRESSIONS, PACKET_HEADER
from irispipe_nodes.dvs.formats.aedat.flatbuffer import Table
from irispipe_nodes.dvs.formats.binary import LONGEST_HEADER, decompress
from irispipe_nodes.feeds.datagrams import events_of

LARGEST_PACKET = 2**26
EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")], align=True)


class DvStream:
    """Takes bytes cut anywhere. Anything but a stream of events raises `ValueError`."""

    def __init__(self) -> None:
        self.size: tuple[int, int] | None = None
        self.camera = ""
        self.pending = bytearray()
        """The start of a header or packet."""

    def feed(self, data: bytes | memoryview) -> Iterator[Events]:
        pending = self.pending
        pending += data
        if self.size is None and len(pending) >= 12:
            (length,) = struct.unpack_from("<I", pending)
            if pending[8:12] != b"IOHE" or length > LONGEST_HEADER:
                raise ValueError("it doesn't begin with DV's header")
            if len(pending) >= 4 + length:
                self._read_header(Table.root(self._take(0, 4 + length), b"IOHE"))
        while self.size and len(pending) >= PACKET_HEADER.size:
            stream, length = PACKET_HEADER.unpack_from(pending)
            if stream not in self._streams or not 0 < length <= LARGEST_PACKET:
                raise ValueError(f"a packet claims {length:,} bytes of stream {stream}")
            if len(pending) < PACKET_HEADER.size + length:
                return
            body = self._take(PACKET_HEADER.size, length)
            if stream == self._events:
                body = decompress(body, self._compression)
                records = Table.root(body, b"EVTS").array(0, EVENT)
                yield events_of(records["t"], records["x"], records["y"], records["p"], self.size)

    def _take(self, start: int, length: int) -> bytes:
        taken = bytes(memoryview(self.pending)[start : start + length])
        del self.pending[: start + length]
        return taken

    def _read_header(self, header: Table) -> None:
        try:
            root = ElementTree.fromstring(header.array(2, "u1").tobytes())
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(f"its header is damaged: {error}") from None
        self._streams = {
            int(node.get("name", "")): {a.get("key"): a.text or "" for a in node.iter("attr")}
            for node in root.iterfind("node[@name='outInfo']/node")
        }
        kinds = {number: about.get("typeIdentifier") for number, about in self._streams.items()}
        if len(events := [number for number in kinds if kinds[number] == "EVTS"]) != 1:
            raise ValueError(f"it carries {list(kinds.values())}, not one stream of events (EVTS)")
        about = self._streams[events[0]]
        size = int(about.get("sizeX", 0)), int(about.get("sizeY", 0))
        if not 0 < min(size) <= max(size) <= LARGEST_SIDE:
            raise ValueError(
                f"it claims {size[0]}×{size[1]} pixels; a side has 1 to {LARGEST_SIDE}"
            )
        self._compression = COMPRESSIONS.get(header.number(0, "i"), "?")
        self._events, self.size, self.camera = events[0], size, about.get("source", "")
