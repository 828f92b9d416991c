"""AEDAT 4, as DV writes it: a header that lists streams, then compressed FlatBuffers of each."""

import struct
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.formats.aedat import aedat4_events
from irispipe_nodes.dvs.formats.aedat.flatbuffer import Table
from irispipe_nodes.dvs.formats.aedat.lz4_lanes import SLACK
from irispipe_nodes.dvs.formats.binary import LONGEST_HEADER, decompress, in_threads
from irispipe_nodes.dvs.formats.decoder import (
    BLOCK_EVENTS,
    LARGEST_PACKET,
    Block,
    Decoder,
    Hints,
    Side,
    inivation_imu,
    nearest,
)
from irispipe_nodes.dvs.triggers import Triggers
from irispipe_nodes.picture import Picture

MAGIC = b"#!AER-DAT4.0\r\n"
PACKET_HEADER = struct.Struct("<ii")
COMPRESSIONS = {0: "none", 1: "lz4", 2: "lz4", 3: "zstd", 4: "zstd"}
_IDENTIFIERS = {"events": "EVTS", "imu": "IMUS", "frames": "FRME", "triggers": "TRIG"}
_SIDE_BYTES = 2**13
_CHANNELS = {0: 1, 16: 3, 24: 4}
"""By OpenCV's number for the pixel type: gray, BGR and BGRA."""


class _Batch(NamedTuple):
    """A stretch of the file, with some packets of one stream."""

    at: int
    data: NDArray[np.uint8]
    bounds: list[tuple[int, int]]
    """Where each packet's body starts and ends in `data`."""
    cut: bool
    """Whether the last of them lacks its end."""


class Aedat4Decoder(Decoder):
    format = "aedat4"
    takes = ("stream",)

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        with path.open("rb") as file, self.parsing("its header"):
            prefix = file.read(len(MAGIC) + 4)[len(MAGIC) :]
            length = min(int.from_bytes(prefix, "little"), LONGEST_HEADER)
            header = Table.root(prefix + file.read(length), b"IOHE")
            self._offset, self._end = file.tell(), header.number(1, "q", -1)
            self._compression = COMPRESSIONS.get(header.number(0, "i"), "?")
            self._find_streams(header.array(2, "u1").tobytes())
            if 0 <= self._end < self._offset:
                raise ValueError("it ends before it begins")

    def _find_streams(self, xml: bytes) -> None:
        try:
            nodes = ElementTree.fromstring(xml).findall("node[@name='outInfo']/node")
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(error) from None
        streams: dict[str, dict[str, dict[str, str]]] = {kind: {} for kind in _IDENTIFIERS.values()}
        self._numbers = set()
        for node in nodes:
            about = {attr.get("key", ""): attr.text or "" for attr in node.iter("attr")}
            about["number"] = node.get("name", "")
            self._numbers.add(int(about["number"]))
            name = "/".join(
                about.get(key, "") for key in ("source", "originalOutputName", "number")
            )
            streams.get(about.get("typeIdentifier", ""), {})[name] = about
        chosen = self.choose(streams["EVTS"])
        about = streams["EVTS"][chosen]
        if "sizeX" in about and "sizeY" in about:
            self.size = int(about["sizeX"]), int(about["sizeY"])
        self._streams = {
            side: int(streams[kind][own]["number"])
            for side, kind in _IDENTIFIERS.items()
            if (own := nearest(streams[kind], chosen, streams["EVTS"]))
        }
        self.sides = self._streams.keys() - {"events"}

    def blocks(self) -> Iterator[Block]:
        event_bytes = {"none": 16, "lz4": 8, "zstd": 4}.get(self._compression, 16)
        batches = self._batches("events", event_bytes * BLOCK_EVENTS)
        return in_threads(self._block, batches, self.threads)

    def _block(self, batch: _Batch) -> Block:
        share_done = (batch.at + batch.bounds[-1][1]) / self.bytes
        plain_lz4 = self._compression == "lz4" and not batch.cut
        if plain_lz4 and (columns := aedat4_events.from_lz4(batch.data, np.array(batch.bounds))):
            return Block(*columns, share_done)
        parts, count = [], 0
        for start, end in batch.bounds:
            cut = batch.cut and end == batch.bounds[-1][1]
            with self.parsing(_packet_at(batch.at + start)):
                with suppress(ValueError) if cut else nullcontext():
                    parts.append(self._table(batch.data[start:end], "events").array(0, "V16", cut))
                    count += len(parts[-1])
                if 16 * count > 2 * LARGEST_PACKET:
                    raise ValueError("it unpacks to far more than events do")
        return Block(*aedat4_events.from_vectors(parts), share_done)

    def side(self, name: str) -> Iterator[Side | int]:
        convert = {"imu": _imu, "frames": _picture, "triggers": _triggers}[name]
        for batch in self._batches(name, _SIDE_BYTES):
            for start, end in batch.bounds[: len(batch.bounds) - batch.cut]:
                with self.parsing(_packet_at(batch.at + start)):
                    found = convert(self._table(batch.data[start:end], name))
                if found is None:
                    self.warnings["frames"] = "Frames that aren't 8-bit gray or BGR are left out."
                else:
                    yield found

    def _table(self, body: NDArray[np.uint8], name: str) -> Table:
        plain = decompress(body.tobytes(), self._compression)
        return Table.root(plain, _IDENTIFIERS[name].encode())

    def _batches(self, name: str, reach: int) -> Iterator[_Batch]:
        """Read one stream, `reach` bytes at a time or else one packet.

        Packets end at the index, which a crashed recorder omits.
        """
        at, end, needed = self._offset, self.bytes if self._end < 0 else self._end, 0
        cut = False
        with self.path.open("rb") as file:
            while at < min(end, self.bytes) and not cut:
                data = np.empty(max(reach, needed) + SLACK, np.uint8)
                file.seek(at)
                size, bounds = file.readinto(data[:-SLACK].data), []
                walked = needed = 0
                for number, start, stop in self._packets(data[:size].data, at, end):
                    if number == self._streams[name]:
                        if stop > size == len(data) - SLACK:
                            needed = stop - walked
                            break
                        bounds.append((start, min(stop, size)))
                        cut = stop > size
                    walked = stop
                if bounds:
                    yield _Batch(at, data, bounds, cut)
                if not walked and not needed:
                    break
                at += walked
        if cut or at != end or end > self.bytes:
            self.cut_off(min(at, self.bytes))

    def _packets(self, data: memoryview, at: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yield the stream, start and stop of each packet whose header is in `data`."""
        start = PACKET_HEADER.size
        while start <= min(len(data), end - at):
            number, length = PACKET_HEADER.unpack_from(data, start - PACKET_HEADER.size)
            if self._end < 0 and number == length == 0:  # A crash may leave zeros.
                return
            sound = number in self._numbers and 0 < length <= LARGEST_PACKET
            if not sound or at + start + length > self._end >= 0:
                raise self.refuse(f"{_packet_at(at + start)} is damaged. Use another copy.")
            yield number, start, start + length
            start += length + PACKET_HEADER.size


def _packet_at(body: int) -> str:
    return f"the packet at byte {body - PACKET_HEADER.size:,}"


def _imu(table: Table) -> Side:
    rows = list(table.tables(0))
    readings = [[row.number(field, "f") for field in range(2, 8)] for row in rows]
    t_us = np.array([row.number(0, "q") for row in rows], np.int64)
    return inivation_imu(t_us, np.reshape(readings, (-1, 6)))


def _triggers(table: Table) -> Side:
    rows = [(row.number(0, "q"), row.number(1, "B"), 0) for row in table.tables(0)]
    return Triggers(*np.array(rows, np.int64).reshape(-1, 3).T)


def _picture(table: Table) -> Side | None:
    if not (channels := _CHANNELS.get(table.number(5, "B"))):
        return None
    pixels = table.array(10, "u1").reshape(table.number(7, "H"), table.number(6, "H"), channels)
    return Picture(table.number(0, "q"), pixels[..., 0] if channels == 1 else pixels[..., 2::-1])
