"""AEDAT 4's header and the layout of its packets, for the reader, the writer and DV's TCP stream.

A file is `MAGIC`, the header, packets, and an index. A TCP stream has only the header and packets.
"""

import struct
from dataclasses import dataclass
from typing import Self
from xml.etree import ElementTree

import numpy as np

from irispipe_nodes.dvs.formats.aedat.flatbuffer import FlatBufferTable, size_prefixed

MAGIC = b"#!AER-DAT4.0\r\n"
HEADER_IDENTIFIER = b"IOHE"
PACKET_HEADER = struct.Struct("<ii")
"""The number of the packet's stream, and the length of its compressed body."""
EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")], align=True)
_LZ4 = 1
_COMPRESSIONS = {0: "none", _LZ4: "lz4", 2: "lz4", 3: "zstd", 4: "zstd"}
_ONE_STREAM_OF_EVENTS = """<dv version="2.0">
<node name="outInfo" path="/outInfo/">
<node name="0" path="/outInfo/0/">
<attr key="compression" type="string">LZ4</attr>
<attr key="originalModuleName" type="string">irispipe</attr>
<attr key="originalOutputName" type="string">events</attr>
<attr key="typeDescription" type="string">Polarity events.</attr>
<attr key="typeIdentifier" type="string">EVTS</attr>
<node name="info" path="/outInfo/0/info/">
<attr key="sizeX" type="int">{}</attr>
<attr key="sizeY" type="int">{}</attr>
<attr key="source" type="string">irispipe</attr>
</node>
</node>
</node>
</dv>"""


@dataclass(frozen=True)
class Aedat4Header:
    compression: str
    index_at: int
    """Where the index starts in the file, or -1 if there is none."""
    streams: dict[int, dict[str, str]]
    """The attributes of each stream, by its number."""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Read a header that starts with its size. Damage raises `ValueError`."""
        table = FlatBufferTable.root(data, HEADER_IDENTIFIER)
        try:
            root = ElementTree.fromstring(table.array(2, "u1").tobytes())
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(f"its list of streams is not XML: {error}") from None
        streams = {
            int(node.get("name", "")): {a.get("key", ""): a.text or "" for a in node.iter("attr")}
            for node in root.iterfind("node[@name='outInfo']/node")
        }
        return cls(_COMPRESSIONS.get(table.number(0, "i"), "?"), table.number(1, "q", -1), streams)

    def numbers_by_name(self, identifier: str) -> dict[str, int]:
        """Return the streams of one type, such as "EVTS", by names such as "DAVIS346/events/0"."""
        return {
            f"{stream.get('source', '')}/{stream.get('originalOutputName', '')}/{number}": number
            for number, stream in self.streams.items()
            if stream.get("typeIdentifier") == identifier
        }

    def size_of(self, number: int) -> tuple[int, int] | None:
        stream = self.streams[number]
        stated = "sizeX" in stream and "sizeY" in stream
        return (int(stream["sizeX"]), int(stream["sizeY"])) if stated else None


def encode_header(size: tuple[int, int], index_at: int) -> bytes:
    """Return the start of a file with one stream of events, number 0, compressed with LZ4."""
    xml = _ONE_STREAM_OF_EVENTS.format(*size).encode()
    # The root table, at byte 24, has the fields that `parse` reads.
    root_offset, vtable = struct.pack("<I", 20), struct.pack("<2x5H", 10, 20, 4, 8, 16)
    table = struct.pack("<iiqI", 10, _LZ4, index_at, 4)
    text = size_prefixed(xml) + bytes(8 - len(xml) % 8)
    return MAGIC + size_prefixed(root_offset, HEADER_IDENTIFIER, vtable, table, text)
