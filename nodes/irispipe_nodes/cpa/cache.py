"""Compiles generated source, through a per-user cache on disk."""

import hashlib
import inspect
import os
import sys
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numba
import platformdirs

from irispipe_nodes.cpa import noise, primitives

_importing = threading.Lock()


def _save(path: Path, source: bytes) -> bool:
    """Put the source where numba can cache beside it, and return whether that worked."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # numba drops its cache when the file is touched, so leave a good one alone.
        if not path.exists() or path.read_bytes() != source:
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(source)
            draft.replace(path)
    except OSError:
        return False
    return os.access(path.parent, os.W_OK)


def compile_stages(source: str, signature: str) -> list[Callable[..., None]]:
    """Return the source's STAGES, compiled. Without a writable cache, each process compiles."""
    identity = source + signature + inspect.getsource(primitives) + inspect.getsource(noise)
    name = f"irispipe_cpa_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
    with _importing:
        if name not in sys.modules:
            path = platformdirs.user_cache_path("irispipe") / "cpa" / f"{name}.py"
            cached = _save(path, source.encode())
            jit = numba.njit(signature, nogil=True, cache=cached, error_model="numpy")
            # What runs is the text made here. The file gives numba a place for its machine code.
            module = sys.modules[name] = ModuleType(name)
            try:
                vars(module).update(primitives.PRIMITIVES)
                exec(compile(source, path, "exec"), vars(module))
                vars(module)["STAGES"] = [jit(stage) for stage in module.STAGES]
            except BaseException:
                del sys.modules[name]
                raise
        return list(sys.modules[name].STAGES)
