"""Keeps a closed or abandoned stdout or stderr from harming a run."""

import errno
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any


def fill_standard_streams() -> None:
    """Put the null device in place of a closed stdin, stdout or stderr.

    Otherwise the next file or shared memory to be opened takes that number, and is printed into.
    """
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: PTH123, SIM115


@contextmanager
def forgiving_streams() -> Iterator[None]:
    """Discard what is printed in this block to a pipe with no reader, or to a closed terminal."""
    fill_standard_streams()
    with ExitStack() as undo:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            # The file under the stream is changed, since loggers hold on to the stream itself.
            buffer = getattr(stream, "buffer", None)
            file = getattr(buffer, "raw", buffer)
            if type(file) is io.FileIO and "write" not in vars(file):
                vars(file)["write"] = partial(_write_or_discard, file)
                undo.callback(vars(file).pop, "write")
                undo.callback(_flush, stream)
        yield


def _write_or_discard(file: io.FileIO, data: Any) -> int:
    try:
        return io.FileIO.write(file, data)
    except OSError as error:
        hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(file.fileno()).st_mode)
        if hung_up or isinstance(error, ConnectionError):
            return len(data)
        raise


def _flush(stream: Any) -> None:
    with suppress(OSError, ValueError):  # Python reports a full disk when it flushes at exit.
        stream.flush()
