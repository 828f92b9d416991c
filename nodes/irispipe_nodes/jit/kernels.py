"""Decorators that compile per-event and per-pixel loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from irispipe_nodes.jit.cache import KernelCache, source_hash

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def kernel(function: FunctionT) -> FunctionT:
    """Compile with numba: cached on disk, free of the GIL, and dividing as numpy does."""
    return cast(FunctionT, cached(function, source_hash(function.__code__.co_filename)))


def lean_kernel(function: FunctionT) -> FunctionT:
    """Compile a kernel that can't allocate. It is inlined, and skips reference counting."""
    sources = source_hash(function.__code__.co_filename)
    return cast(FunctionT, cached(function, sources, _nrt=False, forceinline=True))


def inlined(function: FunctionT) -> FunctionT:
    """Like `lean_kernel`, but compiled only as part of its callers. Python calls it uncompiled."""
    return cast(FunctionT, register_jitable(_nrt=False, forceinline=True)(function))


def cached(function: Callable[..., Any], sources: str, **options: bool) -> Any:
    """Return a kernel's dispatcher. `sources` is a hash of its code; if empty, it isn't cached."""
    code = function.__code__
    if code.co_freevars:
        raise TypeError(f"{code.co_name} is a closure, whose values the cache can't tell apart")
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    identity = f"{function.__module__}:{code.co_firstlineno}:{sources}"
    if sources:
        dispatcher._cache = KernelCache(code.co_name, identity)
    return dispatcher
