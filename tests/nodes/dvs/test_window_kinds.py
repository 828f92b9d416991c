import numpy as np
import pytest

from irispipe import Graph, InputError
from irispipe_nodes.dvs.binning.grids import polarity_planes, voxel_grid
from irispipe_nodes.dvs.count_windows import CountWindows
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.dvs.windows import Windows, bin_events
from tests.nodes.dvs.streams import events_at, random_events, random_packets, rows


def streamed(events, windows, seed, hold_us=0):
    bins = []
    for packet in filter(len, random_packets(events, np.random.default_rng(seed))):
        bins += [*windows.push(packet), *windows.advance(int(packet.t[-1]) - hold_us)]
    return [*bins, *windows.finish()]


def assert_merges_into(bins, events):
    merged = Bin.merge(bins)
    assert sorted(rows(merged.events)) == sorted(rows(events))
    assert np.array_equal(merged.counts, Bin.of(events, 0, 0).counts)


@pytest.mark.parametrize("disorder_us", [0, 400])
@pytest.mark.parametrize("step_us", [130, 500, 1000])
def test_sliding_windows_follow_the_definition(step_us, disorder_us):
    for seed in range(8):
        events = random_events(20 + 150 * seed, 9000, 5, 3, seed=seed, disorder_us=disorder_us)
        windows = Windows(1000, step_us=step_us)
        bins = streamed(events, windows, seed, disorder_us)
        first, end = int(events.t.min()), int(events.t.max()) + 1
        starts = range(first, end - 1000 + step_us, step_us)
        assert [(b.t_start_us, b.t_end_us) for b in bins] == [
            (t, min(t + 1000, end)) for t in starts
        ]
        for window in bins:
            inside = events[(events.t >= window.t_start_us) & (events.t < window.t_end_us)]
            assert sorted(rows(window.events)) == sorted(rows(inside))
            assert np.array_equal(window.counts, Bin.of(inside, 0, 0).counts)
        assert (windows.tally.events, windows.tally.late) == (len(events), 0)
        assert_merges_into(bins, events)


def test_a_skipped_silence_misses_no_sliding_window():
    bins = bin_events(events_at(0, 10**6 + 1, 10**6 + 30), Windows(10, max_empty=2, step_us=4))
    assert [b.t_start_us - 10**6 for b in bins if 10**6 + 1 in b.events.t] == [-8, -4, 0]


@pytest.mark.parametrize(("count", "step"), [(1, 1), (64, 64), (100, 100), (100, 30), (900, 7)])
def test_count_windows_follow_the_definition(count, step):
    events = random_events(400, 9000, disorder_us=50)
    parts = [events[at : at + count] for at in range(0, max(400 - count, 0) + step, step)]
    for seed in range(5):
        bins = streamed(events, windows := CountWindows(count, step), seed)
        assert [(b.t_start_us, b.t_end_us, rows(b.events)) for b in bins] == [
            (part.t.min(), part.t.max() + 1, rows(part)) for part in parts
        ]
        assert windows.tally.events == 400
        assert_merges_into(bins, events)


def test_count_windows_mark_gaps_skip_strays_and_end_at_a_restart():
    windows = CountWindows(4, 2)
    bins = list(windows.push(events_at(*range(5))))
    windows.gap()
    bins += [
        *windows.push(Events([5], [9], [0], [1], 2, 2)),
        *windows.push(events_at(*range(5, 10))),
    ]
    assert [b.complete for b in bins] == [True, False, False, True]
    assert windows.tally.outside == 1
    bins = bin_events(events_at(*[10**9] * 10, *range(200)), CountWindows(150))
    assert [len(b.events) for b in bins] == [10, 150, 50]


def test_grids_follow_their_definitions():
    events = random_events(2000, 9000, 5, 3, disorder_us=50, start_us=1_700_000_000_000_000)
    planes, voxels = np.zeros((2, 3, 5)), np.zeros((4, 3, 5))
    for t, x, y, p in rows(events):
        planes[p, y, x] += 1
        place = 3 * (t - events.t.min()) / np.ptp(events.t)
        voxels[:, y, x] += (2 * p - 1) * np.maximum(1 - abs(np.arange(4) - place), 0)
    assert np.array_equal(polarity_planes(events), planes)
    assert voxel_grid(events, 4) == pytest.approx(voxels, abs=1e-4)


def test_counts_do_not_wrap():
    (window,) = bin_events(events_at(*[0] * 70_000), 10)
    window = window.with_grids(True, 1)
    assert window.counts[0, 0] == window.planes[1, 0, 0] == window.voxels[0, 0, 0] == 70_000


def binned(events, processes="one", **settings):
    graph = Graph("kinds")
    graph.feed("camera", events.split(70))
    graph.add("binner", "dvs.binner", input="camera", **settings)
    graph.collect("binner")
    return graph.run(processes=processes).outputs["binner"]


def test_the_node_sends_grids_that_survive_another_process_and_a_merge():
    events = random_events(500, 9000)
    bins = binned(events, "each", count=200, count_step=100, planes=True, voxels=3)
    assert [(len(b.events), b.repeated) for b in bins] == [(200, 0), *[(200, 100)] * 3]
    assert all(np.array_equal(b.planes[1] - b.planes[0], b.counts) for b in bins)
    assert np.array_equal(Bin.merge(bins).voxels, voxel_grid(events, 3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"count": 5, "window": "1ms"}, "Remove one kind"),
        ({"count_step": 5}, "needs `count`"),
        ({"step": "26ms"}, "no longer than the window"),
        ({"count": 5, "count_step": 6}, "no more than `count`"),
        ({"voxels": 99}, "cells"),
    ],
)
def test_settings_that_conflict_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        binned(random_events(5, 5, 1280, 720), **settings)
