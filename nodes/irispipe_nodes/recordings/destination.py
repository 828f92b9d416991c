"""Keeps the user's files safe while a recording is written."""

import inspect
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from irispipe import InputError, write_whole
from irispipe_nodes.dvs.formats import dataset_folder
from irispipe_nodes.dvs.formats.tables.hdf5 import Hdf5Decoder
from irispipe_nodes.dvs.recording import Recording

_BAG_SUFFIXES = (".yaml", ".db3", ".mcap", ".zstd")


def check(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that is one of the `inputs`, exists without `overwrite`, or is not writable."""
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


def files_read_by(packets: object, depth: int = 4) -> list[Path]:
    """Return the files of any `Recording` that a generator, or one that it wraps, refers to."""
    if isinstance(packets, Recording):
        return files_of(packets)
    if not (depth and inspect.isgenerator(packets)):
        return []
    variables = inspect.getgeneratorlocals(packets).values()
    return [file for value in variables for file in files_read_by(value, depth - 1)]


@contextmanager
def draft_of(path: Path, overwrite: bool) -> Iterator[Path]:
    """Do as `write_whole`, but spare a file that appears meanwhile, and name `path` in errors."""
    draft = None
    try:
        with write_whole(path) as draft:
            yield draft
            if os.path.lexists(path) and not overwrite:
                raise InputError(f"{path} has appeared meanwhile. Choose another name.")
    except OSError as error:
        if not error.errno or (draft and error.filename not in (None, str(draft))):
            raise  # The error is about another file, such as the input.
        problem = f"can't write {path}: {error.strerror}. Make room, or choose another place."
        raise OSError(error.errno, problem) from None


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)
