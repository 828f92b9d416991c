"""LLVM's prefetch hint, for kernels."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, nearest_cache, as_data = flag(0), flag(3), flag(1)
        target = builder.inttoptr(arguments[0], pointer)
        builder.call(hint, [target, to_read, nearest_cache, as_data])

    return types.void(types.intp), generate


prefetch: Callable[[int], None] = intrinsic(_prefetch)
"""Start loading an address into the cache. Any address is safe: a prefetch never faults."""
