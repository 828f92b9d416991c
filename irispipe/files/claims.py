"""The results of one node: claimed when it starts, and marked as partial until they are whole."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from irispipe.errors import InputError
from irispipe.files import LEDGER, RECORDS
from irispipe.files.folder import Results
from irispipe.files.ledger import stamp
from irispipe.files.locks import host_of, running, token_of
from irispipe.files.rule import files_at, missing_folders


def locate(root: Path, path: str | Path, life: int = 0) -> tuple[Path, Path]:
    """Return the final and the partial name of a node's result, however its path is spelled."""
    final = Path(os.path.normpath(root / Path(path).expanduser()))
    final = Path(os.path.realpath(final.parent), final.name)
    reserved = any(final.is_relative_to(root / name) for name in (*RECORDS, LEDGER))
    if reserved or root.is_relative_to(final):
        raise InputError(f"{final} belongs to the run itself; choose another name")
    if life:  # A restarted source keeps what its earlier lives wrote.
        final = final.with_stem(f"{final.stem}.restart{life}")
    return final, final.with_name(f"{final.stem}.partial{final.suffix}")


class RunFolder(Results):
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
        life: int = 0,
    ) -> None:
        super().__init__(root, overwrite, inputs, f"{token}.{node}.{life}")
        self._token, self._node, self._life = token, node, life
        self.claimed: dict[Path, Path] = {}
        self._holds: dict[Path, Sequence[str]] = {}
        self._rivals: dict[Path, str] = {}
        """The other node that writes each path."""
        self._rivals_below: dict[Path, str] = {}
        """Another node that writes something inside each folder."""

    def claim(self, path: str | Path, holds: Sequence[str] = ()) -> Path:
        """Return the name under which to write `path` until `finish`."""
        final, partial = locate(self.root, path, self._life)
        if final not in self.claimed:
            try:
                self._reserve(final, partial, holds)
            except OSError as error:
                raise InputError(f"can't write {final}: {error.strerror}") from None
            self.claimed[final], self._holds[final] = partial, holds
        return self.claimed[final]

    def _reserve(self, final: Path, partial: Path, holds: Sequence[str]) -> None:
        ledger, name = self.ledger, self.ledger.name
        # Of two nodes that each announce a path and then look, at least one sees the other.
        ledger.add({"claim": name(final), "partial": name(partial), "node": self._node})
        self._catch_up()
        for path in (final, partial):
            above = (self._rivals[it] for it in (path, *path.parents) if it in self._rivals)
            if rival := next(above, self._rivals_below.get(path)):
                raise InputError(
                    f"it and node {rival!r} both write {path}. Give each its own path."
                )
        self.check(final, partial)
        if partial.exists():
            aside = partial.with_name(f".{partial.name}.{self._token}")
            ledger.add_files(
                {aside / it.relative_to(partial): stamp(it) for it in files_at(partial)}
            )
            ledger.add({"aside": name(aside), "of": name(partial)})
            partial.rename(aside)
        made = [name(folder) for folder in missing_folders(partial.parent)]
        ledger.add({"writing": name(partial), "holds": list(holds), "made": made})
        partial.parent.mkdir(parents=True, exist_ok=True)

    def _catch_up(self) -> None:
        claims = [(log, it) for log, it in self.ledger.read() if "claim" in it]
        hosts = {host_of(token_of(log)) for log, _ in claims} - {host_of(self._token)}
        live = running(self.root, self._token) if hosts else set()
        for log, claim in claims:
            if log != self.ledger.log and token_of(log) in {self._token, *live}:
                for path in (self.root / claim["claim"], self.root / claim["partial"]):
                    self._rivals[path] = claim["node"]
                    self._rivals_below.update(dict.fromkeys(path.parents, claim["node"]))

    def list_results(self) -> list[str]:
        """Return the paths that exist, relative to the run's folder where they lie in it."""
        return [self.ledger.name(it) for pair in self.claimed.items() for it in pair if it.exists()]

    def finish(self, whole: bool) -> None:
        """List the results as irispipe's and, if they are whole, give them their final names."""
        if self.claimed:
            self._catch_up()
        for final, partial in self.claimed.items():
            files = filter(
                self.ledger.is_ours if self._holds[final] else Path.is_file, files_at(partial)
            )
            if whole and partial.exists():
                self.publish(partial, final, {file: stamp(file) for file in files})
            elif partial.is_dir() and not self._holds[final]:
                self.ledger.add_files({file: stamp(file) for file in files})
