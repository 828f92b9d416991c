"""Counts how many earlier events one overtakes, in a few steps however many wait.

Events take numbered tickets as they join the queue. `gone` has a bit for each ticket that has left,
and `counts` is a tree of running sums over its words, lowest level first, `_FAN` to a node.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from irispipe_nodes.aer.flags import Words, at, count_bits
from irispipe_nodes.aer.requests import AHEAD, Indices, fetch
from irispipe_nodes.jit.kernels import kernel, lean_kernel

_FAN = 16
"""A node of this many sums is updated by one vector addition."""


class Tickets:
    """A roll of `size` tickets, a power of two from 64."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.gone = np.zeros(size // 64, np.int64)
        counts = np.zeros(size // 32 + 8 * _FAN, np.uint32)
        self.counts = counts[-counts.ctypes.data % 64 // 4 :]  # Each node fills one cache line.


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
def count_overtaken(gone: Words, counts: Indices, returned: Words) -> int:
    """Take back tickets in turn, and sum the earlier ones that waited as each had the bus.

    A withdrawn event overtakes none, and returns `~ticket`.
    """
    total = 0
    for index, ticket in enumerate(returned):
        soon = returned[at(min(index + AHEAD, len(returned) - 1))] >> 6
        fetch(gone, soon)
        fetch(counts, soon)
        total += _hand_in(gone, counts, max(ticket, ~ticket)) * (ticket >= 0)
    return total


@lean_kernel
def _hand_in(gone: Words, counts: Indices, ticket: Any) -> Any:
    """Count a ticket as gone, and return how many earlier ones still wait."""
    word, bit = gone[at(ticket >> 6)], 1 << (ticket & 63)
    gone[at(ticket >> 6)] = word | bit
    before = ticket - count_bits(word & (bit - 1))
    child, level, width = ticket >> 6, 0, len(gone)
    while width > 1:
        before -= counts[at(level + child)]
        _count_after(counts, level + (child & -_FAN), child & _FAN - 1)
        child, level, width = child >> 4, level + max(width, _FAN), width >> 4
    return before


@kernel
def renumber(slots: NDArray[Any], gone: Words, bookmark: int) -> Any:
    """Number the waiting events from 0, for a new roll. Return what ticket `bookmark` becomes."""
    kept = np.zeros(len(gone), np.uint32)
    for word in range(1, len(gone)):
        kept[word] = kept[word - 1] + count_bits(~gone[word - 1])
    for slot in slots:
        slot["ticket"] = _count_kept(gone, kept, np.int64(slot["ticket"]))
    return _count_kept(gone, kept, bookmark)


@lean_kernel
def _count_kept(gone: Words, kept: Indices, ticket: Any) -> Any:
    return kept[at(ticket >> 6)] + count_bits(~gone[at(ticket >> 6)] & ~(-1 << (ticket & 63)))
