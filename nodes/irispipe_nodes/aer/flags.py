"""A set of addresses in which the next member is found in a few steps, however sparse it is.

It is a tree of 64-bit words, four deep: a bit stands for an address, or for a word below that is
not 0. The words lie in one array, top level first.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from irispipe_nodes.jit.kernels import lean_kernel

Words = NDArray[np.int64]
MOST_KEYS = 64**4 - 1
_UPPER, _LOWER, _LEAVES = 1, 1 + 64, 1 + 64 + 64**2


def no_flags(keys: int) -> Words:
    return np.zeros(_LEAVES + keys // 64 + 1, np.int64)


@lean_kernel
def at(index: Any) -> Any:
    """Make an index unsigned, which spares numba its test for negative ones."""
    return np.uint64(index)


@lean_kernel
def count_bits(word: Any) -> Any:
    """The usual sideways sum, which the compiler turns into one instruction."""
    bits, pairs = np.uint64(word), np.uint64(0x3333333333333333)
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))


@lean_kernel
def add(flags: Words, key: int) -> Any:
    """Put `key` in the set, and return whether it was there."""
    before = leaf(flags, key)
    flags[at(_LEAVES + (key >> 6))] = before | 1 << (key & 63)
    flags[at(_LOWER + (key >> 12))] |= 1 << (key >> 6 & 63)
    flags[at(_UPPER + (key >> 18))] |= 1 << (key >> 12 & 63)
    flags[0] |= 1 << (key >> 18)
    return before >> (key & 63) & 1


@lean_kernel
def remove_if(flags: Words, key: int, condition: bool) -> None:
    """Take `key` out. Like the rest it has no branches, as none could be predicted."""
    lower, upper = at(_LOWER + (key >> 12)), at(_UPPER + (key >> 18))
    flags[at(_LEAVES + (key >> 6))] = word = leaf(flags, key) & ~(np.int64(condition) << (key & 63))
    flags[lower] = word = flags[lower] & ~(np.int64(word == 0) << (key >> 6 & 63))
    flags[upper] = word = flags[upper] & ~(np.int64(word == 0) << (key >> 12 & 63))
    flags[0] &= ~(np.int64(word == 0) << (key >> 18))


@lean_kernel
def leaf(flags: Words, key: int) -> Any:
    """Return the word that has the bits of `key` and its neighbours."""
    return flags[at(_LEAVES + (key >> 6))]


@lean_kernel
def next_from(flags: Words, key: int) -> Any:
    """Return the first member from `key` on, going round if need be. The set must have one."""
    close = leaf(flags, key) & -1 << (key & 63)
    if close != 0:
        return (key & -64) + trailing_zeros(close)
    lower = flags[at(_LOWER + (key >> 12))] & -2 << (key >> 6 & 63)
    upper = flags[at(_UPPER + (key >> 18))] & -2 << (key >> 12 & 63)
    top = flags[0] & -2 << (key >> 18)
    node = trailing_zeros(top | flags[0] * (top == 0))
    far, near = (
        64 * node + trailing_zeros(flags[at(_UPPER + node)]),
        (key >> 12 & -64) + trailing_zeros(upper),
    )
    node = near if upper != 0 else far
    far, near = (
        64 * node + trailing_zeros(flags[at(_LOWER + node)]),
        (key >> 6 & -64) + trailing_zeros(lower),
    )
    node = near if lower != 0 else far
    return 64 * node + trailing_zeros(flags[at(_LEAVES + node)])
