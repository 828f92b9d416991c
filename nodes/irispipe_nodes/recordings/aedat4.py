"""AEDAT 4, as DV writes it: a header that lists streams, then compressed FlatBuffers of each."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.triggers import Triggers
from irispipe_nodes.picture import Picture
from irispipe_nodes.recordings import aedat4_events
from irispipe_nodes.recordings.binary import (
    LONGEST_HEADER,
    batches,
    decompress,
    in_threads,
)
from irispipe_nodes.recordings.decoder import (
    BLOCK_EVENTS,
    LARGEST_PACKET,
    Block,
    Decoder,
    Hints,
    Side,
    inivation_imu,
    nearest,
)
from irispipe_nodes.recordings.flatbuffer import Table
from irispipe_nodes.recordings.lz4_lanes import SLACK

MAGIC = b"#!AER-DAT4.0\r\n"
PACKET_HEADER = struct.Struct("<ii")
COMPRESSIONS = {0: "none", 1: "lz4", 2: "lz4", 3: "zstd", 4: "zstd"}
_IDENTIFIERS = {"events": "EVTS", "imu": "IMUS", "frames": "FRME", "triggers": "TRIG"}
_CHANNELS = {0: 1, 16: 3, 24: 4}
"""By OpenCV's number for the pixel type: gray, BGR and BGRA."""


class _Packet(NamedTuple):
    at: int
    end: int
    """Where its bytes in the file end."""
    cut: bool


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
        event_bytes = {"none": 16, "lz4": 6, "zstd": 4}.get(self._compression, 16)
        gathered = batches(
            self._packets("events"), lambda p: p.end - p.at, event_bytes * BLOCK_EVENTS
        )
        return in_threads(self._block, gathered, self.threads)

    def _block(self, packets: list[_Packet]) -> Block:
        share_done = packets[-1].end / self.bytes
        data, bounds = self._load(packets)
        plain_lz4 = self._compression == "lz4" and not packets[-1].cut
        if plain_lz4 and (columns := aedat4_events.from_lz4(data, bounds)):
            return Block(*columns, share_done)
        parts, count = [], 0
        for packet, (start, end) in zip(packets, bounds, strict=True):
            with self.parsing(f"the packet at byte {packet.at:,}"):
                with suppress(*[ValueError] * packet.cut):
                    parts.append(self._table(data[start:end], "events").array(0, "V16", packet.cut))
                    count += len(parts[-1])
                if 16 * count > 2 * LARGEST_PACKET:
                    raise ValueError("it unpacks to far more than events do")
        return Block(*aedat4_events.from_vectors(parts), share_done)

    def side(self, name: str) -> Iterator[Side | int]:
        convert = {"imu": _imu, "frames": _picture, "triggers": _triggers}[name]
        for packet in self._packets(name):
            if not packet.cut:
                data, ((start, end),) = self._load([packet])
                with self.parsing(f"the packet at byte {packet.at:,}"):
                    found = convert(self._table(data[start:end], name))
                if found is None:
                    self.warnings["frames"] = "Frames that aren't 8-bit gray or BGR are left out."
                else:
                    yield found

    def _table(self, body: NDArray[np.uint8], name: str) -> Table:
        plain = decompress(body.tobytes(), self._compression)
        return Table.root(plain, _IDENTIFIERS[name].encode())

    def _load(self, packets: list[_Packet]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Read packets into one array, and return it with the start and end of each one's body.

        The thread that decodes does this, so that the bytes are in its own core's cache.
        """
        ends = list(accumulate((packet.end - packet.at for packet in packets), initial=SLACK))
        data, first = np.empty(ends[-1] + SLACK, np.uint8), 0
        with self.path.open("rb") as file:
            for after, packet in enumerate(packets, 1):
                if after == len(packets) or packets[after].at != packet.end:
                    file.seek(packets[first].at)
                    if file.readinto(run := data[ends[first] : ends[after]].data) < len(run):
                        raise self.refuse("it shrank while it was being read.")
                    first = after
        return data, np.array([(start + PACKET_HEADER.size, end) for start, end in pairwise(ends)])

    def _packets(self, name: str) -> Iterator[_Packet]:
        """Yield one stream's packets. They end at the index, which a crashed recorder omits."""
        at, end = self._offset, self.bytes if self._end < 0 else self._end
        with self.path.open("rb") as file:
            while at < end:
                file.seek(at)
                header = file.read(min(PACKET_HEADER.size, self.bytes - at))
                if len(header) < PACKET_HEADER.size or (self._end < 0 and not any(header)):
                    return self.cut_off(at)
                number, length = PACKET_HEADER.unpack(header)
                if number not in self._numbers or not 0 < length <= LARGEST_PACKET:
                    raise self.refuse(f"the packet at byte {at:,} is damaged. Use another copy.")
                after = at + len(header) + length
                if number == self._streams[name]:
                    yield _Packet(at, min(after, self.bytes), after > self.bytes)
                if after > self._end >= 0:
                    raise self.refuse(f"the packet at byte {at:,} is damaged. Use another copy.")
                if (at := after) > self.bytes:
                    return self.cut_off(self.bytes)
        return None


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
