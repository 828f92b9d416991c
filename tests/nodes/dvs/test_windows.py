import dataclasses

import numpy as np
import pytest

from irispipe_nodes.dvs.binning.grids import accumulate
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.windows import Windows, bin_events
from tests.nodes.dvs.streams import events_at, random_events, random_packets, rows


def spans(bins):
    return [(b.t_start_us, b.t_end_us, b.events.t.tolist()) for b in bins]


def whole(bins):
    return [(b.t_start_us, b.t_end_us, rows(b.events), b.counts.tolist()) for b in bins]


def by_definition(events, window_us):
    first, end = int(events.t.min()), int(events.t.max()) + 1
    for start in range(first, end, window_us):
        inside = events[(events.t >= start) & (events.t < start + window_us)]
        counts = np.zeros((events.height, events.width), int)
        np.add.at(counts, (inside.y, inside.x), np.where(inside.p, 1, -1))
        yield start, min(start + window_us, end), rows(inside), counts.tolist()


def streamed(events, windows, random, hold_us):
    bins = []
    for packet in random_packets(events, random):
        bins += windows.push(packet)
        if len(packet) and random.random() < 0.6:
            bins += windows.advance(int(packet.t[-1]) - hold_us)
    return [*bins, *windows.finish()]


@pytest.mark.parametrize("start_us", [-4000, 1_700_000_000_000_000])
@pytest.mark.parametrize("disorder_us", [0, 3, 100, 2500])
def test_bins_follow_the_definition_for_any_packets_and_progress(disorder_us, start_us):
    for seed in range(12):
        random = np.random.default_rng(seed)
        count, window_us = random.choice([3, 40, 1500]), random.choice([70, 1000, 30_000])
        events = random_events(
            count, 9000, 5, 3, seed=seed, disorder_us=disorder_us, start_us=start_us
        )
        windows = Windows(int(window_us))
        bins = streamed(events, windows, random, disorder_us)
        assert whole(bins) == list(by_definition(events, window_us))
        assert (windows.tally.events, windows.tally.late) == (count, 0)


def test_progress_closes_windows_in_a_silent_scene():
    windows = Windows(10)
    assert not [*windows.advance(3), *windows.push(events_at(5, 16)), *windows.advance(14)]
    assert spans(windows.advance(35)) == [(5, 15, [5]), (15, 25, [16]), (25, 35, [])]
    assert not list(windows.finish())


def test_a_late_event_joins_the_open_window():
    windows = Windows(10)
    bins = [*windows.push(events_at(0, 12)), *windows.advance(12)]
    bins += [*windows.push(events_at(23, 4, 11)), *windows.finish()]
    assert spans(bins) == [(0, 10, [0]), (10, 20, [12, 4, 11]), (20, 24, [23])]
    assert windows.tally.late == 1


def test_no_event_is_lost_however_wrong_times_and_progress_are():
    for seed in range(30):
        random = np.random.default_rng(seed)
        events = random_events(600, 10**7, seed=seed, disorder_us=10 ** (4 + seed % 5))
        windows = Windows(200_000, max_empty=3)
        bins = streamed(events, windows, random, int(random.integers(-(10**6), 10**6)))
        assert sorted(row for b in bins for row in rows(b.events)) == sorted(rows(events))


def test_events_outside_the_sensor_are_left_out_and_counted():
    windows = Windows(10)
    events = Events([0, 1, 2, 3], [1, 2, 0, 65535], [1, 0, 2, 65535], [0, 1, 1, 1], 2, 2)
    (only,) = [*windows.push(events), *windows.finish()]
    assert (only.counts.tolist(), only.events.t.tolist()) == ([[0, 0], [0, -1]], [0])
    assert windows.tally.outside == 3


def test_only_windows_that_a_gap_touches_are_incomplete():
    windows = Windows(1000)
    bins = list(windows.push(events_at(0, 1500)))
    windows.gap()
    bins += [*windows.advance(3000), *windows.push(events_at(3500, 4500, 5500))]
    windows.gap()
    bins += windows.finish()
    assert [b.complete for b in bins] == [True, False, False, False, True, False]


JUMPS = {
    "ahead": ([0, 5, 10**15 + 7, 10**15 + 21], 7, 0),
    "one stray old event": ([10**9, 10**9 + 15, 3, 10**9 + 16], 2, 0),
    "restart": ([10**9, 10**9 + 15, *range(200)], 22, 1),
}


@pytest.mark.parametrize(("times", "count", "restarts"), JUMPS.values(), ids=JUMPS)
def test_a_jump_in_time_gives_few_windows_whatever_the_packets(times, count, restarts):
    results = []
    for seed in range(20):
        windows = Windows(10, max_empty=3)
        results.append(spans(streamed(events_at(*times), windows, np.random.default_rng(seed), 0)))
        assert (len(results[-1]), windows.tally.clock_restarts) == (count, restarts)
    assert all(result == results[0] for result in results)
    assert [t for *_, inside in results[0] for t in inside] == times


def test_a_bin_shows_on_in_red_and_off_in_blue():
    (only,) = bin_events(Events([0] * 9, [0] * 5 + [1] * 4, [0] * 9, [1] * 5 + [0] * 4, 3, 1), 10)
    assert only.picture().pixels.tolist() == [[[255, 0, 0], [0, 0, 255], [255, 255, 255]]]


def test_a_slice_is_what_the_checked_constructor_would_make():
    part = random_events(50, 10)[5:20]
    checked = dataclasses.replace(part)
    assert vars(part).keys() == vars(checked).keys()
    assert part.nbytes == checked.nbytes
    assert all(getattr(part, f.name) is getattr(checked, f.name) for f in part.payload_fields)


def test_a_subclass_of_events_is_binned_too():
    class Tagged(Events):
        tag: int

    (window,) = bin_events(Tagged([0, 1], [0, 1], [0, 0], [1, 0], 2, 1, 7), 10)
    assert window.counts.tolist() == [[1, -1]]


def test_accumulate_stays_within_its_plane():
    events = Events([0] * 4, [0, 1, 2, 1], [0, 1, 0, 2], [1, 0, 1, 1], 3, 3)
    padded = np.zeros((4, 2), np.int32)
    assert accumulate(padded[1:3], events.x, events.y, events.p) == 2
    assert padded.tolist() == [[0, 0], [1, 0], [0, -1], [0, 0]]
