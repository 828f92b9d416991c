"""Helpers that are compiled into the kernels that call them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from irispipe_nodes.dvs.prefetch import prefetch_to_write
from irispipe_nodes.jit import FunctionT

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


def _two_bytes(typing_context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(data)(context, builder, values[0]).data, [values[1]])
        both = builder.load(builder.bitcast(first, ir.IntType(16).as_pointer()), align=1)
        return builder.zext(both, ir.IntType(64))

    return types.int64(data, at), generate


two_bytes: Callable[[Any, int], int] = intrinsic(_two_bytes)
"""Read `data[at:at + 2]` as an unsigned number, in one load with no bounds check."""


def _splice(
    typing_context: Any, out: Any, at: Any, data: Any, start: Any, back: Any, keep: Any, cut: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, lane = ir.VectorType(ir.IntType(8), 16), ir.IntType(32)
        to, row, source, first, distance, kept, taken = values

        def address(kind: Any, array: Any, index: Any) -> Any:
            base = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(base, [index]), vector.as_pointer())

        def join(left: Any, right: Any, place: Any) -> Any:
            one = builder.insert_element(
                vector(None), builder.trunc(place, vector.element), lane(0)
            )
            places = builder.shuffle_vector(one, one, ir.VectorType(lane, 16)(None))
            return builder.select(
                builder.icmp_signed("<", vector([*range(16)]), places), left, right
            )

        target = address(out, to, row)
        old, new, earlier = (
            builder.load(place, align=1)
            for place in (
                target,
                address(data, source, first),
                address(out, to, builder.sub(row, distance)),
            )
        )
        builder.store(join(join(old, new, kept), earlier, taken), target, align=1)

    return types.void(out, at, data, start, back, keep, cut), generate


splice: Callable[[Any, int, Any, int, int, int, int], None] = intrinsic(_splice)
"""Rewrite the 16 bytes `out[at:]` in one store, with no bounds check.

Those before `keep` stay, those before `cut` come from `data[start:]`, and the rest from
`out[at - back:]`. `keep` and `cut` are from -128 to 127.
"""
