"""The binner against `np.bincount`; and the simulator and the CSV sink.

Both binners turn the same columns into the same int32 frames of 25 ms. `np.bincount` gets the
faster of two usual forms, and may assume that events are in order and within the sensor.
Calls race calls, and nodes race nodes in the same pipeline, where the time in their hooks counts.
Each figure is the best of several turns on one core.

Run it with `python -m tests.benchmarks.binner`. It takes about 10 s.
"""

import io
import tempfile
from collections import deque
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from irispipe import Graph, Node, Payload, freeze
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.recording import PACKET_SIZE, Recording
from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.sinks import csv_rows
from tests.benchmarks.harness import Scorecard, data_folder, race
from tests.nodes.dvs.streams import random_events

WINDOW_US = 25_000


def bincount(events, start, stop, weighted):
    size = events.width * events.height
    pixel = events.y[start:stop].astype(np.intp)
    pixel *= events.width
    pixel += events.x[start:stop]
    if weighted:
        counts = np.bincount(pixel, events.p[start:stop].view(np.int8) * 2 - 1, size)
    else:
        pixel *= 2
        pixel += events.p[start:stop]
        both = np.bincount(pixel, minlength=2 * size)
        counts = both[1::2] - both[::2]
    return counts.astype(np.int32).reshape(events.height, events.width)


def bincount_frames(events, weighted):
    edges = events.t.searchsorted(np.arange(events.t[0], events.t[-1] + WINDOW_US + 1, WINDOW_US))
    return (bincount(events, start, stop, weighted) for start, stop in pairwise(edges))


class Frame(Payload):
    counts: NDArray[np.int32]


class BincountNode(Node):
    """The baseline as a node. It sends only counts. `dvs.binner` sends the events too."""

    inputs = {"events": Events}
    outputs = {"frames": Frame}
    weighted: bool
    _end_us = _partial = None

    def on_packet(self, packet):
        events, start = packet.payload, 0
        if self._end_us is None:
            self._end_us = events.t[0] + WINDOW_US
        while start < len(events):
            stop = events.t.searchsorted(self._end_us)
            counts = bincount(events, start, stop, self.weighted)
            if self._partial is not None:
                counts += self._partial
            start, self._partial = stop, counts
            if stop < len(events):
                self._end_us, self._partial = self._end_us + WINDOW_US, None
                yield Frame(freeze(counts))

    def on_end(self):
        yield Frame(freeze(self._partial))


def busy_s(events, kind, **settings):
    """Return the time that a node's hooks take in a pipeline."""
    graph = Graph("binner")
    graph.feed("camera", list(events.split(PACKET_SIZE)))
    graph.add("binner", kind, input="camera", **settings)
    graph.add("sink", "load.sink", input="binner")
    with tempfile.TemporaryDirectory() as out:
        return graph.run(out=Path(out)).summary["nodes"]["binner"]["busy_s"]


def binning(card, name, events):
    for weighted in (True, False):
        pairs = zip(bin_events(events, WINDOW_US), bincount_frames(events, weighted), strict=True)
        assert all(np.array_equal(ours.counts, theirs) for ours, theirs in pairs)
    calls = race(
        {
            "ours": lambda: deque(bin_events(events, WINDOW_US), 0),
            "weighted": lambda: deque(bincount_frames(events, True), 0),
            "two planes": lambda: deque(bincount_frames(events, False), 0),
        },
        15,
    )
    nodes = [
        [busy_s(events, "dvs.binner"), *(busy_s(events, BincountNode, weighted=w) for w in (1, 0))]
        for _ in range(7)
    ]
    for way, (ours, *peers) in (("bin_events", calls.values()), ("dvs.binner", np.min(nodes, 0))):
        rates = [f"{len(events) / seconds / 1e6:.0f}" for seconds in (ours, min(peers))]
        measure = f"{way}, {name}, {events.width}×{events.height}"
        detail = f"{' against '.join(rates)} M events/s"
        card.row(measure, min(peers) / ours, "×", at_least=2, detail=detail)


def main():
    card, data = Scorecard(), data_folder()
    for name in (
        "rotation/disk/events.txt",
        "rotation/shapes/events.txt",
        "recordings/xypt_header.csv",
    ):
        binning(card, name, Recording(data / name).read())
    binning(card, "simulated", Simulator().record()[0])
    for size in ((128, 128), (346, 260), (640, 480), (1280, 720)):
        binning(card, "uniform", random_events(5_000_000, 1_000_000, *size))

    events = random_events(3_000_000, 3_000_000, 640, 480)
    seconds = race(
        {
            "csv": lambda: csv_rows.write(io.BytesIO(), events.columns()),
            "simulator": Simulator(duration="2s").record,
        },
        2,
    )
    card.row("Writing events as CSV", len(events) / seconds["csv"] / 1e6, " M rows/s")
    card.row("Simulating 240×180 at 150°/s", 2 / seconds["simulator"], "× real time")
    card.finish()


if __name__ == "__main__":
    main()
