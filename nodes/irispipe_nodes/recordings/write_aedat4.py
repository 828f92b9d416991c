"""Writing AEDAT 4: one stream of events, compressed with LZ4, and its index."""

import struct
from collections.abc import Iterator
from pathlib import Path

import lz4.frame
import numpy as np

from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.aedat.aedat4 import MAGIC, PACKET_HEADER
from irispipe_nodes.dvs.formats.binary import in_threads

_PACKET_EVENTS = 10_000
_LZ4 = 1
_EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
_STREAMS = """<dv version="2.0">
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
Entry = tuple[int, int, int, int, int]
"""Where a packet's data starts, its bytes, its events, and their earliest and latest time."""


def write_aedat4(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    entries: list[Entry] = []
    with path.open("wb") as file:
        file.write(_header(size, -1))
        for packed in in_threads(_pack, packets):
            for data, count, first_us, last_us in packed:
                file.write(PACKET_HEADER.pack(0, len(data)))
                entries.append((file.tell(), len(data), count, first_us, last_us))
                file.write(data)
        index_at = file.tell()
        file.write(lz4.frame.compress(_index(entries)))
        file.seek(0)
        file.write(_header(size, index_at))
    return []


def _pack(events: Events) -> list[tuple[bytes, int, int, int]]:
    packed = []
    for part in events.split(_PACKET_EVENTS):
        rows = np.zeros(len(part), _EVENT)
        for name in "txyp":
            rows[name] = getattr(part, name)
        data = lz4.frame.compress(_one_vector(b"EVTS", len(rows), rows.tobytes()))
        packed.append((data, len(rows), int(part.t.min()), int(part.t.max())))
    return packed


def _sized(*parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack("<I", len(body)) + body


def _one_vector(identifier: bytes, count: int, items: bytes) -> bytes:
    """A FlatBuffer whose root table, at byte 20, has one vector. Its items start at byte 32."""
    vtable, table = struct.pack("<2x3H", 6, 8, 4), struct.pack("<iI", 6, 4)
    return _sized(struct.pack("<I", 16), identifier, vtable, table, struct.pack("<I", count), items)


def _header(size: tuple[int, int], index_at: int) -> bytes:
    """The root table, at byte 24, has the compression, the index's place and the streams' XML."""
    xml = _STREAMS.format(*size).encode()
    vtable, table = (
        struct.pack("<2x5H", 10, 20, 4, 8, 16),
        struct.pack("<iiqI", 10, _LZ4, index_at, 4),
    )
    text = _sized(xml) + bytes(8 - len(xml) % 8)
    return MAGIC + _sized(struct.pack("<I", 20), b"IOHE", vtable, table, text)


def _index(entries: list[Entry]) -> bytes:
    """Offsets to the entries, then their shared vtable, then the entries, aligned to 8 bytes."""
    entry = struct.Struct("<i4xqiiqqq")
    vtable = struct.pack("<7H2x", 14, entry.size, 8, 16, 24, 32, 40)
    vtable_at = 4 * (len(entries) + len(entries) % 2)
    places = [vtable_at + len(vtable) + entry.size * number for number in range(len(entries))]
    offsets = b"".join(struct.pack("<I", at - 4 * number) for number, at in enumerate(places))
    tables = b"".join(
        entry.pack(at - vtable_at, start, 0, *rest)
        for at, (start, *rest) in zip(places, entries, strict=True)
    )
    return _one_vector(b"FTAB", len(entries), offsets.ljust(vtable_at, b"\0") + vtable + tables)
