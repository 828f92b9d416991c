"""Shared memory, through which large arrays reach the other processes of a host with no copy.

Each process writes to one pool of its own, and can view the pools of the processes upstream. A link
sends only an array's place, and *lends* the array: it keeps a reference until the receiver says
that its last view has been collected. A process that passes the array on lends its own view in the
same way. So Python's reference counts, chained across processes, decide when memory is free.

Invariants:
- Memory is used again only when no process has a view of it, so a kept array never changes.
- With no room in the pool an array goes through the socket, so keeping arrays never stalls an edge.
- A pool has no name, so the system frees it when its last user ends, however that happens.
- When a run is over, the arrays that its caller has kept hold only their own pages.
- A forked child shares the memory, and nothing tells when it is done with it. So whatever is in
  view at a fork is kept until the run ends, and the child gets ordinary arrays.
"""

import math
import mmap
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from irispipe.arrays import LentMemory, Shape
from irispipe.edges.spans import FreeSpans
from irispipe.encoding.codec import SMALLEST_STORED_BYTES
from irispipe.fields import NUMERIC_KINDS

POOL_SHIFT = 48
"""An array's *place* is its pool's number, shifted by this much, plus its offset in the pool."""
_OFFSET = 2**POOL_SHIFT - 1
_CACHE_LINE = 64
_INTEGERS = int, np.integer


class _Watch(weakref.ref[NDArray[Any]]):
    __slots__ = ("end", "key", "start")
    key: int
    start: int
    end: int


class Views:
    """Makes views of shared memory, and notices when each has been collected."""

    def __init__(self) -> None:
        self.watched: dict[int, _Watch] = {}
        self.collected: deque[_Watch] = deque()
        """Filled by whichever thread drops the last reference."""
        self._kept_for_children: dict[int, NDArray[Any] | None] = {}
        _all_views.add(self)

    def make(
        self, memory: LentMemory, dtype: np.dtype[Any], shape: Any, place: int, key: int
    ) -> NDArray[Any]:
        # Every view made from `array` keeps it alive, since it is the array nearest the buffer.
        array: NDArray[Any] = np.ndarray(shape, dtype, memory, place & _OFFSET)
        watch = self.watched[key] = _Watch(array, self.collected.append)
        watch.key, watch.start, watch.end = key, place, place + array.nbytes
        return array

    def take_collected(self) -> _Watch:
        return self.watched.pop(self.collected.popleft().key)

    def keep_for_child(self) -> None:
        self._kept_for_children |= {key: watch() for key, watch in self.watched.copy().items()}


class SharedMemory:
    """One process's access to the pools, which are given as file descriptors by their numbers."""

    def __init__(self, pools: Mapping[int, int], own: int) -> None:
        self.lends = own in pools
        self.readable = {n: LentMemory(fd, 0, access=mmap.ACCESS_READ) for n, fd in pools.items()}
        self._writable = LentMemory(pools[own], 0) if own in pools else None
        mappings = [(own, self._writable), *self.readable.items()]
        self._ranges = [
            (start := np.frombuffer(memory, np.uint8).ctypes.data, start + len(memory), number)
            for number, memory in mappings
            if memory is not None
        ]
        self._free = FreeSpans(len(self._writable or b""))
        self._views, self._lock, self._pid = Views(), threading.Lock(), os.getpid()
        self._own = own
        self.borrowed: list[Views] = []

    def empty(self, shape: Shape, dtype: DTypeLike = float) -> NDArray[Any]:
        """Like `np.empty`, but in this process's pool if the array is large and there is room."""
        kind, memory = np.dtype(dtype), self._writable
        count = int(shape) if isinstance(shape, _INTEGERS) else math.prod(map(int, shape))
        nbytes = count * kind.itemsize
        fits = nbytes >= SMALLEST_STORED_BYTES and kind.kind in NUMERIC_KINDS
        if fits and memory is not None and self._pid == os.getpid():
            with self._lock:
                while self._views.collected:
                    gone = self._views.take_collected()
                    self._free.give_back(gone.start, _round_up(gone.end, _CACHE_LINE))
                if (offset := self._free.take(_round_up(nbytes, _CACHE_LINE))) is not None:
                    return self._views.make(memory, kind, shape, offset, offset)
        return np.empty(shape, kind)

    def share(self, array: NDArray[Any]) -> tuple[int, NDArray[Any]] | None:
        """Return an array's place, and the array to lend. That is a copy, unless it was shared."""
        if array.base is not None and (place := self._locate(array)) is not None:
            return place, array
        copy = self.empty(array.shape, array.dtype)
        if copy.base is None:
            return None
        copy[...] = array
        return self.share(copy)

    def _locate(self, array: NDArray[Any]) -> int | None:
        address = array.ctypes.data
        for start, end, number in self._ranges:
            if start <= address < end:
                return (number << POOL_SHIFT) + address - start
        return None

    def avoid(self, start: int, end: int) -> None:
        """Stay clear of what a receiver has kept from before this process was restarted."""
        self._free.withhold(start, _round_up(end, _CACHE_LINE))

    def discard_earlier_life(self) -> None:
        """Return to the system all that a killed process had written, except what is avoided."""
        if self._writable is not None:
            _discard(self._writable, self._free.spans)

    def spans_in_view(self) -> dict[int, list[tuple[int, int]]]:
        """Return the start and end of each array that this process still has, by its pool."""
        found: dict[int, list[tuple[int, int]]] = {}
        for views in (self._views, *self.borrowed):
            for watch in views.watched.copy().values():
                if watch() is not None:
                    pool = self._own if views is self._views else watch.start >> POOL_SHIFT
                    found.setdefault(pool, []).append((watch.start & _OFFSET, watch.end & _OFFSET))
        return found

    def close(self) -> None:
        """Lend no more. A pool is unmapped when the last array that views it goes."""
        self._writable, self._ranges = None, []
        self.readable.clear()


class Borrower:
    """The receiving end of one link's loans. Both ends number the arrays in the order sent."""

    def __init__(self, memory: SharedMemory) -> None:
        self._pools, self._views = memory.readable, Views()
        memory.borrowed.append(self._views)
        self._borrowed = self._before_restart = 0

    def fetch(self, dtype: np.dtype[Any], shape: Shape, place: int) -> NDArray[Any]:
        self._borrowed = key = self._borrowed + 1
        return self._views.make(self._pools[place >> POOL_SHIFT], dtype, shape, place, key)

    def returned_bytes(self) -> int:
        return sum(watch.end - watch.start for watch in self._views.collected.copy())

    def take_returned(self, most: int) -> list[int]:
        """Return the numbers of the loans that have ended, which count from 1."""
        views = self._views
        keys = [views.take_collected().key for _ in range(min(len(views.collected), most))]
        return [key - self._before_restart for key in keys if key > self._before_restart]

    def meet_sender(self) -> tuple[int, int]:
        """Begin counting anew. Return the span of the sender's pool that is still in view.

        Only a source restarts, and all that it has sent lies in its own pool.
        """
        self.take_returned(len(self._views.collected))
        self._before_restart, kept = self._borrowed, self._views.watched.values()
        starts, ends = [it.start & _OFFSET for it in kept], [it.end & _OFFSET for it in kept]
        return min(starts, default=0) // _CACHE_LINE * _CACHE_LINE, max(ends, default=0)


def discard_all_but(pool: int, kept: Iterable[tuple[int, int]]) -> None:
    """Free the rest of a pool, given by its descriptor, once nothing else can view it."""
    with mmap.mmap(pool, 0) as memory:
        unused, reached = [], 0
        for start, end in sorted(kept):
            unused.append((reached, start))
            reached = max(reached, end)
        _discard(memory, [*unused, (reached, len(memory))])


def _discard(memory: mmap.mmap, spans: Iterable[tuple[int, int]]) -> None:
    """Return to the system the pages that lie wholly inside these spans."""
    for start, end in spans:
        first, last = _round_up(start, mmap.PAGESIZE), end - end % mmap.PAGESIZE
        if sys.platform == "linux" and first < last:
            memory.madvise(mmap.MADV_REMOVE, first, last - first)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


_all_views: weakref.WeakSet[Views] = weakref.WeakSet()


def _before_fork() -> None:
    for views in list(_all_views):
        views.keep_for_child()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork)
