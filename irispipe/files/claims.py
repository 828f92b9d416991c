"""A node's results. Each is claimed, written as `NAME.partial.EXT`, and renamed once whole."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from irispipe.errors import InputError
from irispipe.files import LEDGER, RECORDS
from irispipe.files.guarded import GuardedFolder
from irispipe.files.ledger import Claim, MovedAside, Unfinished, stamp
from irispipe.files.locks import host_of, other_commands, token_of
from irispipe.files.rule import files_at, missing_folders


def locate(root: Path, path: str | Path, restart_count: int = 0) -> tuple[Path, Path]:
    """Return the final and the partial name of a node's result, however its path is spelled."""
    final = Path(os.path.normpath(root / Path(path).expanduser()))
    final = Path(os.path.realpath(final.parent), final.name)
    reserved = any(final.is_relative_to(root / name) for name in (*RECORDS, LEDGER))
    if reserved or root.is_relative_to(final):
        raise InputError(f"{final} belongs to the run itself; choose another name")
    if restart_count:  # A restarted source keeps what it wrote before.
        final = final.with_stem(f"{final.stem}.restart{restart_count}")
    return final, final.with_name(f"{final.stem}.partial{final.suffix}")


class RunFolder(GuardedFolder):
    """One node's view of the run's folder, which the launcher has opened under `token`.

    A claim deletes nothing, so the launcher can undo it if the run is refused.
    """

    def __init__(
        self,
        root: Path,
        overwrite: bool,
        inputs: Iterable[str | Path],
        token: str,
        node: str,
        restart_count: int = 0,
    ) -> None:
        super().__init__(root, overwrite, inputs, f"{token}.{node}.{restart_count}")
        self._token, self._node, self._restart_count = token, node, restart_count
        self._claimed: dict[Path, tuple[Path, Sequence[str]]] = {}
        """By each result's final name: its partial name, and the patterns of its files."""
        self._entries_seen = 0
        self._other_node_at: dict[Path, str] = {}
        self._other_node_inside: dict[Path, str] = {}

    def claim(self, path: str | Path, holds: Sequence[str] = ()) -> Path:
        """Return the name under which to write `path` until `finish`.

        For a folder, `holds` has the patterns of the files that the node will put in it.
        """
        final, partial = locate(self.root, path, self._restart_count)
        if final not in self._claimed:
            try:
                self._reserve(final, partial, holds)
            except OSError as error:
                raise InputError(f"can't write {final}: {error.strerror}") from None
            self._claimed[final] = partial, holds
        return partial

    def _reserve(self, final: Path, partial: Path, holds: Sequence[str]) -> None:
        name = self.ledger.name
        # Of two nodes that each announce a path and then look, at least one sees the other.
        self.ledger.add(Claim(name(final), name(partial), self._node))
        self._read_other_claims()
        for path in (final, partial):
            at_or_above = filter(None, map(self._other_node_at.get, (path, *path.parents)))
            if other := next(at_or_above, self._other_node_inside.get(path)):
                raise InputError(
                    f"it and node {other!r} both write {path}. Give each its own path."
                )
        self.check(final, partial)
        if partial.exists():
            aside = partial.with_name(f".{partial.name}.{self._token}")
            self.enter_before_move(partial, aside, files_at(partial))
            self.ledger.add(MovedAside(name(partial), name(aside)))
            partial.rename(aside)
        new_folders = [name(folder) for folder in missing_folders(partial.parent)]
        self.ledger.add(Unfinished(name(partial), list(holds), new_folders))
        partial.parent.mkdir(parents=True, exist_ok=True)

    def _read_other_claims(self) -> None:
        """Note the new claims of this run's other nodes, those on other hosts included."""
        self.ledger.refresh()
        new_entries = self.ledger.entries[self._entries_seen :]
        self._entries_seen += len(new_entries)
        claims = [(log, entry) for log, entry in new_entries if isinstance(entry, Claim)]
        running = {self._token}  # The claims of a killed command no longer count.
        if any(host_of(token_of(log)) != host_of(self._token) for log, _ in claims):
            running |= other_commands(self.root, self._token)
        for log, claim in claims:
            if log != self.ledger.own_log and token_of(log) in running:
                for path in (self.root / claim.final, self.root / claim.partial):
                    self._other_node_at[path] = claim.node
                    self._other_node_inside.update(dict.fromkeys(path.parents, claim.node))

    def list_results(self) -> list[str]:
        """Return the results that exist, relative to the run's folder if they lie in it."""
        paths = (it for final, (partial, _) in self._claimed.items() for it in (final, partial))
        return [self.ledger.name(path) for path in paths if path.exists()]

    def finish(self, whole: bool) -> None:
        """Enter the results in the ledger and, if they are `whole`, give them their final names."""
        for final, (partial, holds) in self._claimed.items():
            self.ledger.refresh()
            # A file that matches no pattern was put in the folder by someone else.
            files = list(filter(self.is_ours if holds else Path.is_file, files_at(partial)))
            if whole and partial.exists():
                self.publish(partial, final, files)
            elif partial.is_dir() and not holds:  # Nothing else says that these files are ours.
                self.ledger.add_files({file: stamp(file) for file in files})
