"""Keeps compiled kernels on disk, in place of numba's own `cache=True`.

numba's cache misses a change to a callee or a constant in another file, and fails on import where
nothing is writable. It also numbers a function's signatures in an index, with no lock, so processes
that compile at once can leave one signature pointing at another's code.

Here each signature has one file, which appears whole and is named by a hash of all that it depends
on. Files are only ever added, so none can be stale, and they need no index and no lock.
Each ends in a checksum, since damaged machine code would crash the process or give wrong results.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from irispipe_nodes import IMPORTED_NS

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *from irispipe_nodes([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """Return a source file's hash, and the files of this package that it imports."""
    source, modules = path.read_bytes(), []
    for module, names in _IMPORT.findall(source.decode()):
        base = _PACKAGE.joinpath(*module.split("."))
        modules += [base / name for name in re.findall(r"\w+", names)] if base.is_dir() else [base]
    files = (module.with_suffix(".py") for module in modules)
    return hashlib.sha256(source).digest(), [file for file in files if file.exists()]


def source_hash(path: str) -> str:
    """Hash a source file with every file of this package that it imports, however indirectly.

    It is empty if a file has changed since this package was imported, or is a notebook's cell.
    """
    files, total = [Path(path)], hashlib.sha256()
    for file in files:
        if not file.is_file() or IMPORTED_NS < file.stat().st_mtime_ns <= time.time_ns():
            return ""
        digest, imported = _read(file)
        total.update(digest)
        files += (new for new in imported if new not in files)
    return total.hexdigest()


@cache
def folder() -> Path | None:
    """Return the user's cache folder or, with no home to write in, a private temporary one."""
    with suppress(OSError, RuntimeError):  # The latter is for a user who has no home at all.
        parent = numba.config.CACHE_DIR or platformdirs.user_cache_dir("irispipe")
        chosen = Path(parent, "kernels").expanduser()
        chosen.mkdir(parents=True, exist_ok=True)
        if os.access(chosen, os.W_OK) or numba.config.CACHE_DIR:
            return chosen.absolute()
    if sys.platform != "win32":
        with suppress(OSError):
            private = Path(tempfile.gettempdir(), f"irispipe-kernels-{os.getuid()}")
            private.mkdir(0o700, exist_ok=True)
            # The files are code, so nobody else may have been able to put them there.
            if (found := private.lstat()).st_uid == os.getuid() and not found.st_mode & 0o077:
                return private
    return None


def _is_needed(environment: Any) -> bool:
    """Loading a callee's environment imports its module, and those of `numba.np` import SciPy."""
    return bool(environment.consts) or not environment.globals["__name__"].startswith("numba.np.")


def _seal(path: Path, pickled: bytes) -> bytes:
    """Append the checksum. It covers the name, so that one kernel's file can't pass for another."""
    return pickled + hashlib.sha256(os.fsencode(path.name) + pickled).digest()


class KernelCache(NullCache):  # type: ignore[misc]
    """What a numba dispatcher loads from and saves to. A file that fails costs only a compile."""

    def __init__(self, name: str, identity: str) -> None:
        self._name, self._identity = name, identity

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        options = sorted(
            (name, value)
            for name, value in os.environ.items()
            if name.startswith("NUMBA_") and name != "NUMBA_CACHE_DIR"
        )
        tools = sys.version, np.__version__, numba.__version__, codegen.magic_tuple(), options
        key = hashlib.sha256(repr((self._identity, signature, tools)).encode()).hexdigest()
        return (place := folder()) and place / f"{self._name}-{key[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if path := self._path(sig, target_context.codegen()):
            with suppress(OSError):
                stored = path.read_bytes()
                if stored != _seal(path, pickled := stored[:-_CHECKSUM_BYTES]):
                    return None
                parts = pickle.loads(pickled)
                # numba would import all that compiling needs here, which takes a quarter second.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Dynamic globals are addresses in this process.
        if not cres.library.has_dynamic_globals and (path := self._path(sig, cres.codegen)):
            *parts, callees = cres._reduce()
            parts.append([env for env in callees if _is_needed(env)])
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            with suppress(OSError):
                try:
                    draft.write_bytes(_seal(path, dumps(parts)))
                    draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)
