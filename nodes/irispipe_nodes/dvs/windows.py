"""Cutting a stream of events into windows of stream time.

Windows lie on a grid that starts at the earliest event. Events wait, uncopied, until their window
closes. Progress decides only when that happens, so with no late events the bins are the same
however the stream is cut into packets and whichever progress values are seen.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from irispipe import InputError
from irispipe_nodes.dvs.backlog import Backlog, survey
from irispipe_nodes.dvs.events import Bin, Events

MAX_EMPTY = 2500
DISORDER_US = 100
"""How far out of order the events lost in a gap are taken to have been, at least."""
STALE_US = 1_000_000
"""An event further than this behind the newest is late, whatever the progress."""
RESTART_EVENTS = 100
"""This many stale events in a row mean that the sensor's clock has restarted."""
_NEVER, _FOREVER = -(2**62), 2**62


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


class Windows:
    """Bins one stream. The methods that return bins are generators: run each to its end."""

    def __init__(self, window_us: int, max_empty: int = MAX_EMPTY) -> None:
        if window_us < 1:
            raise InputError("a window lasts at least 1 µs")
        self.window_us, self.max_empty = window_us, max_empty
        self.tally = Tally()
        self._blank: Bin | None = None
        self._size = (0, 0)
        self._stale: list[Events] = []
        self._gaps: list[tuple[int, int]] = []
        self._begin()

    def _begin(self) -> None:
        self._backlog = Backlog()
        self._start_us: int | None = None
        """Where the oldest open window starts, once any has closed."""
        self._newest_us = _NEVER
        self._empty_run = 0

    def push(self, events: Events) -> Iterator[Bin]:
        """Take the next packet."""
        if not len(events):
            return
        if self._size not in ((0, 0), size := (events.width, events.height)):
            raise InputError(f"the sensor's size changed from {self._size} to {size}")
        self._size = size
        if self._gaps and self._gaps[-1][1] == _FOREVER:
            since_us = self._gaps.pop()[0]
            until_us = max(int(events.t[0]), self._newest_us) + self._disorder_us()
            self._gaps.append((since_us, until_us))
        while len(events):
            fresh, newest_us, lag_us = survey(events.t, self._newest_us, STALE_US)
            if fresh:
                self._admit_stale()
                self._admit(events if fresh == len(events) else events[:fresh], newest_us, lag_us)
                yield from self._close_until(newest_us - STALE_US)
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
            self._gaps.clear()
            self._begin()

    def advance(self, t_us: int) -> Iterator[Bin]:
        """Close the windows that end by `t_us`, before which the stream is complete."""
        # Progress can't go back, so after a restart it still tells the old clock's time.
        return self._close_until(_NEVER if self.tally.clock_restarts else t_us)

    def gap(self) -> None:
        """Note that events were lost between the last packet and the next."""
        if not self._gaps or self._gaps[-1][1] != _FOREVER:
            self._gaps.append((self._newest_us - self._disorder_us(), _FOREVER))

    def finish(self) -> Iterator[Bin]:
        """Close every window. The last ends 1 µs after the last event."""
        self._admit_stale()
        yield from self._close_until(self._newest_us)
        if self._backlog:
            start_us = self._backlog.oldest_us() if self._start_us is None else self._start_us
            yield self._close(start_us, max(self._newest_us, start_us) + 1)

    def _disorder_us(self) -> int:
        return max(DISORDER_US, self._backlog.lag_us)

    def _admit(self, events: Events, newest_us: int, lag_us: int) -> None:
        self._newest_us = newest_us
        if self._start_us is not None and events.t[0] - lag_us < self._start_us:
            late = int(np.count_nonzero(events.t < self._start_us))
            self.tally.late += late
            if late:
                self._backlog.add(events, lag_us, np.maximum(events.t, self._start_us))
                return
        self._backlog.add(events, lag_us, events.t)

    def _admit_stale(self) -> None:
        """Put stray old events, which did not prove to be a restart, with the newest."""
        for events in self._stale:
            self.tally.late += len(events)
            open_us = max(self._newest_us, _NEVER if self._start_us is None else self._start_us)
            self._backlog.add(events, 0, np.full(len(events), open_us))
        self._stale.clear()

    def _close_until(self, t_us: int) -> Iterator[Bin]:
        while self._start_us is not None or self._backlog:
            start_us = self._backlog.oldest_us() if self._start_us is None else self._start_us
            if self._empty_run >= self.max_empty:
                if not self._backlog:
                    return
                skipped = (min(self._backlog.oldest_us(), t_us) - start_us) // self.window_us
                if skipped > 0:
                    self.tally.skipped_windows += skipped
                    self._start_us = start_us = start_us + skipped * self.window_us
            if start_us + self.window_us > t_us:
                return
            yield self._close(start_us, start_us + self.window_us)

    def _close(self, start_us: int, end_us: int) -> Bin:
        self._start_us, tally, complete = end_us, self.tally, True
        tally.windows += 1
        if self._gaps:
            self._gaps = [gap for gap in self._gaps if gap[1] >= start_us]
            complete = all(since_us >= end_us for since_us, _ in self._gaps)
            tally.incomplete_windows += not complete
        if (events := self._backlog.take(end_us)) is None:
            self._empty_run += 1
            self._blank = self._blank or Bin.of(Events.none(*self._size), 0, 0)
            return Bin(start_us, end_us, self._blank.counts, self._blank.events, complete)
        self._empty_run = 0
        window = Bin.of(events, start_us, end_us, complete)
        tally.events += (inside := len(window.events.t))
        tally.outside += len(events.t) - inside
        return window


def bin_events(packets: Events | Iterable[Events], window_us: int) -> Iterator[Bin]:
    """Bin events, or a stream of packets of them, without a pipeline.

    Events may be up to a second out of order. `Windows` gives more control, and a `Tally`.
    """
    windows = Windows(window_us)
    for events in [packets] if isinstance(packets, Events) else packets:
        yield from windows.push(events)
    yield from windows.finish()
