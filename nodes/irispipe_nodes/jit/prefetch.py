"""LLVM's prefetch hint, for kernels."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _hint(to_write: bool) -> Callable[[int], None]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address, keep_near, as_data = builder.inttoptr(arguments[0], pointer), flag(3), flag(1)
        builder.call(hint, [address, flag(int(to_write)), keep_near, as_data])

    def declare(typing_context: Any, address: Any) -> Any:
        return types.void(types.intp), generate

    return cast(Callable[[int], None], intrinsic(declare))


prefetch = _hint(to_write=False)
"""Start loading an address into the cache. Any address is safe: a prefetch never faults."""
prefetch_to_write = _hint(to_write=True)
"""Likewise, and take it out of other cores' caches."""
