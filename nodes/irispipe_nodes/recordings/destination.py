"""Keeps the user's files safe while a recording is written."""

import inspect
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from irispipe import InputError
from irispipe_nodes.dvs.formats import dataset_folder
from irispipe_nodes.dvs.formats.tables.hdf5 import Hdf5Decoder
from irispipe_nodes.dvs.recording import Recording

_BAG_SUFFIXES = (".yaml", ".db3", ".mcap", ".zstd")


def check(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a name that may not be written, or can't be."""
    try:
        if not path.parent.is_dir():
            raise InputError(f"{path}: its folder does not exist.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file. Choose another name.")
        if any(_is_same_file(path, source) for source in inputs):
            raise InputError(f"{path} is the recording itself, or part of it. Choose another name.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or --overwrite.")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}. Choose another place.") from None


def files_of(recording: Recording) -> list[Path]:
    """Return every file that is read as part of a recording."""
    decoder = recording.decoder
    if decoder.path.is_dir():
        return [file for file in decoder.path.rglob("*") if file.suffix in _BAG_SUFFIXES]
    linked = decoder.linked_files if isinstance(decoder, Hdf5Decoder) else []
    return [decoder.path, *linked, *dataset_folder.files_beside(decoder.path).values()]


def files_behind(packets: object, depth: int = 4) -> list[Path]:
    """Return the files that `Recording.packets()` reads, also from within other generators."""
    if isinstance(packets, Recording):
        return files_of(packets)
    if not (depth and inspect.isgenerator(packets)):
        return []
    held = inspect.getgeneratorlocals(packets).values()
    return [file for value in held for file in files_behind(value, depth - 1)]


@contextmanager
def whole_or_nothing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a new, empty file that takes the name `path` if the block succeeds."""
    partial = path.with_name(f"{path.stem[:40]}.partial-{secrets.token_hex(8)}{path.suffix}")
    try:
        partial.touch(exist_ok=False)
        try:
            yield partial
            if os.path.lexists(path) and not overwrite:
                raise InputError(f"{path} has appeared meanwhile. Choose another name.")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        if not error.errno or error.filename not in (None, str(partial)):
            raise
        problem = f"can't write {path}: {error.strerror}. Make room, or choose another place."
        raise OSError(error.errno, problem) from None


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)
