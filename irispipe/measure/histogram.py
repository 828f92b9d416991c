"""Latency histograms of fixed size: 64 buckets per doubling, so a percentile is within 0.8%."""

import numpy as np
from numpy.typing import NDArray

TOTAL_S, TOTAL_NS, LARGEST, FIRST_BUCKET = range(4)
LONGEST_NS = 2**47 - 1
"""39 hours. Anything longer shares the last bucket."""
BUCKETS = (LONGEST_NS.bit_length() - 5) * 64
RECENT = 512
"""Samples are noted as they are and sorted into buckets this many at a time, which is quicker."""
WORDS = FIRST_BUCKET + BUCKETS + RECENT
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}


def _fold(words: NDArray[np.int64]) -> None:
    """Move the recent samples, each held as its value plus one, into the buckets."""
    recent = words[-RECENT:]
    # A sample is below zero only through the error of a clock offset between hosts.
    samples = np.maximum(recent[recent != 0] - 1, 0)
    recent[:] = 0
    capped = np.minimum(samples, LONGEST_NS)
    shifts = np.maximum(np.frexp(capped)[1] - 7, 0)
    np.add.at(words, FIRST_BUCKET + (shifts << 6) + (capped >> shifts), 1)
    words[TOTAL_S : TOTAL_NS + 1] += divmod(int(samples.sum()), 10**9)
    words[LARGEST] = samples.max(initial=words[LARGEST])


class Histogram:
    """Lives in int64 words that it is given, so that it can outlive the process that fills it."""

    def __init__(self, words: memoryview) -> None:
        self._words = np.asarray(words)
        self._recent = words[-RECENT:]
        self._free = RECENT

    def record(self, ns: int) -> None:
        self._free = free = self._free - 1
        self._recent[free] = ns + 1 or 1
        if not free:
            _fold(self._words)
            self._free = RECENT

    def _folded(self) -> NDArray[np.int64]:
        words = self._words.copy()
        _fold(words)
        return words

    def count(self) -> int:
        return int(self._folded()[FIRST_BUCKET:].sum())

    def describe_us(self) -> dict[str, float | None]:
        """Return percentiles (nearest rank), mean and maximum; all None if nothing was recorded."""
        words = self._folded()
        running = np.cumsum(words[FIRST_BUCKET:])
        count, largest = int(running[-1]), int(words[LARGEST])
        if not count:
            return dict.fromkeys([*PERCENTILES, "mean", "max"])
        figures = {}
        for name, share in PERCENTILES.items():
            bucket = int(np.searchsorted(running, np.ceil(share * count - 1e-9)))
            shift = max(bucket // 64 - 1, 0)
            middle = ((bucket - (shift << 6)) << shift) + ((1 << shift) - 1) / 2
            figures[name] = min(middle, largest)
        figures |= {
            "mean": (int(words[TOTAL_S]) * 10**9 + int(words[TOTAL_NS])) / count,
            "max": largest,
        }
        return {name: round(ns / 1000, 3) for name, ns in figures.items()}
