"""Fetches CIFAR-10's binary version, and checks it before moving it into place."""

import hashlib
import http.client
import tarfile
import tempfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Callable
from pathlib import Path

from irispipe import InputError
from irispipe.cli import check_output
from irispipe_nodes.datasets import cifar

BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
_BATCH_BYTES = 10_000 * cifar.RECORD_BYTES
_MOST_BYTES = 7 * _BATCH_BYTES
_TIMEOUT_S = 30


def fetch_cifar(parent: Path, url: str, sha256: str, progress: Callable[[int], None]) -> Path:
    """Return the data set's folder in `parent`. An existing one is checked, not replaced."""
    folder = parent / cifar.FOLDERS[0]
    if folder.exists():
        try:
            _check(folder)
        except InputError as error:
            raise InputError(f"{folder}: {error} Move that folder away first.") from None
        return folder
    check_output([folder])
    nearest = next(path for path in (parent, *parent.parents) if path.is_dir())
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearest) as scratch:
        archive, unpacked = Path(scratch, "archive"), Path(scratch, folder.name)
        if (found := _download(url, archive, progress)) != sha256.strip().lower():
            raise OSError(
                f"{url} gave {archive.stat().st_size:,} bytes with SHA-256 {found}, not {sha256}. "
                "Nothing was kept. Try again, or name a mirror with --url."
            )
        _unpack(archive, unpacked)
        _check(unpacked)
        parent.mkdir(parents=True, exist_ok=True)
        unpacked.rename(folder)
    return folder


def _download(url: str, archive: Path, progress: Callable[[int], None]) -> str:
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as reply, archive.open("wb") as file:
            while block := reply.read(2**20):
                digest.update(block)
                progress(file.write(block))
                if file.tell() > _MOST_BYTES:
                    raise OSError("it is larger than CIFAR-10")
    except (ValueError, http.client.InvalidURL) as error:
        raise InputError(f"--url takes an https:// or file:// address ({error})") from None
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise OSError(f"can't fetch {url}: {error}. Try again, or a mirror with --url.") from None
    return digest.hexdigest()


def _unpack(archive: Path, folder: Path) -> None:
    """Write the batches under names of our own, whatever paths the archive gives."""
    folder.mkdir()
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = member.name.rpartition("/")[2]
                wanted = name in (*BATCHES, "batches.meta.txt") and member.size <= _BATCH_BYTES
                if wanted and member.isfile() and (source := members.extractfile(member)):
                    (folder / name).write_bytes(source.read())
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError("the download is not a whole tar archive. Check --url.") from None


def _check(folder: Path) -> None:
    for name in BATCHES:
        if not (folder / name).is_file():
            raise InputError(f"CIFAR-10's binary version has {name}, and this does not.")
        cifar.read_cifar([folder / name])
    if len({(folder / name).stat().st_size for name in BATCHES}) > 1:
        raise InputError("the batches differ in length, so one was cut short.")
