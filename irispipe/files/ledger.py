"""The list of what irispipe wrote in a folder. docs/stored-files.md gives the format.

Each writer appends to a log of its own, so processes and hosts that share the folder need no lock.
A line that can't be read, as after a crash, is skipped.
"""

import hashlib
import json
import zlib
from collections import defaultdict
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, get_args

from irispipe.files import LEDGER, SUMMARY, TIMELINE, TRACE, first_release
from irispipe.files.rule import files_at

FORMAT_VERSION = 1
MAX_CHECKSUM_BYTES = 2**26
RECORD_STAMP = "record"
"""Stamps a summary, timeline or trace, whose checksum would make equal runs' ledgers differ."""


class FileStamps(NamedTuple):
    """Files that irispipe wrote, each with its `stamp`."""

    files: dict[str, str]


class Claim(NamedTuple):
    """A node means to write a result, so no other node may."""

    final: str
    partial: str
    node: str


class Unfinished(NamedTuple):
    """A result that is being written. For a folder, `holds` has the patterns of its files."""

    partial: str
    holds: list[str]
    new_folders: list[str]


class MovedAside(NamedTuple):
    """An earlier run's unfinished result, kept under another name until every node has started."""

    partial: str
    moved_to: str


Entry = FileStamps | Claim | Unfinished | MovedAside
_ENTRY_TYPES = {frozenset(kind._fields): kind for kind in get_args(Entry)}


def stamp(file: Path) -> str:
    """Return a text that changes with the file: its size, and a checksum or, if large, a date."""
    status = file.stat()
    if status.st_size > MAX_CHECKSUM_BYTES:
        return f"{status.st_size}@{status.st_mtime_ns}"
    return f"{status.st_size}#{zlib.crc32(file.read_bytes()):08x}"


def _to_line(entry: Entry) -> str:
    return json.dumps({"format_version": FORMAT_VERSION} | entry._asdict()) + "\n"


class Ledger:
    """The ledger of the resolved path `root`. New entries go to the log that `writer` names."""

    def __init__(self, root: Path, writer: str = "") -> None:
        self.root, self.folder = root, root / LEDGER
        self.own_log = self.folder / f"{writer}.jsonl"
        self.entries: list[tuple[Path, Entry]] = []
        """All that `refresh` has read, in that order, each with its log."""
        self._bytes_read: dict[Path, int] = defaultdict(int)
        self._stamps: dict[Path, set[str]] = defaultdict(set)
        self._unfinished: dict[Path, list[str]] = {}

    def name(self, path: Path) -> str:
        """Return a path as entries give it: relative to the folder, if it lies in the folder."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def add(self, entry: Entry) -> None:
        with self.own_log.open("a") as log:
            log.write(_to_line(entry))

    def add_files(self, stamps: dict[Path, str]) -> None:
        files = {self.name(file): text for file, text in stamps.items()}
        records = files.keys() & {SUMMARY, TIMELINE, TRACE}
        self.add(FileStamps(files | dict.fromkeys(records, RECORD_STAMP)))

    def refresh(self) -> None:
        """Read the whole lines that any writer has added since the last call."""
        for log in self.folder.glob("*.jsonl"):
            try:
                with log.open("rb") as file:
                    file.seek(self._bytes_read[log])
                    text = file.read()
            except FileNotFoundError:  # The log has just been merged into a new one.
                return self.refresh()
            self._bytes_read[log] += text.rfind(b"\n") + 1
            for line in text.split(b"\n")[:-1]:
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._read_line(log, line)
        return None

    def _read_line(self, log: Path, line: bytes) -> None:
        fields = json.loads(line)
        if fields.pop("format_version") != FORMAT_VERSION:
            return
        entry = _ENTRY_TYPES[frozenset(fields)](**fields)
        if isinstance(entry, FileStamps):
            for name, text in entry.files.items():
                self._stamps[self.root / name].add(text)
        elif isinstance(entry, Unfinished):
            self._unfinished[self.root / entry.partial] = entry.holds
        self.entries.append((log, entry))

    def is_ours(self, file: Path) -> bool:
        """Whether irispipe wrote a file, and nobody has changed it since."""
        if file.is_symlink() or not file.is_file():
            return False
        patterns = (it for folder in file.parents for it in self._unfinished.get(folder, ()))
        if file in self._unfinished or any(fnmatchcase(file.name, it) for it in patterns):
            return True
        if file not in self._stamps:
            return file in self.first_release_files
        if RECORD_STAMP in self._stamps[file]:
            return first_release.is_record(file)
        return stamp(file) in self._stamps[file]

    @cached_property
    def first_release_files(self) -> set[Path]:
        """What release 0.1.0 wrote here. A later run has entered those files in the ledger."""
        return set() if self.root / SUMMARY in self._stamps else first_release.find_files(self.root)

    def merge(self, logs: set[Path], host: str) -> None:
        """Replace the logs of writers that have ended with one list of the files that exist."""
        stamps: dict[Path, set[str]] = defaultdict(set)
        for entry in (entry for log, entry in self.entries if log in logs):
            if isinstance(entry, FileStamps):
                for name, text in entry.files.items():
                    stamps[self.root / name].add(text)
            elif isinstance(entry, Unfinished):
                for file in filter(self.is_ours, files_at(self.root / entry.partial)):
                    stamps[file].add(stamp(file))
        # A file that was written again has several stamps, of which one at most still holds.
        files = {
            self.name(file): stamp(file) if len(known) > 1 and stamp(file) in known else min(known)
            for file, known in sorted(stamps.items())
            if file.is_file()
        }
        line = _to_line(FileStamps(files))
        merged = self.folder / f"{host}@{hashlib.sha256(line.encode()).hexdigest()[:16]}.jsonl"
        if files and all(log != merged for log, _ in self.entries):
            merged.write_text(line)
        for log in logs - {merged}:
            log.unlink(missing_ok=True)
