"""Says which commands are writing to a folder.

Each command has a token, `HOST@HEX`, in which HOST is empty unless a run spans several hosts. The
token starts the name of all that the command puts in the ledger's folder: its lock, its drafts and
its logs. The system frees the lock if the command is killed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from irispipe.files import LEDGER

if TYPE_CHECKING:
    import filelock

REPORT_WRITER = "+"
"""Takes the place of the host in the token of a command that only writes a report."""


def token_of(path: Path) -> str:
    return path.name.partition(".")[0]


def host_of(token: str) -> str:
    return token.partition("@")[0]


def may_share_folder(host: str, other_host: str) -> bool:
    """Two commands may share a folder if one writes a report, or if they are different hosts."""
    hosts = {host, other_host}
    return REPORT_WRITER in hosts or (len(hosts) == 2 and "" not in hosts)


def file_lock(file: Path) -> "filelock.BaseFileLock":
    import filelock  # Workers seldom need it, and start sooner without it.

    return filelock.FileLock(file, thread_local=False)


def other_commands(root: Path, own_token: str) -> set[str]:
    """Return the tokens of the other commands that have a folder open."""
    tokens = set()
    for file in (root / LEDGER).glob("*.lock"):
        if token_of(file) != own_token:
            try:  # Wait a moment, in case the holder is another process that only tests the lock.
                with file_lock(file).acquire(timeout=0.1, poll_interval=0.01):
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
        with file_lock(root / LEDGER / "turn"):
            yield
    finally:
        with suppress(OSError):
            (root / LEDGER / "turn").unlink()
