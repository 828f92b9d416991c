"""What the binary formats share: text headers, fixed-size records, and decompression."""

import bz2
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import lz4.frame
import numpy as np
import zstandard
from numpy.typing import DTypeLike, NDArray

from irispipe_nodes.dvs.formats.decoder import BLOCK_EVENTS, LARGEST_PACKET, Decoder

ItemT = TypeVar("ItemT")
LONGEST_HEADER = 2**23
# The data may start with % or # by chance, so a header line must also be printable text.
_LINES = {
    b"%": re.compile(rb"%(?: [^\x00-\x08\n-\x1f]{2,}|[ -~]{4,})\r?\n"),
    b"#": re.compile(rb"#(?:[^\x00-\x08\n-\x1f]+\r?|\r)\n"),
}
_LAST_LINES = ("end", "!END-HEADER", "End Of ASCII Header")


def read_header(path: Path, prefix: bytes) -> tuple[list[str], int]:
    """Return the header's lines without their `prefix`, and the offset of the data after them."""
    lines, offset = [], 0
    with path.open("rb") as file:
        while offset < LONGEST_HEADER and _LINES[prefix].fullmatch(line := file.readline(2**16)):
            lines.append(line[1:].decode(errors="replace").strip())
            offset += len(line)
            if lines[-1] in _LAST_LINES:
                break
    return lines, offset


def read_records(
    decoder: Decoder, offset: int, kind: DTypeLike
) -> Iterator[tuple[NDArray[Any], float]]:
    """Yield the rest of a file as read-only arrays, each with the share of the file read."""
    dtype = np.dtype(kind)
    with decoder.path.open("rb") as file:
        file.seek(offset)
        while data := file.read(BLOCK_EVENTS * dtype.itemsize):
            count, rest = divmod(len(data), dtype.itemsize)
            if rest:
                decoder.warn_cut_off(file.tell())
            if count:
                yield np.frombuffer(data, dtype, count), file.tell() / decoder.bytes


def batches(
    items: Iterable[ItemT], size_of: Callable[[ItemT], int], batch_size: int
) -> Iterator[list[ItemT]]:
    """Group items into lists whose total size reaches `batch_size`. The last may be smaller."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item) + 16  # The 16 keeps a list of empty items from growing for ever.
        if size >= batch_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def decompress(data: bytes, method: str) -> bytes:
    """Decompress as much as `data` holds, even if it is cut off.

    Raises `ValueError` if it is damaged, or would grow beyond `LARGEST_PACKET`.
    """
    if method == "none":
        return data
    if method not in _DECOMPRESSORS:
        raise ValueError(f"unknown compression {method!r}")
    pieces, size = [], 0
    try:
        for piece in _DECOMPRESSORS[method](data):
            pieces.append(piece)
            if (size := size + len(piece)) > LARGEST_PACKET:
                raise ValueError(f"it unpacks to over {LARGEST_PACKET:,} bytes")
    except (OSError, RuntimeError, zstandard.ZstdError) as error:
        raise ValueError(error) from None
    return b"".join(pieces)


def _lz4_pieces(data: bytes) -> Iterator[bytes]:
    context, rest, ended = lz4.frame.create_decompression_context(), memoryview(data), False
    while not ended:
        piece, used, ended = lz4.frame.decompress_chunk(context, rest, 5 * len(data) + 2**16)
        rest, ended = rest[used:], ended or not (piece or used)
        yield piece


def _zstd_pieces(data: bytes) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(data)
    return iter(lambda: reader.read(8 * len(data)), b"")


def _bz2_pieces(data: bytes) -> Iterator[bytes]:
    yield bz2.BZ2Decompressor().decompress(data, LARGEST_PACKET + 1)


_DECOMPRESSORS = {"lz4": _lz4_pieces, "zstd": _zstd_pieces, "bz2": _bz2_pieces}
