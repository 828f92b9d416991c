"""The list of what irispipe wrote in a folder, which outlives a kill.

Each writer appends to a log of its own, so processes and hosts that share the folder need no lock.
docs/stored-files.md gives the format.
"""

import hashlib
import json
import zlib
from collections import defaultdict
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from irispipe.files import LEDGER, SUMMARY, TIMELINE, TRACE, first_release
from irispipe.files.rule import files_at

FORMAT_VERSION = 1
MOST_CHECKSUM_BYTES = 2**26
BY_CONTENT = "record"
"""The stamp of a run's timings, which differ every time. Equal results then have equal ledgers."""
Entry = dict[str, Any]


def stamp(file: Path) -> str:
    """Describe a file so that a change shows: by its content or, if that is long, by its date."""
    status = file.stat()
    if status.st_size > MOST_CHECKSUM_BYTES:
        return f"{status.st_size}@{status.st_mtime_ns}"
    return f"{status.st_size}#{zlib.crc32(file.read_bytes()):08x}"


class Ledger:
    """`root` is a resolved path. `writer` names this object's own log."""

    def __init__(self, root: Path, writer: str = "") -> None:
        self.root, self.folder = root, root / LEDGER
        self.log = self.folder / f"{writer}.jsonl"
        self.logs: dict[Path, list[Entry]] = defaultdict(list)
        self._offsets: dict[Path, int] = defaultdict(int)
        self._stamps: dict[Path, set[str]] = defaultdict(set)
        self._unfinished: dict[Path, list[str]] = {}

    def name(self, path: Path) -> str:
        """Return a path relative to the folder, if it lies in it."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def add(self, *entries: Entry) -> None:
        lines = (json.dumps({"format_version": FORMAT_VERSION} | it) + "\n" for it in entries)
        with self.log.open("a") as log:
            log.writelines(lines)

    def add_files(self, stamps: dict[Path, str]) -> None:
        files = {self.name(file): text for file, text in stamps.items()}
        records = files.keys() & {SUMMARY, TIMELINE, TRACE}
        self.add({"files": files | dict.fromkeys(records, BY_CONTENT)})

    def read(self) -> list[tuple[Path, Entry]]:
        """Take in what has been added since the last call, and return it with each one's log."""
        news: list[tuple[Path, Entry]] = []
        for log in self.folder.glob("*.jsonl"):
            try:
                with log.open("rb") as file:
                    file.seek(self._offsets[log])
                    text = file.read()
            except FileNotFoundError:  # It has just been merged into a new log.
                return news + self.read()
            self._offsets[log] += text.rfind(b"\n") + 1
            for line in text.split(b"\n")[:-1]:
                with suppress(ValueError, LookupError, TypeError):  # Then its files aren't ours.
                    if (entry := json.loads(line))["format_version"] == FORMAT_VERSION:
                        self._take(log, entry)
                        news.append((log, entry))
        return news

    def _take(self, log: Path, entry: Entry) -> None:
        self.logs[log].append(entry)
        for name, text in entry.get("files", {}).items():
            self._stamps[self.root / name].add(text)
        if "writing" in entry:
            self._unfinished[self.root / entry["writing"]] = entry["holds"]

    def is_ours(self, file: Path) -> bool:
        """Whether irispipe wrote a file, and nobody has changed it since."""
        if file.is_symlink() or not file.is_file():
            return False
        if file in self._unfinished:
            return True
        for folder in file.parents:
            if any(fnmatchcase(file.name, it) for it in self._unfinished.get(folder, ())):
                return True
        if BY_CONTENT in self._stamps.get(file, ()):
            return first_release.is_record(file)
        if file in self._stamps:
            return stamp(file) in self._stamps[file]
        return file in self.unlisted

    @cached_property
    def unlisted(self) -> set[Path]:
        """What a release that kept no ledger wrote here."""
        return set() if self.root / SUMMARY in self._stamps else first_release.find(self.root)

    def merge(self, logs: list[Path], host: str) -> None:
        """Replace the logs of writers that have ended with one, of the files that still exist."""
        stamps: dict[Path, set[str]] = defaultdict(set)
        for entry in (entry for log in logs for entry in self.logs[log]):
            for name, text in entry.get("files", {}).items():
                if (file := self.root / name).is_file():
                    stamps[file].add(text)
            if "writing" in entry:
                for file in filter(self.is_ours, files_at(self.root / entry["writing"])):
                    stamps[file] = {stamp(file)}
        # A file that was written again has several stamps, of which one at most still holds.
        files = {
            self.name(file): stamp(file) if len(known) > 1 and stamp(file) in known else min(known)
            for file, known in sorted(stamps.items())
        }
        text = json.dumps({"format_version": FORMAT_VERSION, "files": files}) + "\n"
        merged = self.folder / f"{host}@{hashlib.sha256(text.encode()).hexdigest()[:16]}.jsonl"
        if files and not self.logs.get(merged):
            merged.write_text(text)
        for log in set(logs) - {merged}:
            log.unlink(missing_ok=True)
