"""What the binary formats share: headers of text, runs of records, and decompression."""

import bz2
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import lz4.frame
import numpy as np
import zstandard
from numpy.typing import DTypeLike, NDArray

from irispipe_nodes.dvs.formats.decoder import BLOCK_EVENTS, LARGEST_PACKET, THREADS, Decoder

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
LONGEST_HEADER = 2**23
# Data may begin with the header's mark by chance, but then hardly reads as a line of text.
_LINES = {
    b"%": re.compile(rb"%(?: [^\x00-\x08\n-\x1f]{2,}|[ -~]{4,})\r?\n"),
    b"#": re.compile(rb"#(?:[^\x00-\x08\n-\x1f]+\r?|\r)\n"),
}
_LAST_LINES = ("end", "!END-HEADER", "End Of ASCII Header")


def read_header(path: Path, mark: bytes) -> tuple[list[str], int]:
    """Return the lines that start with `mark`, without it, and where the data begins."""
    lines, offset = [], 0
    with path.open("rb") as file:
        while offset < LONGEST_HEADER and _LINES[mark].fullmatch(line := file.readline(2**16)):
            lines.append(line[1:].decode(errors="replace").strip())
            offset += len(line)
            if lines[-1] in _LAST_LINES:
                break
    return lines, offset


def records(decoder: Decoder, offset: int, kind: DTypeLike) -> Iterator[tuple[NDArray[Any], float]]:
    """Yield the rest of a file as read-only arrays, each with the share of the file read."""
    dtype = np.dtype(kind)
    with decoder.path.open("rb") as file:
        file.seek(offset)
        while data := file.read(BLOCK_EVENTS * dtype.itemsize):
            count, rest = divmod(len(data), dtype.itemsize)
            if rest:
                decoder.cut_off(file.tell())
            if count:
                yield np.frombuffer(data, dtype, count), file.tell() / decoder.bytes


def batches(
    items: Iterable[ItemT], weigh: Callable[[ItemT], int], enough: int
) -> Iterator[list[ItemT]]:
    """Gather items until they weigh `enough`, since each block has a cost of its own."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        weight += weigh(item) + 16  # Even empty items fill a batch in the end.
        if weight >= enough:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def in_threads(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], threads: int = THREADS
) -> Iterator[ResultT]:
    """Map in order, a few items ahead, with a function that frees the GIL. With 0 threads, here."""
    if not threads:
        yield from map(function, items)
        return
    waiting: deque[Future[ResultT]] = deque()
    pool = ThreadPoolExecutor(threads, "decoder")
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        # No waiting: the garbage collector may close this generator on one of these threads.
        pool.shutdown(wait=False, cancel_futures=True)


def decompress(data: bytes, method: str) -> bytes:
    """Return what `data` holds, even if cut off. Damage or too much of it raises `ValueError`."""
    if method == "none":
        return data
    try:
        if method == "bz2":
            plain = bz2.BZ2Decompressor().decompress(data, LARGEST_PACKET + 1)
        elif method == "lz4":
            plain = _lz4(data)
        elif method == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(data)
            plain = _gather(iter(lambda: reader.read(8 * len(data)), b""))
        else:
            raise ValueError(f"unknown compression {method!r}")
    except (OSError, RuntimeError, zstandard.ZstdError) as error:
        raise ValueError(error) from None
    if len(plain) > LARGEST_PACKET:
        raise ValueError(f"it unpacks to over {LARGEST_PACKET:,} bytes")
    return plain


def _lz4(data: bytes) -> bytes:
    def pieces(rest: memoryview) -> Iterator[bytes]:
        context, ended = lz4.frame.create_decompression_context(), False
        while not ended:
            piece, used, ended = lz4.frame.decompress_chunk(context, rest, 5 * len(data) + 2**16)
            rest, ended = rest[used:], ended or not (piece or used)
            yield piece

    return _gather(pieces(memoryview(data)))


def _gather(pieces: Iterator[bytes]) -> bytes:
    enough: list[bytes] = next(batches(pieces, len, 2 * LARGEST_PACKET), [])
    return b"".join(enough)
