"""Event streams for tests."""

import numpy as np

from irispipe_nodes.dvs.events import Events


def random_events(count, span_us, width=24, height=18, *, seed=0, disorder_us=0, start_us=0):
    random = np.random.default_rng(seed)
    t = np.sort(random.integers(0, span_us, count)) - random.integers(0, disorder_us + 1, count)
    x, y, p = (random.integers(0, limit, count) for limit in (width, height, 2))
    return Events(t + start_us, x, y, p, width, height)


def events_at(*times):
    zeros = np.zeros(len(times), int)
    return Events(times, zeros, zeros, zeros + 1, 2, 2)


def random_packets(events, random):
    cuts = np.sort(random.integers(0, len(events) + 1, random.integers(0, 40)))
    return [events[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]


def rows(events):
    return events.to_structured().tolist()
