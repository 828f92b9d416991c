"""Shared memory for the large arrays of one edge.

The sender copies an array into a slot, and the receiver views it there. A slot is given back only
when the last view of it has been collected, so a kept array never changes. With no slot free the
array goes through the socket instead, so keeping arrays never stalls the edge.

A forked child shares the memory, and nothing tells when it is done with it. So the slots that are
in view when the receiver forks are never given back.
"""

import mmap
import os
import sys
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe.arrays import LentMemory


def arena_bytes(capacity_bytes: int) -> int:
    """Leave room for rounding and for kept arrays. Only the pages in use take memory."""
    return 2 * capacity_bytes + 2**26


class ArenaWriter:
    def __init__(self, fd: int, floor: int) -> None:
        """Use the memory above `floor`. Below it lie arrays kept from before a restart."""
        self._memory = mmap.mmap(fd, 0)
        self._floor = self._top = floor
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._lent: dict[int, int] = {}

    def store(self, array: NDArray[Any]) -> int | None:
        nbytes = array.nbytes
        # Four sizes per doubling waste at most a fifth, and let unequal packets share slots.
        step = 1 << (nbytes.bit_length() - 3)
        size = -(-nbytes // step) * step
        offset = self._free[size].pop() if self._free[size] else self._grow(size)
        if offset is not None:
            self._lent[offset] = size
            self._memory[offset : offset + nbytes] = array.data
        return offset

    def _grow(self, size: int) -> int | None:
        if self._top + size > len(self._memory) and not self._lent:
            self._top = self._floor
            self._free.clear()
        if self._top + size > len(self._memory):
            return None
        self._top += size
        return self._top - size

    def close(self) -> None:
        self._memory.close()

    def release(self, offsets: list[int]) -> None:
        for offset in offsets:
            self._free[self._lent.pop(offset)].append(offset)


class _Loan(weakref.ref[NDArray[Any]]):
    __slots__ = ("nbytes", "offset")
    offset: int
    nbytes: int


class ArenaReader:
    def __init__(self, fd: int) -> None:
        self._memory = LentMemory(fd, 0, access=mmap.ACCESS_READ)
        self._loans: dict[int, _Loan] = {}
        self._floor = 0
        self.returned: deque[_Loan] = deque()
        """Filled by whichever thread drops the last view."""
        self._kept_for_children: dict[int, NDArray[Any]] = {}
        _readers.append(self)

    def fetch(self, dtype: np.dtype[Any], count: int, offset: int) -> NDArray[Any]:
        # Every view made from `slot` keeps it alive, since it is the array nearest the buffer.
        slot = np.frombuffer(self._memory, dtype, count, offset)
        loan = self._loans[offset] = _Loan(slot, self.returned.append)
        loan.offset, loan.nbytes = offset, slot.nbytes
        return slot

    def take_returned(self, most: int) -> list[int]:
        returned, offsets = self.returned, []
        for _ in range(min(len(returned), most)):
            offset = returned.popleft().offset
            del self._loans[offset]
            if offset >= self._floor:
                offsets.append(offset)
        return offsets

    def keep_lent_slots(self) -> None:
        for offset, loan in self._loans.copy().items():
            if (slot := loan()) is not None:
                self._kept_for_children[offset] = slot

    def close(self) -> None:
        _readers.remove(self)
        self._kept_for_children.clear()
        del self._memory  # It is unmapped when the last kept array goes.

    def hand_over(self) -> int:
        """Return the lowest offset that a restarted sender may write to."""
        self.take_returned(len(self.returned))
        end = max((loan.offset + loan.nbytes for loan in self._loans.values()), default=0)
        self._floor = -(-end // mmap.PAGESIZE) * mmap.PAGESIZE
        return self._floor


_readers: list[ArenaReader] = []


def _before_fork() -> None:
    for reader in _readers.copy():
        reader.keep_lent_slots()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork)
