"""Latency histograms of fixed size: 64 buckets per doubling, so a percentile is within 0.8%."""

import numpy as np

TOTAL_US, LARGEST, FIRST_BUCKET = range(3)
LONGEST_NS = 2**47 - 1
"""39 hours. Anything longer shares the last bucket."""
WORDS = FIRST_BUCKET + (LONGEST_NS.bit_length() - 5) * 64
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}


class Histogram:
    """Lives in int64 words that it is given, so that it can outlive the process that fills it."""

    def __init__(self, words: memoryview) -> None:
        self._words = words
        self._total_ns = words[TOTAL_US] * 1000
        self._largest = words[LARGEST]

    def record(self, ns: int) -> None:
        words = self._words
        if ns > self._largest:
            words[LARGEST] = self._largest = ns
        if ns < 128:
            # Below zero only through the error of a clock offset between hosts.
            words[FIRST_BUCKET + max(ns, 0)] += 1
        else:
            capped = ns if ns < LONGEST_NS else LONGEST_NS
            shift = capped.bit_length() - 7
            words[FIRST_BUCKET + (shift << 6) + (capped >> shift)] += 1
        self._total_ns += ns
        words[TOTAL_US] = self._total_ns // 1000

    def count(self) -> int:
        return int(np.asarray(self._words[FIRST_BUCKET:]).sum())

    def describe_us(self) -> dict[str, float | None]:
        """Return percentiles (nearest rank), mean and maximum; all None if nothing was recorded."""
        running = np.cumsum(np.asarray(self._words[FIRST_BUCKET:]))
        count, largest = int(running[-1]), self._words[LARGEST]
        if not count:
            return dict.fromkeys([*PERCENTILES, "mean", "max"])
        figures = {}
        for name, share in PERCENTILES.items():
            bucket = int(np.searchsorted(running, np.ceil(share * count - 1e-9)))
            shift = max(bucket // 64 - 1, 0)
            middle = ((bucket - (shift << 6)) << shift) + ((1 << shift) - 1) / 2
            figures[name] = min(middle, largest)
        figures |= {"mean": min(self._words[TOTAL_US] * 1000 / count, largest), "max": largest}
        return {name: round(ns / 1000, 3) for name, ns in figures.items()}
