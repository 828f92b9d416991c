"""Cuts a paced source's events into short packets, so that they are sent on time."""

from collections.abc import Iterable, Iterator

import numpy as np

from irispipe import Emit, Gap, Progress
from irispipe_nodes.dvs.events import Events


def paced(
    packets: Iterable[Events | Emit | Gap | Progress], pace: float | None, hold_ns: int
) -> Iterator[Events | Emit | Gap | Progress]:
    """Cut packets to a millisecond of wall time each, and yield `Progress` during silences.

    `Progress` stays `hold_ns` behind. Anything other than `Events` is passed on unchanged.
    """
    if pace is None:
        yield from packets
        return
    tick_us = max(round(1000 * pace), 1)
    sent_us: int | None = None
    for events in packets:
        if not isinstance(events, Events):
            yield events
            continue
        newest = np.maximum.accumulate(events.t)
        start = 0
        while start < len(events):
            first_us = int(newest[start])
            for t_us in range(
                first_us if sent_us is None else sent_us + tick_us, first_us, tick_us
            ):
                yield Progress(t_us * 1000 - hold_ns)
            stop = int(newest.searchsorted(first_us + tick_us))
            yield events[start:stop]
            start, sent_us = stop, int(newest[stop - 1])
