from contextlib import suppress

import numpy as np
import pytest

from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.aedat.jaer import chip_named
from irispipe_nodes.feeds.datagrams import DatagramDecoder
from irispipe_nodes.feeds.dv_protocol import DvStream
from tests.nodes.dvs.streams import events_at, random_events, rows
from tests.nodes.feeds.wire import EVENTS, datagram, dv_bytes, take

FORMATS = ["faery", "faery32", "spif", "jaer"]
ALL = 10**9


def damaged(data, random):
    data = bytearray(data[: random.integers(len(data) + 1) if random.random() < 0.4 else None])
    for at in random.integers(0, len(data), random.integers(0, 4)) if data else ():
        data[at if random.random() < 0.5 else at % 48] = random.choice([0, 255, at % 256])
    return bytes(data)


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_dv_bytes_give_the_same_events_wherever_they_are_cut(compression):
    data = b"".join(dv_bytes(compression))
    for step in (1, 13, 1000, len(data)):
        stream = DvStream()
        packets = [e for at in range(0, len(data), step) for e in stream.feed(data[at : at + step])]
        assert rows(Events.merge(packets)) == rows(EVENTS)
        assert (stream.size, stream.camera, stream.pending) == ((64, 48), "cam", b"")


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_damaged_dv_bytes_are_refused_or_give_sound_events(compression):
    parts, random, refused = dv_bytes(compression), np.random.default_rng(0), 1500
    for _ in range(refused):
        which, stream, packets = random.integers(len(parts)), DvStream(), []
        data = b"".join(damaged(p, random) if n == which else p for n, p in enumerate(parts))
        with suppress(ValueError):
            packets.extend(stream.feed(data))
            refused -= 1
        assert all(packet.p.max(initial=0) <= 1 for packet in packets)
        for whole, packet in zip(range(which - 1), packets, strict=False):
            assert packet.t[0] == EVENTS.t[200 * whole]
        assert len(packets) >= which - 1
    assert 100 < refused < 1500


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda head: b"HTTP/1.1 400 Bad Request", "DV's header"),
        (lambda head: b"\xff" * 4 + head[4:], "DV's header"),
        (lambda head: head.replace(b"EVTS", b"FRME"), "FRME.*not one stream of events"),
        (lambda head: head.replace(b'type="int">64', b"     >9999999"), "9999999×48"),
        (lambda head: head + bytes(4) + b"\xff\xff\xff\x7f", "2,147,483,647 bytes"),
    ],
)
def test_a_wrong_or_absurd_stream_is_refused_at_once(change, message):
    with pytest.raises(ValueError, match=message):
        list(DvStream().feed(change(dv_bytes()[0])))


@pytest.mark.parametrize("format", FORMATS)
def test_time_rises_through_a_wrap_however_datagrams_are_grouped(format):
    # jAER's counter is signed, so it wraps half-way.
    start_us = 2 ** (31 if format == "jaer" else 32) - 5000
    events = random_events(900, 10_000, 128, 128, start_us=start_us, disorder_us=20)
    sent = [datagram(format, part, n) for n, part in enumerate(events.split(70), 1)]
    for step in (1, 4, 99):
        decoder = DatagramDecoder(format, (128, 128))
        items = [i for n in range(0, len(sent), step) for i in decoder.decode(sent[n:][:step], 0)]
        assert take(items, ALL) == rows(events)


def test_spif_without_times_takes_the_hosts():
    word = (1 << 31 | 5 << 16 | 1 << 15 | 7).to_bytes(4, "little")
    assert take(DatagramDecoder("spif", (9, 9)).decode([word], 123), ALL) == [(123, 5, 7, 1)]


def test_frame_and_imu_words_from_jaer_are_no_events():
    words = [7, 1 << 31, 10, 1 << 31 | 3 << 10, 11, 2 << 22 | 3 << 12 | 1 << 11, 12, 1 << 10, 13]
    decoder = DatagramDecoder("jaer", (240, 180), chip_named("DAVIS240C"))
    assert take(decoder.decode([np.array(words, ">u4").tobytes()], 0), ALL) == [(12, 236, 177, 1)]


def test_jaers_numbers_show_what_is_missing_late_or_repeated():
    decoder = DatagramDecoder("jaer", (128, 128))
    sent = [datagram("jaer", events_at(n), n) for n in (5, 6, 9, 7, 7, 10, 1, 2)]
    seen = [row if row == "gap" else row[0] for row in take(decoder.decode(sent, 0), ALL)]
    assert seen == [5, 6, "gap", 9, 7, 10, "gap", 1, 2]
    assert (decoder.counts["missing"], decoder.counts["duplicates"]) == (1, 1)


def test_a_malformed_datagram_is_a_gap_and_spares_its_neighbours():
    good, decoder = datagram("faery", events_at(4)), DatagramDecoder("faery", (2, 2))
    sent = [good, good[:-1] + b"\7", good, good[:-1], good, b"\x7f" * 12 + b"\0"]
    assert take(decoder.decode(sent, 0), ALL) == [(4, 0, 0, 1), "gap"] * 3
    assert decoder.counts["malformed"] == 3


@pytest.mark.parametrize("format", FORMATS)
def test_damaged_datagrams_are_counted_or_give_sound_events(format):
    random, decoder = np.random.default_rng(1), DatagramDecoder(format, (128, 128))
    whole = datagram(format, random_events(20, 1000, 128, 128))
    for _ in range(500):
        sent = [damaged(whole, random), random.bytes(random.integers(60)), damaged(whole, random)]
        packets = [item for item in decoder.decode(sent, 0) if isinstance(item, Events)]
        assert sum(map(len, packets)) <= sum(map(len, sent)) // 4
        assert all(packet.p.max(initial=0) <= 1 for packet in packets)
    assert 0 < decoder.counts["malformed"] < decoder.counts["datagrams"] == 1500
