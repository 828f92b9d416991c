"""Finds classes by name (`dvs.file`, `my_file.py:MyNode`, `my.module:MyNode`), and names them."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from irispipe.errors import InputError, suggest

NODES = "irispipe.nodes"
PAYLOADS = "irispipe.payloads"

_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
"""The source and the module of each user's file that has been imported."""
files_loading: list[Path] = []
"""The users' files that are being imported now, innermost last."""


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def find_class(reference: str, base: Path, group: str = NODES) -> type:
    """Import a class. A bare name is an entry point of `group`, and a file is under `base`."""
    home, _, name = reference.rpartition(":")
    if not home:
        if reference.endswith(".py"):
            raise InputError(f'name the class too, as in "{reference}:MyNode"')
        if reference not in registered(group):
            raise InputError(f"unknown type {reference!r}. {suggest(reference, registered(group))}")
        return find_class(registered(group)[reference].value, base)
    try:
        module = _load_file(base / home) if home.endswith(".py") else importlib.import_module(home)
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename).name == Path(home).name]
        place = f"{home}, line {lines[-1]}" if lines else home
        raise InputError(f"can't import {place}: {type(error).__name__}: {error}") from error
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        classes = (key for key, value in vars(module).items() if isinstance(value, type))
        raise InputError(f"{home} has no class {name!r}. {suggest(name, classes)}")
    return found


def _load_file(path: Path) -> ModuleType:
    """Import a user's file, again if it has changed, so that every process runs the same code."""
    path = path.expanduser().resolve()
    if not path.is_file():
        hint = suggest(path.name, (sibling.name for sibling in path.parent.glob("*.py")))
        raise InputError(f"{path} does not exist. {hint}")
    source = path.read_bytes()
    if path not in _loaded:
        for name, imported in list(sys.modules.items()):
            if name.rpartition(".")[2] == path.stem and _file_of(imported) == path:
                _loaded[path] = source, imported
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(_module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    files_loading.append(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    finally:
        files_loading.pop()
    _loaded[path] = source, module
    return module


def _module_name(path: Path) -> str:
    """Name a module after its file, as files beside it import it, unless that name is taken."""
    if path in _loaded:
        return _loaded[path][1].__name__
    if path.stem.isidentifier() and path.stem not in sys.modules:
        spec = importlib.util.find_spec(path.stem)
        if spec is None or Path(spec.origin or "").resolve() == path:
            return path.stem
    return f"_irispipe_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None


def name_class(cls: type) -> str:
    """Return the reference by which another process finds `cls`."""
    file = _file_of(sys.modules.get(cls.__module__))
    if file is None or not file.is_file() or "<locals>" in cls.__qualname__:
        raise InputError(
            f"{cls.__name__} is defined in a notebook cell, a prompt or a function, so no other "
            f'process can import it. Move it to the top level of a file ("my_file.py:'
            f'{cls.__name__}"), or keep its nodes in this process (processes="one").'
        )
    by_path = cls.__module__ == "__main__" or sys.modules[cls.__module__].__spec__ is None
    return f"{file if by_path else cls.__module__}:{cls.__qualname__}"
