"""Which arrays can still change, and how a payload's arrays are kept from changing."""

import mmap
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

ArrayT = TypeVar("ArrayT", bound=NDArray[Any])
NUMBA_MEMORY: set[type] = set()
"""The type that owns the arrays which kernels return, once met. This package imports no numba."""


class LentMemory(mmap.mmap):
    """Shared memory whose writer leaves each part alone for as long as an array views it."""


def freeze(array: ArrayT) -> ArrayT:
    """Make an array and what it views read-only, so that a payload takes it without a copy."""
    view: Any = array
    while isinstance(view, np.ndarray):
        view.setflags(write=False)
        view = view.base
    return array


def can_change(memory: Any) -> bool:
    """Follow an array, or an array's base, to the owner of its memory. Unknown owners can write."""
    while isinstance(memory, np.ndarray):
        flags = memory.flags
        if flags.writeable or flags.owndata:
            return flags.writeable
        memory = memory.base
    kind = type(memory)
    if kind is memoryview:
        owner = memory.obj
        return type(owner) is not LentMemory and (not memory.readonly or can_change(owner))
    if kind.__name__ == "_MemInfo":
        NUMBA_MEMORY.add(kind)
        return not memoryview(memory)  # It is empty if a kernel returned a view of its input.
    return kind is not bytes


@cache
def guard_ufunc_at() -> None:
    """Have `np.add.at` and its kin refuse a read-only array, as every other numpy call does.

    They ignore the flag, and would change a payload under its other readers.
    """
    for ufunc in {value for value in vars(np).values() if isinstance(value, np.ufunc)}:
        with suppress(AttributeError):  # Before numpy 2.2, a ufunc takes no attributes.
            ufunc.__dict__.setdefault("at", partial(_checked_at, ufunc))


def _checked_at(ufunc: np.ufunc, array: Any, /, *operands: Any) -> Any:
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise ValueError(f"np.{ufunc.__name__}.at can't write to a read-only array. Copy it first.")
    return np.ufunc.at(ufunc, array, *operands)
