"""Writing AEDAT 4: one stream of events, compressed with LZ4, and its index."""

import struct
from collections.abc import Iterator
from pathlib import Path

import lz4.frame
import numpy as np

from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.aedat.aedat4_header import EVENT, PACKET_HEADER, encode_header
from irispipe_nodes.dvs.formats.aedat.flatbuffer import encode_vector

_PACKET_EVENTS = 10_000
Entry = tuple[int, int, int, int, int]
"""Where a packet's data starts, its bytes, its events, and their earliest and latest time."""


def write_aedat4(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    entries: list[Entry] = []
    with path.open("wb") as file:
        file.write(encode_header(size, -1))
        for events in packets:
            for part in events.split(_PACKET_EVENTS):
                data = _compress(part)
                file.write(PACKET_HEADER.pack(0, len(data)))
                span_us = int(part.t.min()), int(part.t.max())
                entries.append((file.tell(), len(data), len(part), *span_us))
                file.write(data)
        index_at = file.tell()
        file.write(lz4.frame.compress(_index(entries)))
        file.seek(0)
        file.write(encode_header(size, index_at))
    return []


def _compress(events: Events) -> bytes:
    rows = np.zeros(len(events), EVENT)
    for name in "txyp":
        rows[name] = getattr(events, name)
    return bytes(lz4.frame.compress(encode_vector(b"EVTS", len(rows), rows.tobytes())))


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
    return encode_vector(b"FTAB", len(entries), offsets.ljust(vtable_at, b"\0") + vtable + tables)
