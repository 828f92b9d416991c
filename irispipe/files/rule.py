"""The rule: replace or delete only what irispipe wrote, only when told to, and never an input."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from irispipe.errors import InputError

OVERWRITE_ADVICE = "use --overwrite (overwrite=True)"


class Inputs:
    """The files that a command reads. `file in inputs` holds under any name or link.

    If the folder `results` lies inside an input folder, it is not part of that input.
    """

    def __init__(self, paths: Iterable[str | Path] = (), results: Path | None = None) -> None:
        self.paths = [Path(path).absolute() for path in paths]
        self._results = results

    def __contains__(self, file: Path) -> bool:
        return _inode(file) in self._inodes

    def files(self, path: Path) -> Iterator[Path]:
        """Yield the files of one input, in order. Links are followed, but never in a circle."""
        if not path.is_dir():
            yield path
        skipped = {_inode(self._results)} - {_inode(path)} if self._results else set()
        for folder, subfolders, names in os.walk(path, followlinks=True):
            if (inode := _inode(Path(folder))) in skipped:
                subfolders.clear()
                continue
            skipped.add(inode)
            subfolders.sort()
            yield from (Path(folder, name) for name in sorted(names))

    @cached_property
    def _inodes(self) -> set[tuple[int, int] | None]:
        return {_inode(file) for path in self.paths for file in self.files(path)} - {None}


def _inode(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def check_output(
    paths: Iterable[Path],
    overwrite: bool = False,
    inputs: Inputs | None = None,
    is_ours: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Raise `InputError` unless all of these files or folders may be written.

    `is_ours` says whether irispipe wrote a file. A missing `overwrite` is checked last, so that
    the message advises it only where it would help.
    """
    existing = []
    for path in paths:
        if ".." in path.parts:  # The path may lead through a folder that does not exist yet.
            path = Path(os.path.realpath(path.parent), path.name)
        check_writable(path.parent)
        if os.path.lexists(path):
            _check_replaceable(path, inputs or Inputs(), is_ours)
            existing.append(path)
    if existing and not overwrite:
        raise InputError(
            f"{existing[0]} exists. Choose another name or folder, or {OVERWRITE_ADVICE}."
        )


def _check_replaceable(path: Path, inputs: Inputs, is_ours: Callable[[Path], bool]) -> None:
    files = list(files_at(path))
    for file in files:
        if file in inputs:
            raise InputError(
                f"{file} is an input, so {'it' if file == path else path} is never replaced. "
                "Choose another name or folder for the results."
            )
    for file in files:
        if file.is_symlink() or not file.is_file() or not is_ours(file):
            raise InputError(
                f"{path} exists, and {'it' if file == path else file} is not a file as "
                "irispipe wrote it. Move that away, or choose another name or folder."
            )
    for folder in {file.parent for file in files}:
        check_writable(folder)


def check_writable(folder: Path) -> None:
    """Raise `InputError` unless files can be made in `folder`, which need not exist yet."""
    missing = missing_folders(folder)
    nearest = missing[-1].parent if missing else folder
    if not nearest.is_dir():
        raise InputError(f"can't use {folder} for results: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"can't use {folder} for results: {nearest} is not writable")


def missing_folders(folder: Path) -> list[Path]:
    """Return those of `folder` and its parents that do not exist, the innermost first."""
    return [path for path in (folder, *folder.parents) if not os.path.lexists(path)]


def files_at(path: Path) -> Iterator[Path]:
    """Yield a file, or all the files under a folder. A link counts as a file."""
    if path.is_dir() and not path.is_symlink():
        for inner in sorted(path.iterdir()):
            yield from files_at(inner)
    elif os.path.lexists(path):
        yield path


def remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
