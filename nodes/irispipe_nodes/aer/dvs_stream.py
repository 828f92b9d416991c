"""Decides when each event of a DVS stream reaches the bus, following the stream's clock."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from irispipe import Emit, freeze
from irispipe_nodes.aer.carriers import EventsCarrier
from irispipe_nodes.aer.ties import Arrivals, TieSpreader
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.restarts import NEVER, STALE_US, ClockWatch, HeldEvents, Kind, Piece


class DvsStream:
    """The bus's own clock never goes back: if the stream's restarts, the two differ from then on.

    Without a `spreader`, events that share a timestamp reach the bus at once.
    """

    def __init__(
        self, carrier: EventsCarrier, spreader: TieSpreader | None, progress_ns: int
    ) -> None:
        self._carrier, self._spreader = carrier, spreader
        self._watch, self._held = ClockWatch(), HeldEvents()
        self._newest_us, self._progress_ns, self._restarts = NEVER, progress_ns, 0

    def offer(self, events: Events, after_gap: bool) -> Iterator[Emit]:
        if after_gap and 1000 * events.t.item(0) < self._progress_ns:
            self._watch = ClockWatch()  # The clock restarted during the gap.
            yield from self._restart(events.t.item(0))
        yield from self._follow(self._held.release(self._watch.read(events.t), events))

    def advance(self, t_ns: int) -> Iterator[Emit]:
        """Learn that no event before `t_ns` will follow."""
        if self._restarts and t_ns > 1000 * (self._newest_us + STALE_US):
            # This progress may still be on the old clock, so it says only that nothing may be held.
            yield from self._empty_bus()
            return
        if len(self._watch.undecided):
            yield from self._follow(self._held.release(self._watch.read(reached_us=t_ns // 1000)))
            t_ns = min(t_ns, 1000 * self._watch.decided_until(t_ns // 1000))
        self._progress_ns = t_ns
        if self._spreader and (arrivals := self._spreader.advance(t_ns)):
            yield from self._carrier.offer(*arrivals)
        yield from self._carrier.advance(t_ns + self._carrier.shift_ns)

    def drain(self) -> Iterator[Emit]:
        """Serve all events that are held or wait."""
        yield from self._follow(self._held.release(self._watch.settle()))
        yield from self._empty_bus()

    def report(self) -> dict[str, Any]:
        figures = self._carrier.report()
        figures["ties"] = "spread" if self._spreader else "simultaneous"
        figures["clock_restarts"] = self._restarts
        if self._spreader:
            figures |= self._spreader.report()
        if self._carrier.outside:
            figures["outside"] = self._carrier.outside
        return figures

    def _follow(self, pieces: list[Piece]) -> Iterator[Emit]:
        for run, events in pieces:
            if run.kind is Kind.RESTART:
                yield from self._restart(run.newest_us)
                continue
            if run.kind is not Kind.STEADY:  # Events with stray timestamps take the current time.
                now_us = freeze(np.full(len(events), run.newest_us))
                events = events.with_columns(now_us, events.x, events.y, events.p)
            self._newest_us = run.newest_us
            if arrivals := self._arrivals(events):
                yield from self._carrier.offer(*arrivals)

    def _arrivals(self, events: Events) -> Arrivals | None:
        if self._spreader:
            return self._spreader.offer(events)
        return Arrivals(events, freeze(1000 * events.t))

    def _restart(self, t_us: int) -> Iterator[Emit]:
        """Empty the bus, and go on a microsecond later with the stream's clock at `t_us`."""
        yield from self._empty_bus()
        carrier = self._carrier
        stream_ns = max(1000 * self._newest_us, self._progress_ns)
        bus_us = max(stream_ns + carrier.shift_ns, carrier.delivered_ns) // 1000
        carrier.shift_ns = 1000 * (bus_us + 1 - t_us)
        self._newest_us = self._progress_ns = NEVER
        self._restarts += 1
        if self._spreader:
            self._spreader.restart()

    def _empty_bus(self) -> Iterator[Emit]:
        if self._spreader and (arrivals := self._spreader.drain()):
            yield from self._carrier.offer(*arrivals)
        yield from self._carrier.drain()
