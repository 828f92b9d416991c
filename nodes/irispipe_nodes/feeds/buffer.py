"""The bounded queue between the thread that receives from a sensor and the node that emits."""

import threading
from collections import deque
from typing import NamedTuple

from irispipe import Gap
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.imu import Imu

Item = Events | Imu | Gap
PACKET_EVENTS = 65_536
_MIN_COST = 64
"""A batch's objects take as much memory as this many events."""


class Batch(NamedTuple):
    item: Item
    received_ns: int
    reached_us: int = 2**62
    """For events: the stream time after them, which ignores any stray time among them."""


class FeedBuffer:
    """Holds about `capacity` events. Beyond that it drops the oldest, and emits a `Gap`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.dropped = self.dropped_imu = self.most_held = 0
        self._batches: deque[Batch] = deque()
        self._held = 0
        self._lost = self._ended = False
        self._changed = threading.Condition()

    def put(self, batch: Batch) -> None:
        with self._changed:
            self._batches.append(batch)
            self._held += _cost(batch.item)
            while self._held > self.capacity and len(self._batches) > 1:
                item, self._lost = self._pop().item, True
                self.dropped += len(item) if isinstance(item, Events) else 0
                self.dropped_imu += len(item.t_us) if isinstance(item, Imu) else 0
            self.most_held = max(self.most_held, self._held)
            self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()

    def take(self, timeout_s: float) -> list[Batch] | None:
        """Return up to about one packet of batches: [] after a timeout, and None at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._batches or self._ended, timeout_s)
            if not self._batches:
                return None if self._ended else []
            taken = [Batch(Gap(), self._batches[0].received_ns)] * self._lost
            self._lost, until = False, self._held - PACKET_EVENTS
            while self._batches and self._held > until:
                taken.append(self._pop())
            return taken

    def _pop(self) -> Batch:
        self._held -= _cost((batch := self._batches.popleft()).item)
        return batch


def _cost(item: Item) -> int:
    return max(len(item), _MIN_COST) if isinstance(item, Events) else _MIN_COST
