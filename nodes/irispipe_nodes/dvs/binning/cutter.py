"""The base of windows by time and by count: their tally, stray times and clock restarts."""

from collections.abc import Iterator
from dataclasses import dataclass

from irispipe import InputError
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.dvs.restarts import NEVER, STALE_US, ClockWatch, HeldEvents, Kind, Piece


@dataclass
class WindowTally:
    """What went into the windows, and what was wrong with the stream."""

    windows: int = 0
    events: int = 0
    late: int = 0
    early: int = 0
    outside: int = 0
    incomplete_windows: int = 0
    skipped_windows: int = 0
    clock_restarts: int = 0


class WindowCutter:
    """Bins one stream. The methods that return bins are generators: run each to its end."""

    def __init__(self) -> None:
        self.tally = WindowTally()
        self._size = (0, 0)
        self._newest_us = NEVER
        self._watch, self._held = ClockWatch(), HeldEvents()
        self._strays: list[Events] = []
        """Events with stray times, which wait for the next event that has a steady one."""
        self._ready: list[Bin] = []
        """Bins that closed in `gap`, which can't return them."""
        self._reset()

    def push(self, events: Events) -> Iterator[Bin]:
        """Take the next packet."""
        if not len(events):
            return iter(())
        if self._size not in ((0, 0), size := (events.width, events.height)):
            raise InputError(f"the sensor's size changed from {self._size} to {size}")
        self._size = size
        return self._handle(self._held.release(self._watch.read(events.t), events))

    def advance(self, t_us: int) -> Iterator[Bin]:
        """Close the windows that end by `t_us`, before which the stream is complete."""
        # After a restart, progress far ahead of the events may still be on the old clock.
        if self.tally.clock_restarts and t_us > self._newest_us + STALE_US:
            t_us = NEVER
        if self._ready or len(self._watch.undecided):
            yield from self._handle(self._held.release(self._watch.read(reached_us=t_us)))
            t_us = self._watch.decided_until(t_us)
        yield from self._close_until(t_us)

    def gap(self) -> None:
        """Note that events were lost between the last packet and the next."""
        self._ready = list(self._handle(self._held.release(self._watch.gap())))

    def finish(self) -> Iterator[Bin]:
        """Close every window. The last ends 1 µs after the last event."""
        yield from self._handle(self._held.release(self._watch.settle()))
        yield from self._close_all()

    def _handle(self, pieces: list[Piece]) -> Iterator[Bin]:
        if self._ready:
            ready, self._ready = self._ready, []
            yield from ready
        for run, events in pieces:
            if run.kind is Kind.STEADY:
                self._before_admit(events)
                self._newest_us = run.newest_us
                yield from self._admit(events, run.lag_us)
            elif run.kind is Kind.GAP:
                self._mark_gap()
            elif run.kind is Kind.RESTART:
                yield from self._close_all()
                self.tally.clock_restarts += 1
                self._newest_us = NEVER
                self._reset()
            else:
                self.tally.late += len(events) * (run.kind is Kind.STRAY_BEHIND)
                self.tally.early += len(events) * (run.kind is Kind.STRAY_AHEAD)
                self._strays.append(events)

    def _reset(self) -> None:
        """Start afresh, on a new clock."""
        raise NotImplementedError

    def _before_admit(self, events: Events) -> None:
        """Admit the waiting `_strays`, now that these steady events have come after them."""
        raise NotImplementedError

    def _admit(self, events: Events, lag_us: int) -> Iterator[Bin]:
        """Take events that are at most `lag_us` behind the newest before them."""
        raise NotImplementedError

    def _mark_gap(self) -> None:
        """Note that events were lost after those admitted so far."""
        raise NotImplementedError

    def _close_until(self, t_us: int) -> Iterator[Bin]:
        return iter(())

    def _close_all(self) -> Iterator[Bin]:
        raise NotImplementedError
