"""Helpers that are compiled into the kernels that call them."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from irispipe_nodes.jit import FunctionT


def inlined(function: FunctionT) -> FunctionT:
    """Compile into the caller, without the reference counting that would take most of the time."""
    return cast(FunctionT, register_jitable(_nrt=False, forceinline=True)(function))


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
