"""A set of addresses in which the next member is found in a few steps, however sparse it is.

It is a hierarchical bitmap of 64-bit words, four levels deep. A bit of the lowest level stands for
an address, and a bit of any other level for a word below it that is not 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit.indexing import at, lowest_bit
from irispipe_nodes.jit.kernels import lean_kernel

Bitset = NDArray[np.int64]
MOST_KEYS = 64**4 - 1
_LEVEL_STARTS = (2 + 65 + 4097, 2 + 65, 2, 0)
"""Where each level begins in the array, lowest first. An empty word ends each upper level."""


def empty_bitset(keys: int) -> Bitset:
    return np.zeros(_LEVEL_STARTS[0] + keys // 64 + 1, np.int64)


@lean_kernel
def contains(bitset: Bitset, key: int) -> Any:
    return bitset[at(_LEVEL_STARTS[0] + (key >> 6))] >> (key & 63) & 1


@lean_kernel
def add(bitset: Bitset, key: int) -> None:
    for level in range(4):
        bitset[at(_LEVEL_STARTS[level] + (key >> 6))] |= 1 << (key & 63)
        key >>= 6


@lean_kernel
def remove(bitset: Bitset, key: int) -> None:
    for level in range(4):
        word = at(_LEVEL_STARTS[level] + (key >> 6))
        bitset[word] &= ~(1 << (key & 63))
        if bitset[word]:
            return
        key >>= 6


@lean_kernel
def next_member(bitset: Bitset, key: int) -> int:
    """Return the first member from `key` on, or else the lowest. The set must not be empty."""
    for level in range(4):
        later = bitset[at(_LEVEL_STARTS[level] + (key >> 6))] & (-1 << (key & 63))
        if later:
            return _lowest_under(bitset, level, (key & -64) + lowest_bit(later))
        key = (key >> 6) + 1
    return _lowest_under(bitset, 4, 0)


@lean_kernel
def _lowest_under(bitset: Bitset, level: int, bit: int) -> int:
    """Return the lowest member among those that this bit of this level stands for."""
    for below in range(level - 1, -1, -1):
        bit = 64 * bit + lowest_bit(bitset[at(_LEVEL_STARTS[below] + bit)])
    return bit
