"""Writes a recording and flushes it often, so that a crash loses little."""

import threading
from pathlib import Path

from mcap.writer import CompressionType, Writer

from irispipe.builtin.mcap.format import (
    FORMAT_VERSION,
    METADATA,
    SEQUENCE_LIMIT,
    STREAM,
    TOPICS,
    Stream,
)
from irispipe.encoding.values import pack_value
from irispipe.files.flusher import Flusher

CHUNK_BYTES = 2**18


class RecordingWriter:
    """Writes numbered messages. A thread flushes the open chunk, so a lock guards the library."""

    def __init__(self, path: Path, stream: Stream, compression: str) -> None:
        self._file = path.open("wb")
        self._mcap = Writer(self._file, CHUNK_BYTES, CompressionType[compression.upper()])
        self._mcap.start()
        self._mcap.add_metadata(METADATA, {"format_version": FORMAT_VERSION})
        self._channels = {name: self._mcap.register_channel(name, "msgpack", 0) for name in TOPICS}
        self._count = self._log_ns = 0
        self._lock = threading.Lock()
        self.write(STREAM, pack_value(stream._asdict()))
        self._flush()
        self._flusher = Flusher(self._flush)

    def write(self, topic: str, data: bytes, t_ns: int = 0) -> None:
        if self._count:
            self._flusher.check()
        # MCAP's readers sort by time, so the log time never falls.
        self._log_ns = log_ns = max(self._log_ns, t_ns)
        sequence = self._count % SEQUENCE_LIMIT
        with self._lock:
            self._mcap.add_message(self._channels[topic], log_ns, data, log_ns, sequence)
        self._count += 1

    def _flush(self) -> None:
        with self._lock:
            self._mcap.flush()  # type: ignore[no-untyped-call]

    def close(self) -> None:
        with self._file:
            self._flusher.close()
            self._mcap.finish()  # type: ignore[no-untyped-call]
