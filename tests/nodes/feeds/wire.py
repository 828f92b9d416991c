"""Bytes as senders make them, and running a feed without a pipeline."""

import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from irispipe import Emit, Gap
from irispipe_nodes.dvs.events import Events
from tests.nodes.dvs.streams import random_events, rows
from tests.nodes.feeds.senders import LOOPBACK, free_port, store_of, wait_for

EVENTS = random_events(600, 50_000, 64, 48, start_us=1_700_000_000_000_000)


def dv_bytes(compression="NONE"):
    """Return the header and each packet that dv-processing's writer sends for `EVENTS`."""
    return [bytes.fromhex(part) for part in _captured()[compression]]


@cache
def _captured():
    """A writer that has lost a client can deadlock as it closes, so it gets its own process."""
    command = [sys.executable, "-m", "tests.nodes.feeds.wire"]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[3], timeout=60))


def _capture():
    import dv_processing as dv

    captured, alive = {}, []
    for compression in ("NONE", "LZ4", "ZSTD"):
        stream, port = dv.io.Stream.EventStream(0, "events", "cam", (64, 48)), free_port()
        stream.setCompression(getattr(dv.CompressionType, compression))
        writer = dv.io.NetworkWriter(LOOPBACK, port, stream)
        alive += [writer, file := socket.create_connection((LOOPBACK, port), 30).makefile("rb")]
        wait_for(writer.getClientCount)
        parts = [(head := file.read(4)) + file.read(*struct.unpack("<I", head))]
        for packet in EVENTS.split(200):
            writer.writeEvents(store_of(packet.to_structured()))
            parts.append((head := file.read(8)) + file.read(struct.unpack("<ii", head)[1]))
        captured[compression] = [part.hex() for part in parts]
    print(json.dumps(captured), flush=True)
    os._exit(0)


def datagram(format, events, number=1):
    t, x, y, p = (getattr(events, name).astype(np.int64) for name in "txyp")
    if format == "faery":
        return events.to_structured().tobytes()
    if format == "jaer":
        words = np.array([(127 - y) << 8 | (127 - x) << 1 | 1 - p, t]).T
        return struct.pack(">I", number) + words.astype(">u4").tobytes()
    words = [t, x | (y << 1 | p) << 16] if format == "faery32" else [x << 16 | p << 15 | y, t]
    return np.array(words).T.astype("<u4").tobytes()


@contextmanager
def running(node):
    """Give a feed's stream, as the runtime would see it."""
    node.context.facts = node.check({})
    with closing(node):
        node.start()
        with closing(node.generate()) as stream:
            yield stream


def take(stream, count):
    """Read up to `count` events, and return their rows with "gap" for each run of gaps."""
    seen = []
    for _, item in zip(range(10_000), stream, strict=False):
        item = item.payload if isinstance(item, Emit) else item
        if isinstance(item, Events):
            seen += rows(item)
        elif isinstance(item, Gap) and seen[-1:] != ["gap"]:
            seen.append("gap")
        if len(seen) - seen.count("gap") >= count:
            break
    return seen


if __name__ == "__main__":
    _capture()
