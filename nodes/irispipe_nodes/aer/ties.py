"""Gives DVS events arrival times finer than their timestamps.

A timestamp says only in which tick of the sensor's clock an event came. The n events of a tick are
taken to come at 0, 1/n, 2/n and so on of it, so they are held, and put in order, until n is
certain. With no late events, the times depend neither on the packets nor on when progress comes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.aer.state import Times
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.restarts import STALE_US
from irispipe_nodes.dvs.tick import learn_tick, no_evidence
from irispipe_nodes.jit.indexing import at
from irispipe_nodes.jit.kernels import kernel

_FIRST, _LAST = -(2**61), 2**61


class Arrivals(NamedTuple):
    """DVS events, and the times at which they reach the bus."""

    events: Events
    t_ns: Times


class TieSpreader:
    """Spreads one stream. Without `tick_us`, it learns the tick from the events so far."""

    def __init__(self, tick_us: int | None = None) -> None:
        self._learns, self._tick_us = tick_us is None, tick_us or 1
        self._evidence = no_evidence()
        self._unordered = self._late = self._tied = 0
        self._held: list[Events] = []
        self._keys: list[Times] = []
        """The sort key of each held event: see `_sort_keys`."""
        self._lowest_key, self._in_order = _LAST, True
        self._newest_us = self._open_us = _FIRST
        """No further event can join a tick before `_open_us`."""

    def offer(self, events: Events) -> Arrivals | None:
        """Take the next events, and return those whose tick no later event can join."""
        if not len(events):
            return None
        keys, lowest, self._newest_us, unordered, late = _sort_keys(
            events.t, self._newest_us, self._open_us
        )
        self._unordered += unordered
        self._late += late
        self._held.append(events)
        self._keys.append(keys)
        self._lowest_key = min(self._lowest_key, lowest)
        self._in_order &= not unordered
        return self.advance(1000 * (self._newest_us - STALE_US))

    def advance(self, t_ns: int) -> Arrivals | None:
        """Learn that no event before `t_ns` will follow, and return all that are before it."""
        self._open_us = max(self._open_us, -(-t_ns // 1000))
        return self._release(2 * self._open_us)

    def drain(self) -> Arrivals | None:
        return self._release(_LAST)

    def restart(self) -> None:
        """Forget the clock. Call it after `drain`."""
        self._newest_us = self._open_us = _FIRST

    def _release(self, before_key: int) -> Arrivals | None:
        if not self._held or self._lowest_key >= before_key:
            return None
        events, keys = self._held[0], self._keys[0]
        if len(self._held) > 1:
            # This skips the checks of `Events.merge`, which would be paid for every packet.
            parts = [(part.t, part.x, part.y, part.p) for part in self._held]
            columns = map(np.concatenate, zip(*parts, strict=True))
            events = events.with_columns(*map(freeze, columns))
            keys = np.concatenate(self._keys)
        if not self._in_order:
            order = keys.argsort(kind="stable")
            events, keys, self._in_order = events[order], keys[order], True
        count = int(keys.searchsorted(before_key))
        self._held, self._keys, self._lowest_key = [], [], _LAST
        if count < len(keys):
            self._held, self._keys = [events[count:]], [keys[count:]]
            self._lowest_key = keys.item(count)
            events, keys = events[:count], keys[:count]
        t_ns, self._tick_us, tied = _spread(keys, self._tick_us, self._learns, self._evidence)
        self._tied += tied
        return Arrivals(events, freeze(t_ns))

    def report(self) -> dict[str, int]:
        counts = {"tied": self._tied, "unordered": self._unordered, "late": self._late}
        return {"tick_ns": 1000 * self._tick_us, **counts}


@kernel
def _sort_keys(t: Times, newest: int, open_us: int) -> tuple[Times, int, int, int, int]:
    """Return the sort keys, the lowest, the newest time, and how many are unordered and late.

    A key is twice the timestamp. An event that is too late to be put in order gets the odd key just
    before the ticks that are still open, and comes at the start of those.
    """
    keys, lowest = np.empty(len(t), np.int64), _LAST
    unordered = late = 0
    for event in range(len(t)):
        unordered += t[event] < newest
        newest = max(newest, t[event])
        keys[event] = key = max(2 * t[event], 2 * open_us - 1)
        late += key & 1
        lowest = min(lowest, key)
    return keys, lowest, newest, unordered, late


@kernel
def _spread(
    keys: Times, tick_us: int, learns: bool, evidence: NDArray[Any]
) -> tuple[Times, int, int]:
    """Return the arrival times, the tick by the end, and how many events shared a tick."""
    t_ns, start, tied = np.empty(len(keys), np.int64), 0, 0
    while start < len(keys):
        t, stop, spacing_ns = (keys[start] + 1) >> 1, start + 1, 0.0
        if keys[start] & 1 == 0:
            while stop < len(keys) and keys[at(stop)] == keys[at(start)]:
                stop += 1
            if learns:
                tick_us = learn_tick(evidence, t, stop - start)
            tied += (stop - start) * (stop - start > 1)
            spacing_ns = 1000 * tick_us / (stop - start)
        for rank in range(stop - start):
            t_ns[at(start + rank)] = 1000 * t + np.int64(rank * spacing_ns)
        start = stop
    return t_ns, tick_us, tied
