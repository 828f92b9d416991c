"""Who is writing to a folder. Each command holds a lock there, named by its token, `HOST@HEX`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from irispipe.files import LEDGER

if TYPE_CHECKING:
    import filelock


def token_of(path: Path) -> str:
    return path.name.partition(".")[0]


def host_of(token: str) -> str:
    return token.partition("@")[0]


def lock_on(file: Path) -> "filelock.BaseFileLock":
    import filelock  # Workers seldom need it, and start sooner without.

    return filelock.FileLock(file, thread_local=False)


def running(root: Path, own: str) -> set[str]:
    """Return the tokens, other than `own`, of the commands that have a folder open."""
    tokens = set()
    for file in (root / LEDGER).glob("*.lock"):
        if token_of(file) != own:
            try:  # It waits a moment, in case another process is only looking too.
                with lock_on(file).acquire(timeout=0.1, poll_interval=0.01):
                    pass
            except TimeoutError:
                tokens.add(token_of(file))
    return tokens


@contextmanager
def taking_turns(root: Path) -> Iterator[None]:
    """Keep hosts that share a folder from replacing the same records at the same moment."""
    if not (root / LEDGER).is_dir():
        yield
        return
    try:
        with lock_on(root / LEDGER / "turn"):
            yield
    finally:
        with suppress(OSError):
            (root / LEDGER / "turn").unlink()
