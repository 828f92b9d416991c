"""A folder that a command writes results to, from its check to its closing."""

import itertools
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from irispipe.errors import InputError
from irispipe.files.first_release import head, written_with
from irispipe.files.ledger import Entry, Ledger, stamp
from irispipe.files.locks import host_of, lock_on, running, token_of
from irispipe.files.rule import (
    OVERWRITE,
    Inputs,
    check_output,
    check_writable,
    files_at,
    missing_folders,
    remove_if_empty,
)

GUEST = "+"
OTHER_HOSTS_S = 2.0
"""How long a refused host waits for the others to leave a folder that it made."""


class Results:
    """Applies the rule to the results in one folder, by its ledger."""

    def __init__(
        self,
        root: Path,
        overwrite: bool = False,
        inputs: Iterable[str | Path] = (),
        writer: str = "",
    ) -> None:
        self.root, self.overwrite = Path(os.path.realpath(root)), overwrite
        self.inputs = Inputs(inputs, self.root)
        self.ledger = Ledger(self.root, writer)

    def check(self, *names: str | Path, overwrite: bool = False) -> None:
        """Raise `InputError` unless these may be written. `overwrite` adds to the folder's own."""
        paths = [self.root / name for name in names]
        self._catch_up()
        check_output(paths, self.overwrite or overwrite, self.inputs, self.is_ours)

    def is_ours(self, file: Path) -> bool:
        return self.ledger.is_ours(file)

    def _catch_up(self) -> None:
        self.ledger.read()

    def remove(self, *names: str | Path) -> None:
        """Delete what irispipe wrote under these names. Inputs and others' files stay."""
        self._catch_up()
        for path in (self.root / name for name in names):
            # Another host may be deleting the same files.
            with suppress(FileNotFoundError):
                for file in [it for it in files_at(path) if self.is_ours(it)]:
                    if file not in self.inputs:
                        file.unlink(missing_ok=True)
                if not any(files_at(path)):
                    remove_if_empty(Path(inner) for inner, _, _ in os.walk(path, topdown=False))

    def publish(self, draft: Path, final: Path, stamps: dict[Path, str] | None = None) -> None:
        """Give a finished file or folder its name, in place of an earlier result of that name."""
        self.check(final, overwrite=True)
        stamps = {file: stamp(file) for file in files_at(draft)} if stamps is None else stamps
        self.ledger.add_files({final / it.relative_to(draft): stamps[it] for it in stamps})
        if draft.is_dir() or final.is_dir():
            self.remove(final)
        draft.replace(final)


class ResultFolder(Results):
    """The folder `out`, or a fresh one under `runs`, held by one command at a time.

    Check it, open it, write in it and close it. If nothing was written, no trace of it is left.
    The hosts of one run may share it, and anything may with a command whose `host` is `GUEST`.
    """

    def __init__(
        self,
        out: Path | None,
        name: str = "run",
        overwrite: bool = False,
        inputs: Iterable[str | Path] = (),
        host: str | None = None,
    ) -> None:
        self._fresh, self._host = out is None, host or ""
        self.token = f"{self._host}@{secrets.token_hex(6)}"
        """Starts the name of all that this command and its nodes put in the ledger's folder."""
        stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
        self._names = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
        super().__init__(out or self._free_name(), overwrite, inputs, f"{self.token}.own")
        check_writable(out or self.root)
        self._refuse_if_busy()

    def _refuse_if_busy(self) -> None:
        hosts = {host_of(token) for token in running(self.root, self.token)} - {GUEST}
        if hosts and self._host != GUEST and (not self._host or hosts & {"", self._host}):
            raise InputError(f"another command is writing to {self.root}. Choose another folder.")

    def _free_name(self) -> Path:
        return next(path for path in self._names if not os.path.lexists(path))

    @property
    def scratch(self) -> Path:
        """A folder for drafts, which is deleted on closing."""
        return self.ledger.folder / f"{self.token}.drafts"

    def refuse_earlier_run(self) -> None:
        raise InputError(
            f"{self.root} holds an earlier run. Choose another folder, or {OVERWRITE}."
        )

    def open(self) -> Self:
        self._made = missing_folders(self.root)
        try:
            self._make_root()
            self.scratch.mkdir(parents=True)
            self._lock = lock_on(self.ledger.folder / f"{self.token}.lock")
            self._lock.acquire()
        except OSError as error:
            remove_if_empty([self.scratch, self.ledger.folder, *self._made])
            raise InputError(f"can't use {self.root} for results: {error.strerror}") from None
        try:
            self._refuse_if_busy()
        except InputError:
            self.withdraw()
            raise
        return self

    def _make_root(self) -> None:
        while True:
            try:
                return self.root.mkdir(parents=True, exist_ok=not self._fresh)
            except FileExistsError:
                if not self._fresh:
                    raise
                self.root = self._free_name().resolve()
                self.ledger, self._made = Ledger(self.root, self.ledger.log.stem), [self.root]

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close() if self.ledger.log.exists() else self.withdraw()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield where to draft a file or folder, which takes its name if all goes well."""
        yield (draft := self.scratch / name)
        self.publish(draft, self.root / name)

    def recognise(self, report: str, headings: tuple[str, ...], names: Iterable[str]) -> None:
        """Count as irispipe's a report from before the ledger, and the `names` written with it."""
        known = head(self.root / report).decode(errors="replace").startswith(headings)
        if known and not any(self.ledger.folder.glob("*.jsonl")):
            self.ledger.unlisted.update(written_with(self.root / report, [report, *names]))

    def adopt(self) -> None:
        """Enter the files of a release that kept no ledger, before what vouches for them goes."""
        self._catch_up()
        stamps = {}
        for file in filter(self.ledger.is_ours, self.ledger.unlisted):
            with suppress(FileNotFoundError):
                stamps[file] = stamp(file)
        self.ledger.add_files(stamps)

    def entries(self, kind: str) -> list[Entry]:
        """Return the entries of one kind that this command and its nodes have made."""
        self._catch_up()
        logs = (it for log, it in self.ledger.logs.items() if token_of(log) == self.token)
        return [entry for entries in logs for entry in entries if kind in entry]

    def clear(self, *records: str) -> None:
        """Delete the earlier results that the nodes have claimed, and these others."""
        self.adopt()
        claimed = (entry["claim"] for entry in self.entries("claim"))
        self.remove(*records, *claimed, *(entry["aside"] for entry in self.entries("aside")))

    def close(self) -> None:
        """Keep what was written, and tidy the ledger."""
        with suppress(OSError):  # A ledger that is not tidied is still right.
            self.remove(*(entry["aside"] for entry in self.entries("aside")))
            others = running(self.root, self.token)
            ended = [it for it in self.ledger.folder.iterdir() if token_of(it) not in others]
            # Hosts that share the folder close at the same moment, so each tidies only its own.
            ended = [it for it in ended if "@" in it.name and it.name.startswith(self._prefix())]
            logs = [it for it in ended if it.suffix == ".jsonl"]
            self._catch_up()
            self.ledger.merge(logs, self._host)
            self._leave(it for it in ended if it not in logs)
        self._lock.release()

    def _prefix(self) -> str:
        return f"{self._host}@" if self._host else ""

    def withdraw(self) -> None:
        """Put everything back as it was before `open`."""
        for entry in self.entries("writing"):
            _delete(self.root / entry["writing"])
        for entry in self.entries("aside"):
            with suppress(FileNotFoundError):
                (self.root / entry["aside"]).rename(self.root / entry["of"])
        made = (self.root / name for entry in self.entries("made") for name in entry["made"])
        remove_if_empty(sorted(made, reverse=True))
        self._leave(it for it in self.ledger.folder.iterdir() if token_of(it) == self.token)
        deadline = time.monotonic() + (OTHER_HOSTS_S if self._host and self._made else 0)
        while self.ledger.folder.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        remove_if_empty(self._made)

    def _leave(self, leftovers: Iterable[Path]) -> None:
        self._lock.release()
        for path in list(leftovers):
            _delete(path)
        remove_if_empty([self.ledger.folder])


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
