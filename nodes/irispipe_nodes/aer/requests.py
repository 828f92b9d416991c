"""The events that wait for a bus.

Each has a slot in a pool. Those of one key form a list, from `ends[key, 0]` to `ends[key, 1]`, and
`flags` is the set of keys that have any. The key is the address, or 0 if the policy ignores
addresses. With n events waiting, `spare[n:]` names the free slots. The one freed last is taken
first, so it is still in the cache, and no more are touched than ever waited.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.aer.flags import Words, add, at, leaf, next_from, no_flags, remove_if
from irispipe_nodes.jit.kernels import lean_kernel
from irispipe_nodes.jit.prefetch import prefetch

SLOT = np.dtype(
    [("next", "u4"), ("ticket", "u4"), ("arrival", "i8"), ("address", "u4"), ("tag", "u4")],
    align=True,
)
Indices = NDArray[np.uint32]
AHEAD = 32
"""Events by which prefetching leads."""
CROWD = 50_000
"""With more events waiting than this, their slots no longer fit in a core's cache."""


class Requests:
    """The arrays of one queue. `fronts` is room for `fetch_lists` to work in."""

    def __init__(self, keys: int) -> None:
        self.ends = np.zeros((keys, 2), np.uint32)
        self.flags = no_flags(keys)
        self.slots = np.empty(0, SLOT)
        self.spare = np.empty(0, np.uint32)
        self.fronts = np.empty(64, np.uint32)

    def grow(self, capacity: int, used: int) -> None:
        """Enlarge the pool, of which only the first `used` slots have ever been taken."""
        slots, spare = np.empty(capacity, SLOT), np.arange(capacity, dtype=np.uint32)
        slots.view(np.uint8)[: used * SLOT.itemsize] = self.slots[:used].view(np.uint8)
        spare[:used] = self.spare[:used]
        self.slots, self.spare = slots, spare

    def tags(self, waiting: int) -> Indices:
        """Return the tags of the events that wait."""
        return np.delete(self.slots["tag"], self.spare[waiting:])


@lean_kernel
def fetch(array: Any, row: Any) -> None:
    prefetch(array.ctypes.data + array.strides[0] * np.int64(row))


@lean_kernel
def fetch_last(slots: NDArray[Any], ends: Indices, flags: Words, key: Any) -> None:
    """Start loading the last slot of a key's list, if it has one."""
    fetch(slots, ends[at(key), 1] * (leaf(flags, key) >> (key & 63) & 1))


@lean_kernel
def fetch_lists(
    slots: NDArray[Any], ends: Indices, flags: Words, key: int, depth: int, fronts: Indices
) -> int:
    """Start loading up to `depth` slots of each of the lists after `key`. Return about how many.

    The lists are walked side by side, so that their cache misses overlap.
    """
    for lane in range(len(fronts)):
        key = next_from(flags, key + 1)
        fronts[lane] = ends[at(key), 0]
        fetch_slot(slots, fronts[lane])
    count = len(fronts)
    for _ in range(depth - 1):
        before = count
        for lane, slot in enumerate(fronts):
            fronts[lane] = following = slots[slot]["next"]
            fetch_slot(slots, following)
            count += following != slot
        if count == before:
            break
    return count


@lean_kernel
def fetch_slot(slots: NDArray[Any], slot: Any) -> None:
    """Start loading both ends of a slot, which may lie in two cache lines."""
    start: Any = slots.ctypes.data + slots.itemsize * np.int64(slot)
    prefetch(start)
    prefetch(start + slots.itemsize - 1)


@lean_kernel
def push(slots: NDArray[Any], ends: Indices, flags: Words, key: Any, slot: Any) -> None:
    """Put a slot last in its key's list, where it is its own `next`."""
    if add(flags, key):
        slots[ends[at(key), 1]]["next"] = slot
    else:
        ends[at(key), 0] = slot
    ends[at(key), 1] = slot
    slots[at(slot)]["next"] = slot


@lean_kernel
def pop(
    slots: NDArray[Any], spare: Indices, ends: Indices, flags: Words, key: int, remaining: int
) -> Any:
    """Free the first slot of a key's list, and return it. It can be read until the next `push`."""
    spare[at(remaining)] = slot = ends[at(key), 0]
    is_last = slot == ends[at(key), 1]
    # A branch lets the next search begin while `ends` loads, but in a crowd it can't be predicted.
    if remaining < CROWD and is_last:
        remove_if(flags, key, True)
    else:
        remove_if(flags, key, is_last)
        ends[at(key), 0] = slots[slot]["next"]
    return slot
