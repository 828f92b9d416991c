"""Helpers that are compiled into the kernels that call them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from irispipe_nodes.jit.kernels import FunctionT
from irispipe_nodes.jit.prefetch import prefetch_to_write

CLAIMED = 64
_AHEAD = 512


def inlined(function: FunctionT) -> FunctionT:
    """Compile into the caller, without the reference counting that would take most of the time."""
    return cast(FunctionT, register_jitable(_nrt=False, forceinline=True)(function))


@inlined
def claim(t: Any, x: Any, y: Any, p: Any, row: Any) -> None:
    """Get `CLAIMED` rows of the columns ready for writing, some way ahead of `row`.

    Fresh columns reuse memory that a node on another core has just read. Without this, each store
    to a new cache line waits for that core to give it up, which can take longer than decoding.
    """
    first = np.int64(row) + _AHEAD
    for line in range(0, CLAIMED, 8):
        prefetch_to_write(t.ctypes.data + 8 * (first + line))
    for line in range(0, CLAIMED, 32):
        prefetch_to_write(x.ctypes.data + 2 * (first + line))
        prefetch_to_write(y.ctypes.data + 2 * (first + line))
    prefetch_to_write(p.ctypes.data + first)


def _word_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(64).as_pointer())


def _load_word(typing_context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_word_at(context, builder, signature, values), align=1)

    return types.int64(data, at), generate


def _store_word(typing_context: Any, data: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _word_at(context, builder, signature, values), align=1)

    return types.void(data, at, types.int64), generate


load_word: Callable[[Any, int], int] = intrinsic(_load_word)
"""Read the bytes `data[at:at + 8]` as one number, with no bounds check."""
store_word: Callable[[Any, int, int], None] = intrinsic(_store_word)
"""Write them likewise."""
