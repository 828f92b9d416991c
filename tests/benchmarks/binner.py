"""The binner against `np.bincount`; and the reader, the simulator and the CSV sink.

Both binners turn the same columns into the same int32 frames of 25 ms. `np.bincount` gets the
faster of two usual forms, and may assume that events are in order and within the sensor.
The text rows need pandas, and are left out without it.
"""

import importlib.util
import io
import tempfile
from collections import deque
from itertools import pairwise
from pathlib import Path

import numpy as np

from irispipe import Graph
from irispipe_nodes.dvs.recording import PACKET_SIZE, Recording
from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.sinks import csv_rows
from tests.benchmarks.harness import Scorecard, data_folder, race
from tests.nodes.dvs.streams import random_events

WINDOW_US = 25_000


def bincount_frames(events, weighted):
    size = events.width * events.height
    edges = events.t.searchsorted(np.arange(events.t[0], events.t[-1] + WINDOW_US + 1, WINDOW_US))
    for start, stop in pairwise(edges):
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
        yield counts.astype(np.int32).reshape(events.height, events.width)


def node_busy_s(events):
    """Return the least time that `dvs.binner`'s hooks took in a pipeline."""
    graph = Graph("binner")
    graph.feed("camera", list(events.split(PACKET_SIZE)))
    graph.add("binner", "dvs.binner", input="camera")
    graph.add("sink", "load.sink", input="binner")
    with tempfile.TemporaryDirectory() as out:
        runs = [graph.run(out=Path(out), overwrite=True) for _ in range(7)]
    return min(run.summary["nodes"]["binner"]["busy_s"] for run in runs)


def binning(card, name, events):
    for ours, theirs in zip(
        bin_events(events, WINDOW_US), bincount_frames(events, True), strict=True
    ):
        assert np.array_equal(ours.counts, theirs)
    seconds = race(
        {
            "bin_events": lambda: deque(bin_events(events, WINDOW_US), 0),
            "weighted": lambda: deque(bincount_frames(events, True), 0),
            "two planes": lambda: deque(bincount_frames(events, False), 0),
        }
    )
    peer = min(seconds["weighted"], seconds["two planes"])
    for way, ours in (("bin_events", seconds["bin_events"]), ("dvs.binner", node_busy_s(events))):
        rates = f"{len(events) / ours / 1e6:.0f} against {len(events) / peer / 1e6:.0f} M events/s"
        measure = f"{way}, {name}, {events.width}×{events.height}"
        card.row(measure, peer / ours, "×", at_least=2, detail=rates)


def reading(card, path, **options):
    import pandas as pd

    seconds = race(
        {"ours": lambda: Recording(path).read(), "pandas": lambda: pd.read_csv(path, **options)}, 5
    )
    rate = f"{Recording(path).contents.events / seconds['ours'] / 1e6:.1f} M events/s"
    ratio = seconds["pandas"] / seconds["ours"]
    card.row(f"Reading {path.name} against pandas", ratio, "×", at_least=1, detail=rate)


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
    if importlib.util.find_spec("pandas"):
        reading(card, data / "rotation/disk/events.txt", sep=" ", header=None)
        reading(card, data / "recordings/xypt_header.csv")
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "3M-events.csv")).open("wb") as file:
                csv_rows.write(file, events.columns())
            reading(card, path, header=None)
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
