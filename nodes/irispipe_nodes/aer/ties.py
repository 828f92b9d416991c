"""Gives DVS events arrival times finer than their timestamps.

A timestamp says only in which tick of the sensor's clock an event came. The n events of a tick are
taken to come at 0, 1/n, 2/n and so on of it, so they are held, and put in order, until n is
certain. With no late events, the times depend neither on the packets nor on when progress comes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.aer.addresses import Times
from irispipe_nodes.dvs.cutter import STALE_US
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.tick import learn_tick, no_evidence
from irispipe_nodes.jit import kernel

_FIRST, _LAST = -(2**61), 2**61
_COUNTS = np.dtype([(name, "i8") for name in ("newest", "unordered", "late", "tied", "tick")])


class Arrivals(NamedTuple):
    events: Events
    t_ns: Times


class TieSpreader:
    """Spreads one stream. Without `tick_us`, it learns the tick from the events so far."""

    def __init__(self, tick_us: int | None = None) -> None:
        self._tick_us, self._evidence = tick_us or 0, no_evidence()
        self._counts = np.zeros(1, _COUNTS)
        self._counts["newest"], self._counts["tick"] = _FIRST, tick_us or 1
        self._held: list[Events] = []
        self._places: list[Times] = []
        """The sort key of each held event: see `_place`."""
        self._first_place, self._in_order = _LAST, True
        self._open_us = _FIRST
        """The ticks before this are complete."""

    def offer(self, events: Events) -> Arrivals | None:
        """Take the next events, and return those whose tick no later event can join."""
        if not len(events):
            return None
        places, first_place, in_order, newest = _place(events.t, self._open_us, self._counts)
        self._held.append(events)
        self._places.append(places)
        self._first_place = min(self._first_place, first_place)
        self._in_order &= in_order
        return self.advance(1000 * (newest - STALE_US))

    def advance(self, t_ns: int) -> Arrivals | None:
        """Learn that no event before `t_ns` will follow, and return all that are before it."""
        self._open_us = max(self._open_us, -(-t_ns // 1000))
        return self._release(2 * self._open_us)

    def drain(self) -> Arrivals | None:
        return self._release(_LAST)

    def restart(self) -> None:
        """Forget the clock. Call it after `drain`."""
        self._counts["newest"] = self._open_us = _FIRST

    def _release(self, before_place: int) -> Arrivals | None:
        if not self._held or self._first_place >= before_place:
            return None
        events, places = self._held[0], self._places[0]
        if len(self._held) > 1:
            columns = (np.concatenate([getattr(it, name) for it in self._held]) for name in "txyp")
            events = events.with_columns(*map(freeze, columns))
            places = np.concatenate(self._places)
        if not self._in_order:
            order = places.argsort(kind="stable")
            events, places, self._in_order = events[order], places[order], True
        count = int(places.searchsorted(before_place))
        self._held, self._places, self._first_place = [], [], _LAST
        if count < len(places):
            self._held, self._places = [events[count:]], [places[count:]]
            self._first_place = places.item(count)
        t_ns = _spread(places[:count], self._tick_us, self._evidence, self._counts)
        return Arrivals(events[:count], freeze(t_ns))

    def report(self) -> dict[str, int]:
        _, unordered, late, tied, tick_us = self._counts.item()
        return {"tick_ns": 1000 * tick_us, "tied": tied, "unordered": unordered, "late": late}


@kernel
def _place(t: Times, open_us: int, counts: NDArray[Any]) -> tuple[Times, int, bool, int]:
    """Return the sort keys, the lowest, whether the events are in order, and the newest time.

    A key is twice the timestamp. An event that is too late to be put in order gets the odd key just
    before the ticks that are still open, and comes at the start of those.
    """
    places, newest, lowest = np.empty(len(t), np.int64), counts[0]["newest"], _LAST
    unordered = late = 0
    for event in range(len(t)):
        unordered += t[event] < newest
        newest = max(newest, t[event])
        places[event] = place = max(2 * t[event], 2 * open_us - 1)
        late += place & 1
        lowest = min(lowest, place)
    counts[0]["newest"] = newest
    counts[0]["unordered"] += unordered
    counts[0]["late"] += late
    return places, lowest, unordered == 0, newest


@kernel
def _spread(
    places: Times, given_tick_us: int, evidence: NDArray[Any], counts: NDArray[Any]
) -> Times:
    t_ns, start = np.empty(len(places), np.int64), 0
    while start < len(places):
        t, stop, spacing_ns = (places[start] + 1) >> 1, start + 1, 0.0
        if places[start] & 1 == 0:
            while stop < len(places) and places[stop] == places[start]:
                stop += 1
            counts[0]["tick"] = tick_us = given_tick_us or learn_tick(evidence, t, stop - start)
            counts[0]["tied"] += (stop - start) * (stop - start > 1)
            spacing_ns = 1000 * tick_us / (stop - start)
        for rank in range(stop - start):
            t_ns[start + rank] = 1000 * t + np.int64(rank * spacing_ns)
        start = stop
    return t_ns
