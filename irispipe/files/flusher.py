"""Flushes a file often, so that a kill loses only the last moment of its data."""

import threading
from collections.abc import Callable

FLUSH_INTERVAL_S = 0.25


class Flusher:
    """Calls `flush` on a thread of its own, since no hook runs while a stream is silent."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush, self._closing = flush, threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="irispipe flush", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            while not self._closing.wait(FLUSH_INTERVAL_S):
                self._flush()
        except Exception as error:
            self._error = error

    def check(self) -> None:
        """Raise the error of a flush that has failed, as on a full disk."""
        if self._error:
            raise self._error

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.check()
