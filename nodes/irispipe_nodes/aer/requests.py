"""The events that wait for a bus.

They lie in `slots` in order of arrival. Those of one key form a list, from `ends[key, 0]` through
`links` to `ends[key, 1]`, and `flags` is the set of keys that have any. The key is the address, or
0 if the policy ignores addresses. `gone` has a bit for each slot that has left, and `gone_counts`
is a tree of running sums over its words, lowest level first, with `_FAN` children to a node.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from irispipe_nodes.aer.flags import (
    Words,
    add,
    at,
    count_bits,
    leaves,
    lowest_bit,
    no_flags,
    remove_if,
)
from irispipe_nodes.dvs.prefetch import prefetch
from irispipe_nodes.jit import lean_kernel

SLOT = np.dtype([("arrival", "i8"), ("address", "u4"), ("tag", "u4")], align=True)
Indices = NDArray[np.uint32]
AHEAD = 12
"""Events by which prefetching leads."""
_FAN = 16
"""A node of this many sums is updated by one vector addition."""


def _scattered(count: int, dtype: Any) -> NDArray[Any]:
    """Return room for an array that is read at random, on huge pages if it is large.

    numpy asks for them, but gets them only in fresh memory. glibc never recycles a block of over
    32 MiB, and the part that is not touched costs nothing.
    """
    size = np.dtype(dtype).itemsize
    return np.empty(count + (2**25 // size if count * size >= 2**20 else 0), dtype)[:count]


class Requests:
    def __init__(self, keys: int) -> None:
        self.ends = _scattered(2 * keys, np.uint32).reshape(keys, 2)
        self.ends[:] = 0
        self.flags = no_flags(keys)
        self.used = 0
        self._allot(0)

    def _allot(self, capacity: int) -> None:
        self.slots = _scattered(capacity, SLOT)
        self.links = _scattered(capacity, np.uint32)
        self.gone = np.zeros(capacity // 64, np.int64)
        self.gone_counts = np.zeros(capacity // 32 + 8 * _FAN, np.uint32)
        self.gone_counts = self.gone_counts[-self.gone_counts.ctypes.data % 64 // 4 :]  # A line.

    def make_room(self, more: int, waiting: int, bookmark: int) -> int:
        """Close the ranks if `more` events would not fit. Return where slot `bookmark` then is."""
        if self.used + more < len(self.slots):
            return bookmark
        slots, links, gone = self.slots, self.links, self.gone
        capacity = max(1 << (3 * waiting // 2 + more).bit_length(), 1024)
        if capacity <= len(slots) <= 4 * capacity:  # Fresh memory costs more than the move.
            self.gone, self.gone_counts[:] = np.zeros_like(gone), 0
        else:
            self._allot(capacity)
        kept = np.zeros(len(gone) + 1, np.uint32)
        bookmark = _close_ranks(
            slots, links, gone, kept, self.used, bookmark,
            self.slots, self.links, self.ends, leaves(self.flags),
        )  # fmt: skip
        self.used = waiting
        return int(bookmark)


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


def _generate_count_after(_: Any, sums: Any, node: Any, place: Any) -> Any:
    """`sums[node + place + 1 : node + _FAN] += 1`, without the loop that numba would make of it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(32), _FAN)
        data = context.make_array(sums)(context, builder, arguments[0]).data
        where = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        first = builder.trunc(arguments[2], vector.element)
        places = builder.insert_element(vector(None), first, vector.element(0))
        places = builder.shuffle_vector(places, places, vector(None))
        later = builder.zext(builder.icmp_signed(">", vector(list(range(_FAN))), places), vector)
        builder.store(builder.add(builder.load(where, align=4), later), where, align=4)

    return types.void(sums, types.int64, types.int64), generate


_count_after = intrinsic(_generate_count_after)


@lean_kernel
def count_waiting_before(gone: Words, gone_counts: Indices, slot: Any) -> Any:
    """Count a slot as gone in the tree, and return how many earlier ones still wait."""
    before = slot - count_bits(gone[at(slot >> 6)] & ~(-1 << (slot & 63)))
    child, level, width = slot >> 6, 0, len(gone)
    while width > 1:
        before -= gone_counts[at(level + child)]
        _count_after(gone_counts, level + (child & -_FAN), child & _FAN - 1)
        child, level, width = child >> 4, level + max(width, _FAN), width >> 4
    return before


@lean_kernel
def _new_place(gone: Words, kept: Indices, slot: Any) -> Any:
    return kept[at(slot >> 6)] + count_bits(~gone[at(slot >> 6)] & ~(-1 << (slot & 63)))


@lean_kernel
def _close_ranks(
    old: NDArray[Any],
    old_links: Indices,
    gone: Words,
    kept: Indices,
    used: int,
    bookmark: int,
    slots: NDArray[Any],
    links: Indices,
    ends: Indices,
    listed: Words,
) -> Any:
    """Renumber the lists where they lie, which reads memory in order; rebuilding them would not."""
    if used == 0:
        return 0
    for word in range(len(gone)):
        kept[word + 1] = kept[word] + count_bits(~gone[word])
    place = 0
    for word in range((used + 63) >> 6):
        left = ~gone[word]
        while left != 0 and 64 * word + lowest_bit(left) < used:
            slot = at(64 * word + lowest_bit(left))
            following = min(np.int64(old_links[slot]), used)  # A list's last link is any number.
            slots[at(place)], links[at(place)] = old[slot], _new_place(gone, kept, following)
            place += 1
            left &= left - 1
    for word, left in enumerate(listed):
        while left != 0:
            key = at(64 * word + lowest_bit(left))
            for end in range(2):
                ends[key, end] = _new_place(gone, kept, np.int64(ends[key, end]))
            left &= left - 1
    return _new_place(gone, kept, min(bookmark, used))
