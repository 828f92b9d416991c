"""Replaces and deletes the files in a folder, as far as the rule and the ledger allow."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from irispipe.files.ledger import Ledger, stamp
from irispipe.files.rule import Inputs, check_output, files_at, remove_if_empty


class GuardedFolder:
    """The folder `root`, as one writer sees it. `writer` names that writer's log in the ledger."""

    def __init__(
        self, root: Path, overwrite: bool, inputs: Iterable[str | Path], writer: str
    ) -> None:
        self.root, self.overwrite = Path(os.path.realpath(root)), overwrite
        self.inputs = Inputs(inputs, self.root)
        self.ledger = Ledger(self.root, writer)

    def is_ours(self, file: Path) -> bool:
        return self.ledger.is_ours(file)

    def check(self, *names: str | Path, overwrite: bool = False) -> None:
        """Raise `InputError` unless these may be written.

        With `overwrite`, earlier results pass even if the user did not ask to overwrite them.
        """
        self.ledger.refresh()
        paths = [self.root / name for name in names]
        check_output(paths, self.overwrite or overwrite, self.inputs, self.is_ours)

    def remove(self, *names: str | Path) -> None:
        """Delete what irispipe wrote under these names. Inputs and the user's files stay."""
        self.ledger.refresh()
        for path in (self.root / name for name in names):
            with suppress(FileNotFoundError):  # Another host may be deleting the same files.
                # Judge all files first, since one may be the evidence for another.
                for file in list(filter(self.is_ours, files_at(path))):
                    if file not in self.inputs:
                        file.unlink(missing_ok=True)
                if not any(files_at(path)):
                    remove_if_empty(Path(inner) for inner, _, _ in os.walk(path, topdown=False))

    def publish(self, draft: Path, final: Path, files: Iterable[Path] | None = None) -> None:
        """Give a finished file or folder its final name, in place of an earlier result.

        `files` are those in the draft that irispipe wrote. By default it wrote all of them.
        """
        self.check(final, overwrite=True)
        # Remove first: once its name has a new stamp, a file of release 0.1.0 is not recognised.
        if draft.is_dir() or final.is_dir():
            self.remove(final)
        self.enter_before_move(draft, final, files_at(draft) if files is None else files)
        draft.replace(final)

    def enter_before_move(self, old: Path, new: Path, files: Iterable[Path]) -> None:
        """Enter files in the ledger under the names that they will have when `old` is `new`."""
        self.ledger.add_files({new / file.relative_to(old): stamp(file) for file in files})
