"""The events that wait for a bus.

They lie in `slots` in order of arrival. Those of one key form a list, from `ends[key, 0]` through
`links` to `ends[key, 1]`, and `flags` is the set of keys that have any. The key is the address, or
0 if the policy ignores addresses. `gone` has a bit for each slot that has left, and `gone_counts`
is a binary tree of sums over its words.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.aer.flags import (
    Words,
    add,
    at,
    count_bits,
    lean_kernel,
    lowest_bit,
    no_flags,
    remove_if,
)
from irispipe_nodes.dvs.prefetch import prefetch

SLOT = np.dtype([("arrival", "i8"), ("address", "u4"), ("tag", "u4")], align=True)
Indices = NDArray[np.uint32]
AHEAD = 12
"""Events by which prefetching leads."""


class Requests:
    def __init__(self, keys: int) -> None:
        self.ends = np.zeros((keys, 2), np.uint32)
        self.flags = no_flags(keys)
        self.used = 0
        self._allot(0)

    def _allot(self, capacity: int) -> None:
        self.slots = np.empty(capacity, SLOT)
        self.links = np.empty(capacity, np.uint32)
        self.gone = np.zeros(capacity // 64, np.int64)
        self.gone_counts = np.zeros(capacity // 32, np.uint32)

    def make_room(self, more: int, waiting: int, bookmark: int) -> int:
        """Close the ranks if `more` events would not fit. Return where slot `bookmark` then is."""
        if self.used + more < len(self.slots):
            return bookmark
        slots, gone = self.slots, self.gone
        capacity = max(1 << (3 * waiting // 2 + more).bit_length(), 1024)
        if capacity <= len(slots) <= 4 * capacity:  # Fresh memory costs more than the move.
            self.gone, self.gone_counts[:] = np.zeros_like(gone), 0
        else:
            self._allot(capacity)
        self.flags[:] = 0
        lists = self.slots, self.links, self.ends, self.flags
        bookmark = _close_ranks(slots, gone, self.used, bookmark, *lists)
        self.used = waiting
        return bookmark


@lean_kernel
def fetch(array: Any, row: Any) -> None:
    prefetch(array.ctypes.data + array.strides[0] * np.int64(row))


@lean_kernel
def push(links: Indices, ends: Indices, flags: Words, key: Any, slot: int) -> None:
    """Put a slot last in its key's list."""
    listed, first, last = add(flags, key), np.int64(ends[at(key), 0]), np.int64(ends[at(key), 1])
    links[at(slot + (last - slot) * listed)] = slot
    ends[at(key), 0], ends[at(key), 1] = slot + (first - slot) * listed, slot


@lean_kernel
def pop(links: Indices, ends: Indices, flags: Words, key: int) -> Any:
    """Take the first slot out of a key's list."""
    slot, last = ends[at(key), 0], ends[at(key), 1]
    remove_if(flags, key, slot == last)
    ends[at(key), 0] = links[at(slot * (slot != last))]
    return slot


@lean_kernel
def count_waiting_before(gone: Words, gone_counts: Indices, slot: int) -> Any:
    """Count a slot as gone in the tree, and return how many earlier ones still wait."""
    before = slot - count_bits(gone[at(slot >> 6)] & ~(-1 << (slot & 63)))
    node = len(gone) + (slot >> 6)
    while node > 1:
        before -= gone_counts[at(node - 1)] & -(node & 1)
        gone_counts[at(node)] += 1
        node >>= 1
    return before


@lean_kernel
def _close_ranks(
    old: NDArray[Any],
    gone: Words,
    used: int,
    bookmark: int,
    slots: NDArray[Any],
    links: Indices,
    ends: Indices,
    flags: Words,
) -> int:
    kept = moved_bookmark = 0
    for word in range((used + 63) >> 6):
        left = ~gone[word]
        while left != 0 and 64 * word + lowest_bit(left) < used:
            slot = 64 * word + lowest_bit(left)
            slots[kept] = old[slot]
            kept += 1
            moved_bookmark += slot < bookmark
            left &= left - 1
    for slot in range(kept):
        if len(ends) > 1 and slot + 2 * AHEAD < kept:
            fetch(ends, slots[slot + 2 * AHEAD]["address"])
            fetch(links, ends[at(slots[slot + AHEAD]["address"]), 1])
        push(links, ends, flags, np.int64(slots[slot]["address"]) * (len(ends) > 1), slot)
    return moved_bookmark
