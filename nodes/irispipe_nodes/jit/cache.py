"""Keeps compiled kernels on disk, in place of numba's own `cache=True`.

Each signature of a kernel has one file, named by a hash of everything that it depends on. A file
appears whole and is never stale, so there is no index and no lock. It ends in a checksum.

This takes private calls of numba, which is why pyproject.toml bounds its version. With public ones,
a custom locator can hash callees in other files and choose a writable folder, and the event API can
put a lock around numba's index. Three faults remain, as measured with numba 0.68:

- Before any load, numba imports everything that compiling needs, and SciPy if it is installed. The
  first kernel of each process then takes 0.45 s to load (0.26 s without SciPy), and 0.11 s here.
- numba runs a file without checking it, and has no hook between reading and running it. Of 100
  files with one bit flipped, 12 crashed the process and 16 raised an error, as a truncated one did.
- The only event that spans both a load and a save, `numba:compiler_lock`, doesn't name the kernel.
  So one lock would have all processes compile in turn, their users' own kernels included.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
import time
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

from irispipe import write_whole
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
        if not base.is_dir():
            modules.append(base)
            continue
        modules += [base / name for name in re.findall(r"\w+", names)]
        if module:  # The top package's file is left out, since it names nearly every module.
            modules.append(base / "__init__")
    files = (module.with_suffix(".py") for module in modules)
    return hashlib.sha256(source).digest(), [file for file in files if file.exists()]


def source_hash(path: str) -> str:
    """Hash a source file with every file of this package that it imports, however indirectly.

    Return "" if a file is a notebook's cell, or may differ from the code in memory.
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
    with suppress(OSError, RuntimeError):  # A user with no home gets a RuntimeError.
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
    """Whether to store a callee's environment. Loading one from `numba.np` would import SciPy."""
    return bool(environment.consts) or not environment.globals["__name__"].startswith("numba.np.")


def _seal(path: Path, pickled: bytes) -> bytes:
    """Append the checksum. It covers the name, so that one kernel's file can't pass for another."""
    return pickled + hashlib.sha256(os.fsencode(path.name) + pickled).digest()


class KernelCache(NullCache):  # type: ignore[misc]
    """The cache of one numba dispatcher. A missing or damaged file costs only a compile."""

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
                # Loaded code needs only numba's runtime, and not the rest of its compiler.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Code with dynamic globals holds addresses that are valid only in this process.
        if not cres.library.has_dynamic_globals and (path := self._path(sig, cres.codegen)):
            *parts, callees = cres._reduce()
            parts.append([env for env in callees if _is_needed(env)])
            with suppress(OSError), write_whole(path) as draft:
                draft.write_bytes(_seal(path, dumps(parts)))
