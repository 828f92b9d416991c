"""Binning and the filters against dv-processing, eventcv and evutils.

The input is 12 M real events at 640×480: a short public clip, repeated. Each library starts from
them in memory, in its own container, and ends with the frames or events that its own users get.
Filters must keep as many events as the peers do. Contenders take turns on one core, and each one's
best time counts. A call is the plain function or class, and a node is the time in its hooks in a
pipeline, without the runtime's own. The peers run as calls.

Binning makes 25 ms frames. Ours are int32 and come with their events, and those of
dv-processing and evutils 8-bit. Ours reads every time, to find events that are out of order, where
the evutils row assumes that none is. Most of eventcv's time goes to cutting windows, so the
target applies with them cut beforehand too.

`python -m tests.benchmarks.filters [binning|denoising|others]...` runs the chosen sections, or all.
evutils is under the GPL, so it is raced only if it is installed: see `gpl-peers.txt`.
It takes about 12 s.
"""

import importlib.util
import sys
from collections import deque
from datetime import timedelta
from itertools import pairwise

import dv_processing as dv
import eventcv
import faery
import numpy as np

from irispipe_nodes.dvs.count_windows import CountWindows
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.windows import Windows, bin_events
from irispipe_nodes.filters import geometry, noise
from tests.benchmarks.binner import busy_s
from tests.benchmarks.harness import Scorecard, data_folder, race

SIZE, WINDOW_US, PACKET = (640, 480), 25_000, 65_536


def real_events(count):
    """Repeat a short recording."""
    path = data_folder() / "recordings/gen3_evt2.raw"
    clip = faery.events_stream_from_file(path, dimensions_fallback=SIZE).to_array()
    t, repeats = clip["t"].astype(np.int64), -(-count // len(clip))
    t = (t + (t[-1] - t[0] + 1) * np.arange(repeats)[:, None]).ravel()
    return Events(t, *(np.tile(clip[name], repeats) for name in ("x", "y", "on")), *SIZE)


def store_of(events):
    store = dv.EventStore()
    for part in events.split(PACKET):
        columns = part.t, part.x, part.y, part.p.view(bool)
        deque(map(store.push_back, *(column.tolist() for column in columns)), 0)
    return store


def stream_of(events):
    table = np.stack([events.x, events.y, events.t, events.p], axis=1)
    return eventcv.from_numpy(table, sensor_size=SIZE, time_unit="us")


def compare(card, events, job, ours, peers, kind, **settings):
    """Race the plain call and the node against each peer, given as its callable and a target."""
    node_s = []
    contenders = {name: run for name, (run, _) in peers.items()}
    contenders |= {"call": ours, "run": lambda: node_s.append(busy_s(events, kind, **settings))}
    seconds = race(contenders, 5) | {"node": min(node_s)}
    rates = {name: f"{len(events) / took / 1e6:,.0f}" for name, took in seconds.items()}
    for name, (_, target) in peers.items():
        for way in ("call", "node"):
            card.row(
                f"{job}, as a {way}, against {name}",
                seconds[name] / seconds[way],
                "×",
                at_least=target,
                detail=f"{rates[way]} against {rates[name]} M events/s",
            )


def binning(card, events, store, stream):
    edges = range(events.t[0], events.t[-1] + WINDOW_US + 1, WINDOW_US)

    def with_dv():
        frames = dv.EdgeMapAccumulator(SIZE, 1 / 255, False, 0.5)
        for start, end in pairwise(edges):
            frames.accept(store.sliceTime(start, end))
            frames.generateFrame()

    def with_eventcv():
        for start, end in pairwise(edges):
            stream.time_window(start, end).count().numpy()

    cut = [stream.time_window(start, end) for start, end in pairwise(edges)]
    assert [len(part) for part in cut] == [len(b.events) for b in bin_events(events, WINDOW_US)]
    peers = {
        "dv-processing": (with_dv, 2),
        "eventcv": (with_eventcv, 2),
        "eventcv, cut beforehand": (lambda: deque((part.count().numpy() for part in cut), 0), 2),
    }
    if importlib.util.find_spec("evutils"):
        from evutils.dense import frame_diff
        from evutils.types import EventArray

        array = EventArray(events.t, events.x, events.y, events.p)

        def with_evutils():
            for start, stop in pairwise(array.t.searchsorted(edges).tolist()):
                frame_diff(array[start:stop], *SIZE)

        peers["evutils"] = with_evutils, 1
    else:
        card.row("evutils is installed", 0, at_least=1)
    ours = lambda: deque(bin_events(events, WINDOW_US), 0)  # noqa: E731
    compare(card, events, "Binning", ours, peers, "dvs.binner")


def filtered(apply, events):
    return sum(len(apply(packet)) for packet in events.split(PACKET))


def denoising(card, events, store, stream):
    def with_dv():
        denoiser = dv.noise.BackgroundActivityNoiseFilter(SIZE, timedelta(milliseconds=2))
        kept = 0
        for start in range(0, len(events), PACKET):
            denoiser.accept(store.slice(start, min(PACKET, len(events) - start)))
            kept += denoiser.generateEvents().size()
        return kept

    def ours():
        return filtered(noise.BackgroundActivity(*SIZE, 2000), events)

    assert ours() == with_dv() == len(stream.background_activity_filter(1999))
    peers = {
        "dv-processing": (with_dv, 2.5),
        "eventcv": (lambda: stream.background_activity_filter(1999), 2.5),
    }
    compare(card, events, "Background activity", ours, peers, "dvs.denoise")


def others(card, events, store, stream):
    def ours():
        return filtered(noise.RefractoryFilter(*SIZE, 1000), events)

    assert ours() == len(stream.refractory_filter(1000))
    peers = {"eventcv": (lambda: stream.refractory_filter(1000), None)}
    compare(card, events, "Refractory", ours, peers, "dvs.refractory")
    jobs = {
        "Hot pixels": lambda: filtered(noise.HotPixelFilter(*SIZE), events),
        "Crop to a quarter": lambda: filtered(geometry.Cropper(160, 120, 320, 240), events),
        "Flip": lambda: filtered(geometry.Flipper(True, True), events),
        "Downsample": lambda: filtered(geometry.Downsampler(2), events),
        "Windows of 100,000 events": lambda: deque(bin_events(events, CountWindows(100_000)), 0),
        "25 ms every 5 ms": lambda: deque(bin_events(events, Windows(25_000, step_us=5000)), 0),
        "Planes": lambda: deque((b.with_grids(True, 0) for b in bin_events(events, 25_000)), 0),
        "5 voxels": lambda: deque((b.with_grids(False, 5) for b in bin_events(events, 25_000)), 0),
    }
    for job, seconds in race(jobs, 2).items():
        card.row(job, len(events) / seconds / 1e6, " M events/s")


def main():
    sections = {section.__name__: section for section in (binning, denoising, others)}
    chosen = [sections[name] for name in sys.argv[1:] or sections]
    card, events = Scorecard(), real_events(12_000_000)
    containers = store_of(events), stream_of(events)
    for section in chosen:
        section(card, events, *containers)
    card.finish()


if __name__ == "__main__":
    main()
