"""The trial that every transport is put through: one schedule to send, one way to score it.

The two ends share a count of packets received, outside the transport. It lets the sender wait
between phases, and bounds the queue of a transport that has no backpressure of its own.
"""

import json
import mmap
import os
import statistics
import time
from pathlib import Path

WARM_UP, LATENCY, THROUGHPUT, END = range(4)
SECONDS = 0.4


def size_bytes():
    return int(os.environ["TRIAL_BYTES"])


def depth():
    return min(1000, 128_000_000 // size_bytes())


def _received():
    with Path(os.environ["TRIAL_FOLDER"], "received").open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


def schedule(window=None):
    """Yield each packet's phase when it is to be sent, or a time in seconds to sleep first."""
    received, sent = _received(), 0
    period_s = 0.01 if size_bytes() > 10**6 else 0.001
    for phase in (WARM_UP, LATENCY, THROUGHPUT):
        began, first = time.perf_counter(), sent
        while time.perf_counter() - began < SECONDS or sent - first < 50:
            if phase == LATENCY:
                yield period_s
            for _ in range(1 if phase == LATENCY else 16):
                while window and sent - received[0] >= window:
                    yield 0.0001
                sent += 1
                yield phase
        stalled_at = time.perf_counter() + 10
        while received[0] < sent and time.perf_counter() < stalled_at:
            yield 0.002
    received[1] = sent
    yield END


def blocking_schedule(window=None):
    for step in schedule(window):
        if isinstance(step, float):
            time.sleep(step)
        else:
            yield step


class Score:
    def __init__(self):
        self.received = _received()
        self.latencies, self.count, self.began_ns, self.ended_ns = [], 0, 0, 0

    def take(self, phase, sent_ns, data):
        now_ns = time.perf_counter_ns()
        assert data[-1] == 1
        if phase == THROUGHPUT:
            self.began_ns, self.ended_ns = self.began_ns or sent_ns, now_ns
            self.count += 1
        elif phase == LATENCY:
            self.latencies.append(now_ns - sent_ns)
        elif phase == END:
            result = {
                "latency_us": statistics.median(self.latencies) / 1000,
                "rate_hz": self.count * 1e9 / (self.ended_ns - self.began_ns),
                "lost": self.received[1] - self.received[0],
            }
            Path(os.environ["TRIAL_FOLDER"], "result.json").write_text(json.dumps(result))
        self.received[0] += 1
