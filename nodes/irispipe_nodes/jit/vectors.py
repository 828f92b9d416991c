"""Short vector moves for kernels, which LLVM doesn't find by itself. None checks its bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _copy_eight(typing_context: Any, target: Any, at: Any, source: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        eight = builder.load(_address(context, builder, source, values[2], values[3], 8), align=1)
        builder.store(eight, _address(context, builder, target, values[0], values[1], 8), align=1)

    return types.void(target, at, source, row), generate


def _fill_two(typing_context: Any, target: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        two = ir.VectorType(values[2].type, 2)(None)
        for lane in range(2):
            two = builder.insert_element(two, values[2], ir.IntType(32)(lane))
        builder.store(two, _address(context, builder, target, values[0], values[1], 2), align=1)

    return types.void(target, at, target.dtype), generate


copy_eight: Callable[[Any, Any, Any, Any], None] = intrinsic(_copy_eight)
"""`target[at:at + 8] = source[row:row + 8]`."""
fill_two: Callable[[Any, Any, Any], None] = intrinsic(_fill_two)
"""`target[at:at + 2] = value`."""
