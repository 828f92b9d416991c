"""Reads the records of a ROS 1 bag in order from its start, so that it needs no index.

rosbags, which reads ROS 2 bags for us, can't do this job. Its reader (0.11) starts from the index
at the end of the file, and refuses a bag whose index is missing or incomplete, so it gives no event
of a bag that a crash or a broken copy cut off. It also keeps an entry for every message in memory,
and puts no limit on the size of a decompressed chunk.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from irispipe_nodes.dvs.formats.binary import decompress
from irispipe_nodes.dvs.formats.decoder import LARGEST_PACKET, Decoder

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = (bytes([op]) for op in (2, 3, 5, 7))
_LENGTH = struct.Struct("<I")
_UNINDEXED_BYTES = 2**26
"""How far to look for topics in a bag with no index."""
Fields = dict[bytes, bytes]


class _BagRecord(NamedTuple):
    fields: Fields
    data: bytes
    whole: bool


class Ros1Bag:
    """Lists a bag's topics and yields their messages. Damage raises `ValueError`."""

    format, cdr = "ros1", False

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self.topics: dict[str, str] = {}
        """The message type of each topic."""
        self._connections: dict[bytes, str] = {}
        with decoder.path.open("rb") as file:
            file.seek(len(MAGIC))
            first = next(_records(file), None)
            if not first or first.fields.get(b"op") != _BAG_HEADER or b"encryptor" in first.fields:
                raise ValueError("it has no plain bag header")
            self._index = int.from_bytes(first.fields.get(b"index_pos", b""), "little")
            if 0 < self._index < decoder.bytes:
                file.seek(self._index)
                for record in _records(file):
                    self._note_topic(record)
        connections = int.from_bytes(first.fields.get(b"conn_count", b""), "little")
        if len(self._connections) < max(connections, 1):
            for _, at in self._all_records():
                if at > _UNINDEXED_BYTES:
                    break

    def messages(self, topic: str) -> Iterator[tuple[bytes, float]]:
        """Yield a topic's messages in the order recorded, each with the share of the file read."""
        for record, at in self._all_records():
            fields = record.fields
            is_message = record.whole and fields.get(b"op") == _MESSAGE
            if is_message and self._connections.get(fields.get(b"conn", b"")) == topic:
                yield record.data, at / self._decoder.bytes

    def _all_records(self) -> Iterator[tuple[_BagRecord, int]]:
        """Yield each record, from inside chunks too, with how far the file has been read."""
        whole, size = True, self._decoder.bytes
        with self._decoder.path.open("rb") as file:
            file.seek(len(MAGIC))
            for outer in _records(file):
                inside, whole, chunk = iter([outer]), outer.whole, io.BytesIO()
                if outer.fields.get(b"op") == _CHUNK:
                    method, data = outer.fields.get(b"compression", b"").decode(), outer.data
                    if not data and not self._index and method != "none":
                        # A chunk that was still being written states no length.
                        data = file.read(LARGEST_PACKET)
                    inside = _records(chunk := io.BytesIO(decompress(data, method)))
                at = file.tell()
                for record in inside:
                    if not record.whole and at < size:
                        raise ValueError(f"the chunk before byte {at:,} ends in mid-record")
                    self._note_topic(record)
                    yield record, at
                if chunk.read(1) and self._index:
                    raise ValueError(f"the chunk before byte {at:,} has zeros in place of a record")
            if file.tell() < self._index <= size:
                raise ValueError(f"it has zeros in place of a record at byte {file.tell() - 4:,}")
        if not whole or not 0 < self._index <= size:
            self._decoder.warn_cut_off(size)

    def _note_topic(self, record: _BagRecord) -> None:
        if record.whole and record.fields.get(b"op") == _CONNECTION:
            topic = record.fields.get(b"topic", b"").decode()
            self._connections[record.fields.get(b"conn", b"")] = topic
            self.topics[topic] = _fields(record.data).get(b"type", b"").decode()


def _records(file: BinaryIO) -> Iterator[_BagRecord]:
    while True:
        header, whole = _read_sized(file)
        if not header:  # The end, or the zeros that a crash may leave.
            return
        data, filled = _read_sized(file)
        yield _BagRecord(_fields(header) if whole else {}, data, whole and filled)


def _read_sized(file: BinaryIO) -> tuple[bytes, bool]:
    """Read bytes that follow their length, and tell whether all of them were there."""
    if len(prefix := file.read(4)) < 4:
        return b"", False
    (length,) = _LENGTH.unpack(prefix)
    if length > LARGEST_PACKET:
        raise ValueError(f"a record claims {length:,} bytes")
    data = file.read(length)
    return data, len(data) == length


def _fields(header: bytes) -> Fields:
    fields, at = {}, 0
    while at < len(header):
        start = at + 4
        at = start + _LENGTH.unpack_from(header, at)[0]
        name, _, fields[name] = header[start:at].partition(b"=")
    return fields
