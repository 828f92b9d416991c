"""The trial that every transport is put through: one schedule to send, one way to score it.

A packet is 64-bit words: its phase, the time at which its making began, and then its own number in
all the rest. Each reader shares how far it has got, outside the transport. That lets the sender
wait between phases, and bounds the queue of a transport that has no backpressure of its own.
"""

import json
import mmap
import os
import statistics
import time
from pathlib import Path

import numpy as np

WARM_UP, LATENCY, THROUGHPUT, REPORT, END = range(5)
SETTINGS = json.loads(os.environ["TRIAL"])
FOLDER, SHAPE = Path(SETTINGS["folder"]), SETTINGS["shape"]
SIZE_BYTES, DEPTH, READERS = SETTINGS["size_bytes"], SETTINGS["depth"], SETTINGS["readers"]
WORDS = SIZE_BYTES // 8
_HEADER = 2


def _progress():
    with (FOLDER / "progress").open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


def schedule(window=None):
    """Yield each packet's phase and number when it is due, or a time in seconds to sleep first."""
    progress, sent = _progress(), 0
    period_s = 0.01 if SIZE_BYTES > 10**6 else 0.001
    phases = {WARM_UP: 0.3, LATENCY: 0.5 * (SHAPE == "hop"), THROUGHPUT: SETTINGS["seconds"]}
    for phase, seconds in phases.items():
        ends = time.perf_counter() + seconds
        while time.perf_counter() < ends:
            if phase == LATENCY:
                yield period_s
            for _ in range(1 if phase == LATENCY else 16):
                if window and sent - min(progress) >= window:
                    yield from _wait_for(progress, sent - window + 1, 0.0001)
                yield phase, sent
                sent += 1
        yield from _wait_for(progress, sent)
    yield REPORT, sent
    yield from _wait_for(progress, sent + 1)
    yield END, sent + 1


def _wait_for(progress, sent, nap_s=0.002):
    """Wait until every reader has this many packets, or until the last must have been lost."""
    stalled_at = time.perf_counter() + 2
    while min(progress) < sent and time.perf_counter() < stalled_at:
        yield nap_s


def blocking_schedule(window=None):
    for step in schedule(window):
        if isinstance(step, float):
            time.sleep(step)
        else:
            yield step


def fill(words, phase, number, began_ns):
    words.fill(number)
    words[0], words[1] = phase, began_ns
    return words


class Score:
    def __init__(self, reader):
        self.reader, self.progress = reader, _progress()
        self.latencies, self.taken, self.timed, self.began_ns, self.ended_ns = [], 0, 0, 0, 0

    def take(self, words):
        """Read and check all of a packet, and return its phase."""
        phase, began_ns, number = words[: _HEADER + 1].tolist()
        total = int(np.add.reduce(words))
        if total != phase + began_ns + number * (WORDS - _HEADER) or number < self.taken:
            raise ValueError(f"packet {number} is damaged or repeated")
        now_ns = time.perf_counter_ns()
        if phase == THROUGHPUT:
            self.began_ns, self.ended_ns = self.began_ns or began_ns, now_ns
            self.timed += 1
        elif phase == LATENCY:
            self.latencies.append(now_ns - began_ns)
        elif phase == REPORT:
            assert words.flags.aligned or SIZE_BYTES < 4096, "it would be read slowly"
            result = {
                "latency_us": statistics.median(self.latencies) / 1000 if self.latencies else None,
                "rate_hz": self.timed * 1e9 / (self.ended_ns - self.began_ns),
                "lost": number - self.taken,
            }
            (FOLDER / f"result{self.reader}.json").write_text(json.dumps(result))
        self.taken += 1
        self.progress[self.reader] = number + 1
        return phase
