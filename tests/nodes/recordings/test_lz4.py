"""Our fast path for AEDAT 4's LZ4 packets, held against the lz4 library."""

import lz4.frame
import numpy as np

from irispipe_nodes.dvs.formats.aedat import aedat4_events
from irispipe_nodes.dvs.formats.aedat.flatbuffer import Table
from irispipe_nodes.dvs.formats.aedat.lz4_lanes import SLACK
from irispipe_nodes.dvs.formats.binary import decompress
from irispipe_nodes.recordings import write_aedat4
from tests.nodes.dvs.streams import random_events


def packed(count, span_us, side):
    return [data for data, *_ in write_aedat4._pack(random_events(count, span_us, side, side))]


def by_library(packets):
    tables = (Table.root(decompress(packet, "lz4"), b"EVTS") for packet in packets)
    return aedat4_events.from_vectors([table.array(0, "V16") for table in tables])


def by_lanes(packets):
    data = np.frombuffer(b"".join([*packets, bytes(SLACK)]), np.uint8).copy()
    ends = np.cumsum([0, *map(len, packets)])
    return aedat4_events.from_lz4(data, np.column_stack([ends[:-1], ends[1:]]))


def same(ours, theirs):
    return all(np.array_equal(a, b) for a, b in zip(ours, theirs, strict=True))


def test_packets_of_any_size_and_redundancy_unpack_alike():
    packets = [*packed(23_000, 5000, 640), *packed(300, 9, 2), *packed(9, 2**50, 8000)]
    packets += [*packed(5000, 2**50, 8000), *packed(9000, 999, 2)]
    packets += [lz4.frame.compress(lz4.frame.decompress(data), 9) for data in packets[:2]]
    for count in (1, 2, 5, len(packets)):
        assert same(by_lanes(packets[:count]), by_library(packets[:count]))
    checked = lz4.frame.compress(lz4.frame.decompress(packets[0]), content_checksum=True)
    assert by_lanes([checked]) is None
    assert by_lanes([lz4.frame.compress(bytes(2**23))]) is None


def test_a_damaged_packet_is_declined_or_unpacked_as_the_library_does():
    random, outcomes = np.random.default_rng(0), set()
    for trial, whole in enumerate([*packed(200, 99, 640), *packed(400, 9, 2)] * 1000):
        # With no stated size, as DV writes them.
        damaged = bytearray(lz4.frame.compress(lz4.frame.decompress(whole), store_size=False))
        for place in random.integers(7, len(damaged), random.integers(1, 3)):
            damaged[place] = random.choice([0, 1, 16, 255, trial % 256])
        packets = [whole, bytes(damaged[: random.integers(1, 9 * len(damaged))])]
        ours = by_lanes(packets)
        assert ours is None or same(ours, by_library(packets))
        outcomes.add(ours is None)
    assert outcomes == {True, False}
