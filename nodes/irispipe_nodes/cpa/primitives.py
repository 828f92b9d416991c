"""What compiled CPA programs are made of, besides arithmetic.

The intrinsics are single LLVM instructions. Array indexing and `if` would do the same, but take
numba several times longer to compile. Nothing here checks bounds: `codegen.Layout` fixes them all.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]], inbounds=True)


def _load(_: Any, array: Any, index: Any) -> Any:
    """array[index]"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args))

    return array.dtype(array, types.intp), build


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """array[index] = value"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args))
        return context.get_dummy_value()

    return types.none(array, types.intp, array.dtype), build


def _select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """a if condition else b"""
    return a(types.boolean, a, a), lambda _, builder, __, args: builder.select(*args)


def _gather(_: Any, total: Any, term: Any) -> Any:
    """total + term, which alone may be reordered, so that a row's sum is vectorised."""
    return total(total, total), lambda _, builder, __, args: builder.fadd(*args, flags=["reassoc"])


load, store, select, gather = map(intrinsic, (_load, _store, _select, _gather))
