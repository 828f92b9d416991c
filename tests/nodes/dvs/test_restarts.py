"""Stray times and clock restarts, as the reader, the binner, feeds and filters all judge them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from irispipe import Emit, Gap, Graph, Progress
from irispipe_nodes.dvs.count_windows import CountWindows
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats import binary
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.playing.excerpt import Excerpt
from irispipe_nodes.dvs.playing.playback import Playback
from irispipe_nodes.dvs.recording import Recording
from irispipe_nodes.dvs.restarts import ClockWatch
from irispipe_nodes.dvs.windows import Windows, bin_events
from irispipe_nodes.feeds.source import LiveSource
from irispipe_nodes.feeds.stream_clock import StreamClock
from irispipe_nodes.filters import noise
from tests.nodes.dvs.streams import events_at, random_events, random_packets, rows
from tests.nodes.recordings import samples

START, FAR, SECOND = 10**8, 2 * 10**9, 10**6
CALM = list(range(START, START + 30_000, 100))


def amid(*times):
    return [*CALM[:150], *times, *CALM[150:]]


STREAMS = {  # Times, and then how many restarts and strays they have.
    "one behind": (amid(3), 0, 1),
    "one ahead": (amid(FAR), 0, 1),
    "99 behind": (amid(*range(99)), 0, 99),
    "99 ahead": (amid(*range(FAR, FAR + 99)), 0, 99),
    "both ways": (amid(FAR, 3, FAR), 0, 3),
    "the first": ([FAR, *CALM], 0, 1),
    "the last": ([*CALM, 3], 0, 1),
    "the last but one": ([*CALM[:-1], FAR, CALM[-1]], 0, 1),
    "restart": ([*CALM, *range(0, 10_000, 100)], 1, 0),
    "restart after a silence": ([*CALM, START + 3 * SECOND, *range(0, 20_000, 100)], 1, 0),
    "silence": ([*CALM, *(t + 3 * SECOND for t in CALM)], 0, 0),
    "one behind in a silence": ([*CALM, *(t + 3 * SECOND for t in amid(START - SECOND))], 0, 1),
    "sparse": ([START + 2 * SECOND * number for number in range(6)], 0, 0),
}
each_stream = pytest.mark.parametrize(
    ("times", "restarts", "strays"), STREAMS.values(), ids=STREAMS
)


def spans(bins):
    return [(b.t_start_us, b.t_end_us, b.events.t.tolist()) for b in bins]


def test_verdicts_are_the_same_for_any_packets_however_wild_the_times():
    def verdicts(packets):
        watch = ClockWatch(run_length=4)
        runs = [*(run for packet in packets for run in watch.read(packet.t)), *watch.settle()]
        return [(run.kind, run.era) for run in runs for _ in range(run.rows)]

    for seed in range(60):
        random = np.random.default_rng(seed)
        levels = np.repeat(random.integers(0, 9 * SECOND, 50), random.integers(1, 7, 50))
        events = events_at(*levels + np.arange(len(levels)))
        whole = verdicts([events])
        assert len(whole) == len(events)
        assert whole == verdicts(events.split(1)) == verdicts(random_packets(events, random))


@each_stream
def test_the_reader_and_the_binner_agree_at_any_packet_size_and_speed(
    times, restarts, strays, monkeypatch
):
    samples.dat(Path("a.dat"), events := events_at(*times))
    expected = spans(bin_events(events, Windows(10_000, max_empty=3)))
    assert [t for *_, inside in expected for t in inside] == times
    for block, size, pace in [(10**6, 10**6, None), (1, 1, None), (37, 7, 5.0), (200, 1, 5.0)]:
        monkeypatch.setattr(binary, "BLOCK_EVENTS", block)
        recording, windows, bins = Recording("a.dat"), Windows(10_000, max_empty=3), []
        playback, progress_ns = Playback(recording, [], Excerpt(), pace), 0
        for part in playback.play(size, 1):
            if isinstance(part, Progress):
                t_ns = part.t_ns
            else:
                bins += windows.push(part.payload if isinstance(part, Emit) else part)
                t_ns = (
                    part.t_ns if isinstance(part, Emit) else part.span_ns()[1]
                ) - playback.hold_ns
            if t_ns > progress_ns:
                bins += windows.advance((progress_ns := t_ns) // 1000)
        assert spans([*bins, *windows.finish()]) == expected
        seen, tally = recording.seen, windows.tally
        assert (seen.restarts, seen.strays) == (restarts, strays)
        assert (tally.clock_restarts, tally.late + tally.early) == (restarts, strays)


@each_stream
@pytest.mark.parametrize("size", [2, 7, 1000])
def test_a_feed_agrees_too(times, restarts, strays, size):
    if times[0] == FAR:  # A feed can't wait with its first time.
        restarts, strays = 1, 0
    clock, items = StreamClock(), []
    for packet in events_at(*times).split(size):
        items += clock.stamp(packet, 0)
    items += clock.flush(0)
    placed = Events.merge([item for item in items if isinstance(item, Events)]).t
    assert (clock.restarts, items.count(Gap()), clock.strays) == (restarts, restarts, strays)
    assert len(placed) == len(times)
    assert np.diff(placed).min() >= 0 if restarts else placed.tolist() == times
    assert clock.reached_us == (placed[-1] if restarts else max(t for t in times if t < FAR))


def test_a_feed_does_not_hold_back_the_end_of_a_silence():
    clock = StreamClock()
    assert list(clock.stamp(events_at(0), 0))
    assert list(clock.stamp(events_at(5 * SECOND), 5 * SECOND))
    assert not list(clock.stamp(events_at(50 * SECOND), 5 * SECOND))
    assert rows(*clock.pause(6 * SECOND)) == rows(events_at(50 * SECOND))


class StrayFeed(LiveSource):
    def size(self):
        return 2, 2

    def receive(self):
        yield from events_at(*amid(FAR), 3).split(151)


def test_a_feed_keeps_its_strays_and_they_close_no_window():
    graph = Graph("strays").add("camera", StrayFeed, silence="100s")
    graph.add("binner", "dvs.binner", input="camera", window="10ms")
    graph.collect("binner")
    result = graph.run()
    assert [len(window.events) for window in result.outputs["binner"]] == [100, 101, 101]
    results = result.summary["nodes"]["camera"]["results"]
    assert (results["events"], results["strays"], results["clock_restarts"]) == (302, 2, 0)


def test_a_stray_stretches_no_window_and_is_not_carried_on():
    events = events_at(*amid(FAR, 3))
    assert max(b.t_end_us - b.t_start_us for b in bin_events(events, CountWindows(40))) == 3901
    bins = bin_events(events, Windows(10_000, step_us=5000))
    assert sum(FAR in window.events.t for window in bins) == 1


@pytest.mark.parametrize("kind", [noise.RefractoryFilter, noise.BackgroundActivity])
def test_filters_forget_the_old_clock(kind):
    clip = random_events(3000, 3 * SECOND, 60, 60)
    alone = kind(60, 60, 20_000)(clip)
    for size in (13, 77, 6000):
        apply = kind(60, 60, 20_000)
        kept = Events.merge([apply(part) for part in Events.merge([clip, clip]).split(size)])
        again = kept[len(alone) :]
        assert rows(again[again.t > 200_000]) == rows(alone[alone.t > 200_000])


def folder(times, imu_us):
    Path("run").mkdir()
    np.savetxt("run/events.txt", events_at(*times).to_structured(), "%d", header="t_us x y p")
    readings = np.c_[imu_us, np.ones((len(imu_us), 6))]
    np.savetxt("run/imu.txt", readings, "%d")
    return Path("run")


@pytest.mark.parametrize(("size", "speed"), [(1, "max"), (1000, 1.0)])
def test_stray_times_in_a_pipeline_claim_no_restart_and_stall_nothing(size, speed):
    times, imu_us = amid(FAR, 3), [*CALM[:90:3], FAR, *CALM[90::3]]
    graph = Graph("strays")
    graph.add("camera", "dvs.file", path=folder(times, imu_us), packet_size=size, speed=speed)
    graph.add("binner", "dvs.binner", input="camera", window="10ms")
    graph.collect("binner")
    graph.collect("camera.imu")
    result = graph.run()
    assert [len(window.events) for window in result.outputs["binner"]] == [100, 102, 100]
    assert Imu.merge(result.outputs["camera.imu"]).t_us.tolist() == imu_us
    warnings = str([node["warnings"] for node in result.summary["nodes"].values()])
    assert "2 events have a stray time" in warnings
    assert "restart" not in warnings


@pytest.mark.parametrize(("start_ms", "end_ms"), [(10, None), (10, 20), (20, 40), (35, 50)])
@pytest.mark.parametrize("block", [7, 1000])
def test_start_and_end_count_running_time_through_a_restart(start_ms, end_ms, block, monkeypatch):
    monkeypatch.setattr(binary, "BLOCK_EVENTS", block)
    times = np.array([*CALM, *range(0, 30_000, 100)])
    running = np.where(times >= START, times - START, times + CALM[-1] - START + 1)
    inside = (running >= 1000 * start_ms) & (running < 1000 * (end_ms or 999))
    samples.dat(Path("a.dat"), replace(events_at(*times), width=9))
    for path, sides in (("a.dat", []), (folder(times, times), ["imu"])):
        excerpt = Excerpt(1000 * start_ms, end_ms and 1000 * end_ms)
        parts = list(Playback(Recording(path), sides, excerpt, None).play(50, 1))
        events = Events.merge([part for part in parts if isinstance(part, Events)])
        assert events.t.tolist() == times[inside].tolist()
    imu = Imu.merge([part for part in parts if isinstance(part, Imu)])
    assert imu.t_us.tolist() == times[inside].tolist()


def test_a_stray_does_not_lengthen_a_lap():
    samples.dat(Path("a.dat"), events_at(*amid(FAR, 3)))
    parts = Playback(Recording("a.dat"), [], Excerpt(), None).play(1000, 2)
    steady = Events.merge([part for part in parts if isinstance(part, Events)])
    assert steady.t.tolist() == [*CALM, *(t + 29_901 for t in CALM)]
