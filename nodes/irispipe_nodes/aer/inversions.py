"""Counts how many earlier events an event overtakes, in logarithmic time however many wait.

Events take numbered tickets as they join the queue, and hand them in as they leave it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.aer.state import Indices
from irispipe_nodes.jit.indexing import at
from irispipe_nodes.jit.kernels import lean_kernel


class Tickets(NamedTuple):
    handed_in: NDArray[np.int64]
    """A bit for each ticket."""
    sums: Indices
    """A tree of prefix sums over the words of `handed_in`, as levels × nodes, lowest level first.

    Each node counts the set bits under the earlier nodes in its group of 16. A Fenwick tree would
    do the same, but its loops vary in length, which makes a scanning bus much slower.
    """

    @property
    def capacity(self) -> int:
        return 64 * len(self.handed_in)


def new_tickets(capacity: int) -> Tickets:
    """`capacity` is a power of two, from 64."""
    words = capacity // 64
    levels = math.ceil(math.log2(words) / 4)
    return Tickets(np.zeros(words, np.int64), np.zeros((levels, max(words, 16)), np.uint32))


@lean_kernel
def hand_in(tickets: Tickets, ticket: Any) -> None:
    tickets.handed_in[at(ticket >> 6)] |= 1 << (ticket & 63)
    node = ticket >> 6
    for level in range(len(tickets.sums)):
        for sibling in range(16):
            tickets.sums[level, at((node & -16) + sibling)] += sibling > node & 15
        node >>= 4


@lean_kernel
def count_waiting_before(tickets: Tickets, ticket: Any) -> int:
    """Return how many lower tickets have not been handed in."""
    node = ticket >> 6
    gone: int = _count_bits(tickets.handed_in[at(node)] & ~(-1 << (ticket & 63)))
    for level in range(len(tickets.sums)):
        gone += tickets.sums[level, at(node)]
        node >>= 4
    return int(ticket - gone)


@lean_kernel
def renumber(tickets: Tickets, slots: NDArray[Any]) -> None:
    """Number the waiting events from 0, so that a fresh set of tickets can be used."""
    for slot in slots:
        slot.ticket = count_waiting_before(tickets, np.int64(slot.ticket))


@lean_kernel
def _count_bits(word: Any) -> Any:
    """The usual population count, which the compiler turns into one instruction."""
    bits, pairs = np.uint64(word), np.uint64(0x3333333333333333)
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))
