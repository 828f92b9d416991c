"""What all kinds of window share: the tally, and telling stray old events from a new clock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from irispipe import InputError
from irispipe_nodes.dvs.backlog import survey
from irispipe_nodes.dvs.events import Bin, Events

STALE_US = 1_000_000
"""An event further than this behind the newest is late, whatever the progress."""
RESTART_EVENTS = 100
"""This many stale events in a row mean that the sensor's clock has restarted."""
NEVER = -(2**62)


@dataclass
class Tally:
    """What went into the windows, and what was wrong with the stream."""

    windows: int = 0
    events: int = 0
    late: int = 0
    outside: int = 0
    incomplete_windows: int = 0
    skipped_windows: int = 0
    clock_restarts: int = 0


class Cutter:
    """Bins one stream. The methods that return bins are generators: run each to its end."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._size = (0, 0)
        self._newest_us = NEVER
        self._stale: list[Events] = []
        self._begin()

    def push(self, events: Events) -> Iterator[Bin]:
        """Take the next packet."""
        if not len(events):
            return
        if self._size not in ((0, 0), size := (events.width, events.height)):
            raise InputError(f"the sensor's size changed from {self._size} to {size}")
        self._size = size
        self._resume(events)
        while len(events):
            fresh, newest_us, lag_us = survey(events.t, self._newest_us, STALE_US)
            if fresh:
                self._admit_stale()
                self._newest_us = newest_us
                yield from self._admit(events if fresh == len(events) else events[:fresh], lag_us)
            if fresh == len(events):
                return
            events = events[fresh:]
            wanted = RESTART_EVENTS - sum(map(len, self._stale))
            stale = int(np.cumprod(events.t[:wanted] < newest_us - STALE_US).sum())
            if stale < wanted:
                self._stale.append(events[:stale])
                events = events[stale:]
                continue
            if self._stale:
                events, self._stale = Events.merge([*self._stale, events]), []
            yield from self.finish()
            self.tally.clock_restarts += 1
            self._newest_us = NEVER
            self._begin()

    def advance(self, t_us: int) -> Iterator[Bin]:
        """Close the windows that end by `t_us`, before which the stream is complete."""
        return iter(())

    def gap(self) -> None:
        """Note that events were lost between the last packet and the next."""
        raise NotImplementedError

    def finish(self) -> Iterator[Bin]:
        """Close every window. The last ends 1 µs after the last event."""
        raise NotImplementedError

    def _begin(self) -> None:
        """Start afresh, on a new clock."""
        raise NotImplementedError

    def _resume(self, events: Events) -> None:
        """See a packet before it is admitted."""

    def _admit(self, events: Events, lag_us: int) -> Iterator[Bin]:
        """Take events that are at most `lag_us` behind the newest before them."""
        raise NotImplementedError

    def _admit_stale(self) -> None:
        """Take the stray old events in `_stale`, which did not prove to be a restart."""
        raise NotImplementedError
