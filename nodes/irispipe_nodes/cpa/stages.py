"""Compiles the source that `codegen` writes."""

import hashlib
import sys
import threading
from collections.abc import Callable
from types import ModuleType

from irispipe_nodes.cpa.primitives import PRIMITIVES
from irispipe_nodes.jit.cache import source_hash
from irispipe_nodes.jit.kernels import cached

SIGNATURE = "void(f4[:,:,::1], f4[::1], f4[:,::1], f8[::1], i8, i8)"
_TOOLS = source_hash(__file__)
_importing = threading.Lock()


def compile_stages(source: str) -> list[Callable[..., None]]:
    """Return the source's STAGES as kernels, from the cache if they are there."""
    identity = hashlib.sha256((source + _TOOLS).encode()).hexdigest()
    name = f"irispipe_cpa_{identity[:24]}"
    with _importing:
        if name not in sys.modules:
            module = ModuleType(name)
            vars(module).update(PRIMITIVES)
            exec(compile(source, name, "exec"), vars(module))
            vars(module)["STAGES"] = [cached(stage, _TOOLS and identity) for stage in module.STAGES]
            sys.modules[name] = module  # numba finds a kernel's globals by its module's name.
    stages = list(sys.modules[name].STAGES)
    for stage in stages:
        stage.compile(SIGNATURE)
    return stages
